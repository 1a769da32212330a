import { formatCount, formatInteger } from '../../core/text.ts'
import { CHART_STYLE, renderAxis, renderChart, renderLane, type Point } from '../../html/chart.ts'
import { renderDocument } from '../../html/document.ts'
import { markup, type Markup } from '../../html/markup.ts'
import { renderTable } from '../../html/table.ts'
import { describeLastRequest, formatAge, formatSavedPercent, formatTotals, listLimits } from './describe.ts'
import type { ConversationStatus, RequestSize, StatusSnapshot, Totals } from './snapshot.ts'

const REFRESH_SECONDS = 5
/** A limit above this multiple of the peak is not drawn, because it would flatten the plot. */
const MAX_LIMIT_TO_PEAK_RATIO = 4

const STYLE = markup`<style>
.totals { display: grid; grid-template-columns: repeat(4, 1fr); gap: .75rem; margin: .75rem 0 }
.totals .card { margin: 0 } .totals b { display: block; font-size: clamp(1.15rem, 3vw, 1.6rem); line-height: 1.25 }
.totals dt, .totals span, aside p { font-size: .85rem }
.conversation header { display: flex; flex-wrap: wrap; gap: .1rem .75rem; align-items: baseline }
.conversation header time { margin-left: auto; font-size: .85rem }
.details { display: grid; grid-template-columns: minmax(0, 1fr) 21rem; gap: 0 2rem }
.details:not(:has(figure)) aside { grid-column: 1 / -1; display: flex; flex-wrap: wrap; gap: 0 2rem; align-items: start }
figure { margin: .25rem 0 0 } .chart.tokens { height: 9rem } .chart.messages { height: 4.5rem }
aside { padding-top: .75rem } aside table { width: 100%; max-width: 30rem; margin-bottom: .75rem } aside h3 { font-size: .9rem }
th, td { padding-block: .3rem; padding-left: .6rem } tr > :last-child { text-align: left; padding-left: 1rem }
.received { --color: var(--muted) } .sent { --color: var(--blue) } .compactions { --color: var(--green) } .failed { --color: var(--red) }
.empty { padding: 3rem 1rem; text-align: center }
@media (max-width: 52rem) { .details { display: block } .totals { grid-template-columns: 1fr 1fr; gap: .5rem } }
</style>`

export function renderStatusPage({ upstream, startedAt, totals, conversations }: StatusSnapshot): string {
  const unlistedCount = totals.conversations - conversations.length
  return renderDocument({
    title: 'plimsoll status',
    subtitle: `proxy for ${upstream}, started ${formatAge(startedAt)}`,
    styles: [CHART_STYLE, STYLE],
    refreshSeconds: REFRESH_SECONDS,
    content: markup`${renderTotals(totals)}
${conversations.length === 0 && markup`<p class="card empty muted">No model request yet. Set your client's base URL to this proxy.</p>`}
${conversations.map(renderConversation)}
${unlistedCount > 0 && markup`<p class="muted">${formatCount(unlistedCount, 'older conversation')} not shown.</p>`}`,
    footer: markup`Token counts are estimates. This page holds no keys and no conversation text, and reloads every
${REFRESH_SECONDS} seconds. Also as <a href="/_plimsoll/status.json">JSON</a> and <a href="/_plimsoll/metrics">Prometheus metrics</a>.`,
  })
}

function renderTotals(totals: Totals): Markup {
  const renderTotal = (label: string, value: number, detail: string): Markup =>
    markup`<div class="card"><dt>${label}</dt><dd><b>${formatInteger(value)}</b><span class="muted">${detail}</span></dd></div>`
  return markup`<dl class="totals">${[
    renderTotal('Tokens saved', totals.savedTokens, `${formatSavedPercent(totals)} of those received`),
    renderTotal('Tokens sent', totals.sentTokens, `in ${formatCount(totals.conversations, 'conversation')}`),
    renderTotal('Compactions', totals.compactions, `${formatCount(totals.editedRequests, 'request')} edited`),
    renderTotal('Requests', totals.requests, `${formatInteger(totals.failedRequests)} failed`),
  ]}</dl>`
}

function renderConversation(conversation: ConversationStatus): Markup {
  const { id, totals, lastRequest } = conversation
  const { route, time, status, edits } = lastRequest
  const limitRows = listLimits(conversation).map(({ name, value, source }) => [name, value, source])
  return markup`<section class="card conversation">
<header><h2><span class="muted">#${id}</span> <bdi>${route}</bdi></h2>
${status >= 400 && markup`<span class="badge failed">HTTP ${status}</span>`}<time class="muted" datetime="${time}">${formatAge(time)}</time></header>
<p>${formatTotals(totals)}</p>
<div class="details">${totals.requests > 1 && renderFigure(conversation)}
<aside>${renderTable('Limits', ['Measure', 'Value', 'Source'], limitRows)}
<div><h3>Last request</h3><p>${describeLastRequest(conversation)}</p>
<p class="muted">${formatInteger(edits.folded)} folded, ${formatInteger(edits.masked)} masked, ${formatInteger(edits.clipped)} clipped</p></div></aside></div>
</section>`
}

function renderFigure({ samples, requestsPerSample, totals, lastRequest }: ConversationStatus): Markup {
  const getX = (index: number): number => index / (samples.length - 1)

  function renderMeasure(title: string, measure: keyof RequestSize): Markup {
    const series = (['received', 'sent'] as const).map((direction) => ({
      className: direction,
      label: `${direction} ${formatInteger(lastRequest[direction][measure])}`,
      points: samples.map((sample, index): Point => [getX(index), sample[direction][measure]]),
    }))
    const peak = Math.max(...samples.map(({ received }) => received[measure]))
    const limits = lastRequest.limits
      .filter(
        ({ name, value }) =>
          (name === 'window' ? 'tokens' : name) === measure && value <= MAX_LIMIT_TO_PEAK_RATIO * peak,
      )
      .toSorted((a, b) => a.value - b.value)
      .slice(0, 1)
      .map(({ value }) => ({
        className: 'limit',
        label: `limit ${formatInteger(value)}`,
        points: [[0, value] as const],
      }))
    return renderChart({ title, series, limits })
  }

  function renderCounter(className: string, counter: 'compactions' | 'failedRequests', noun: string): Markup | false {
    const positions = samples.flatMap((sample, index) => (sample[counter] > 0 ? [getX(index)] : []))
    return totals[counter] > 0 && renderLane(className, formatCount(totals[counter], noun), positions)
  }

  return markup`<figure>${[
    renderMeasure('Tokens', 'tokens'),
    renderMeasure('Messages', 'messages'),
    renderCounter('compactions', 'compactions', 'compaction'),
    renderCounter('failed', 'failedRequests', 'failed request'),
    renderAxis(
      'request',
      samples.map((_, index) => [getX(index), index * requestsPerSample + 1]),
    ),
  ]}</figure>`
}
