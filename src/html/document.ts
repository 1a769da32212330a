import { markup, type Markup } from './markup.ts'

export interface DocumentOptions {
  readonly title: string
  readonly subtitle: string
  /** `<style>` elements that follow the base style. */
  readonly styles: readonly Markup[]
  readonly content: Markup
  readonly footer: Markup
  readonly refreshSeconds?: number
}

const BASE_STYLE = markup`<style>
:root { color-scheme: light dark; --background: light-dark(#f5f6f8, #0f131a); --card: light-dark(#fff, #181e28);
  --text: light-dark(#1b2330, #e4e9f1); --muted: light-dark(#566173, #9ba7b9); --border: light-dark(#d9dee6, #303a49);
  --blue: light-dark(#1f62c4, #6faaff); --red: light-dark(#c0262d, #ff7b7b); --amber: light-dark(#965700, #f0b44c);
  --cyan: light-dark(#0b6f86, #5ccbe3); --green: light-dark(#1b7340, #5fd08d) }
* { box-sizing: border-box }
body { max-width: 68rem; margin: 0 auto; padding: 1rem clamp(.5rem, 2vw, 1.5rem); background: var(--background);
  color: var(--text); font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { font-size: 1.25rem; margin: 0 } h1 small { font-weight: 400; font-size: 1rem; color: var(--muted) }
h2, h3 { font-size: 1rem; margin: 0 } p, ul { margin: .25rem 0 } ul { padding-left: 1.2rem } a { color: var(--blue) }
.card { margin: .75rem 0; padding: .8rem clamp(.7rem, 2vw, 1.25rem); background: var(--card);
  border: 1px solid var(--border); border-radius: 8px }
.muted, footer, dt { color: var(--muted) } dd { margin: 0 } footer { font-size: .85rem }
.badge { padding: .1rem .5rem; border-radius: 4px; background: var(--color); color: var(--card); font-size: .8rem;
  font-weight: 600; text-transform: uppercase; white-space: nowrap }
table { border-collapse: collapse; font-size: .9rem; font-variant-numeric: tabular-nums; overflow-wrap: normal }
caption { text-align: left; font-weight: 600 } th { color: var(--muted); font-weight: 400 }
th, td { padding: .1rem 0 .1rem 1rem; text-align: right; border-bottom: 1px solid var(--border) }
tr > :first-child { padding-left: 0; text-align: left }
</style>`

/** Renders a self-contained page. Its content security policy forbids scripts and subresources. */
export function renderDocument({ title, subtitle, styles, content, footer, refreshSeconds }: DocumentOptions): string {
  return markup`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
${refreshSeconds !== undefined && markup`<meta http-equiv="refresh" content="${refreshSeconds}">`}
<title>${title}: ${subtitle}</title>
${BASE_STYLE}${styles}
</head>
<body>
<h1>${title} <small>${subtitle}</small></h1>
<main>
${content}
</main>
<footer>${footer}</footer>
</body>
</html>
`.html
}
