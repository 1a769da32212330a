// Shapes are SVG stretched to the container's width. Labels are HTML, so they keep their size on narrow screens.
import { markup, type Markup } from './markup.ts'

/** `x` runs from 0 at the left edge to 1 at the right edge. */
export type Point = readonly [x: number, value: number]

export interface Series {
  readonly className: string
  readonly label: string
  readonly points: readonly Point[]
}

export interface ChartOptions {
  readonly title: string
  /** Drawn as filled lines, in order. */
  readonly series: readonly Series[]
  /** Drawn as horizontal segments from each point to the next. A value of 0 leaves a gap. */
  readonly limits: readonly Series[]
}

/** Keeps the highest line clear of the legend. */
const Y_AXIS_PADDING = 1.06

export const CHART_STYLE = markup`<style>
figure { margin: .75rem 0 1rem; font-size: .82rem } .axis, .lane, svg, .legend { position: relative }
svg { display: block; width: 100%; overflow: visible } path { fill: none; vector-effect: non-scaling-stroke }
.chart { height: 5.5rem; border-bottom: 1px solid var(--muted) } .chart.tokens { height: 12rem }
.line { stroke: var(--color); stroke-width: 2; stroke-linejoin: round } .area { fill: var(--color); opacity: .13 }
.limit { --color: var(--red) } path.limit { stroke: var(--color); stroke-width: 1.5 }
.threshold { --color: var(--amber) } path.threshold { stroke: var(--color); stroke-dasharray: 5 4 }
.legend { display: flex; flex-wrap: wrap; gap: 0 1rem; padding: .5rem 0 .2rem } .key, .axis { color: var(--muted) }
.key::before { content: ''; display: inline-block; width: 1.2rem; margin-right: .35rem; vertical-align: middle;
  border-top: 2px solid var(--color) }
.key.threshold::before { border-top-style: dashed }
.lane { padding-top: .2rem; color: var(--color); font-weight: 600 }
.lane svg { height: .8rem; background: color-mix(in srgb, var(--color) 8%, transparent) }
.lane path { stroke: var(--color); stroke-width: 2.5 }
.axis { height: 1.5rem }
.axis span { position: absolute; padding: .2rem 0 0 .2rem; border-left: 1px solid var(--muted); white-space: nowrap }
@media (max-width: 34rem) { .axis span:nth-child(even), .axis span:nth-child(n + 5) { display: none } }
</style>`

export const formatPercent = (ratio: number): string => (100 * ratio).toFixed(2)

export const findPeak = (points: readonly Point[]): number =>
  points.reduce((peak, [, value]) => Math.max(peak, value), 0)

/** Renders a legend and a line chart whose y axis starts at 0. */
export function renderChart({ title, series, limits }: ChartOptions): Markup {
  const maxValue = Y_AXIS_PADDING * Math.max(1, ...[...series, ...limits].map(({ points }) => findPeak(points)))
  const formatY = (value: number): string => formatPercent(1 - value / maxValue)

  function renderSeries({ className, points }: Series): Markup {
    const segments = points.map(([x, value]) => `L${formatPercent(x)} ${formatY(value)}`).join('')
    const path = `M0 ${formatY(points[0]?.[1] ?? 0)}${segments}H100`
    return markup`<g class="${className}"><path class="area" d="${path}V100H0Z"/><path class="line" d="${path}"/></g>`
  }

  function renderLimit({ className, points }: Series): Markup {
    const segments = points.map(
      ([x, value], index) =>
        value > 0 && `M${formatPercent(x)} ${formatY(value)}H${formatPercent(points[index + 1]?.[0] ?? 1)}`,
    )
    return markup`<path class="${className}" d="${segments}"/>`
  }

  const keys = [...series, ...limits].map(
    ({ className, label }) => markup`<span class="key ${className}">${label}</span>`,
  )
  return markup`<div class="legend"><b>${title}</b>${keys}</div>
<svg class="chart ${title.toLowerCase()}" viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label="${title} in each request">
${limits.map(renderLimit)}${series.map(renderSeries)}</svg>`
}

/** Renders a labelled strip with one tick at each of `positions`, which use the x scale of `Point`. */
export const renderLane = (className: string, label: string, positions: readonly number[]): Markup =>
  markup`<div class="lane ${className}"><span>${label}</span>
<svg viewBox="0 0 100 1" preserveAspectRatio="none" aria-hidden="true"><path d="${positions.map((x) => `M${formatPercent(x)} 0V1`)}"/></svg></div>`

/** Renders x-axis labels such as "turn 4" for as many of `ticks` as have space. */
export function renderAxis(unit: string, ticks: readonly Point[]): Markup {
  const minSpacing = 1 / 5
  const labels: Markup[] = []
  let nextX = 0
  for (const [x, value] of ticks) {
    if (x < nextX || x > 1 - minSpacing / 2) continue
    labels.push(markup`<span style="left:${formatPercent(x)}%">${unit} ${value}</span>`)
    nextX = x + minSpacing
  }
  return markup`<div class="axis">${labels}</div>`
}
