import { markup } from '../../../html/markup.ts'

export const REPORT_STYLE = markup`<style>
summary { cursor: pointer } summary h2 { display: inline } summary .muted { font-size: .8rem }
.dead, .fatal, .failed { --color: var(--red) } .ailing, .ongoing, .unclosed { --color: var(--amber) }
.recovered, .stopped, .past { --color: var(--cyan) } .healthy, .succeeded, .rescue { --color: var(--green) }
.rejected { --color: var(--text) } .load { --color: var(--blue) }
.headline { font-size: 1.1rem; font-weight: 600; margin: .5rem 0 }
.panels, .loop-label { position: relative }
.loop { position: absolute; top: 0; bottom: 0; min-width: 3px; border-top: 3px solid var(--red);
  background: color-mix(in srgb, var(--red) 14%, transparent) }
.loop-label { height: 1.5rem } .loop-label b { position: absolute; white-space: nowrap; color: var(--red); font-size: .95rem }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .1rem 1rem; margin: 1rem 0 }
.finding, .rescue { margin: .9rem 0; padding-left: .8rem; border-left: 3px solid var(--color) } h3 span { font-weight: 400 }
pre { margin: .25rem 0; padding: .45rem .7rem; border-radius: 4px; background: var(--background); white-space: pre-wrap; font-size: .85rem }
.tables { display: flex; flex-wrap: wrap; gap: 1rem 2.5rem; align-items: start; margin-top: .5rem }
@media (max-width: 34rem) { dl { display: block } dt { margin-top: .3rem } }
</style>`
