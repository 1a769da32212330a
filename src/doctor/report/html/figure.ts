import { formatCount, formatInteger } from '../../../core/text.ts'
import {
  findPeak,
  formatPercent,
  renderAxis,
  renderChart,
  renderLane,
  type Point,
  type Series,
} from '../../../html/chart.ts'
import { markup, type Markup } from '../../../html/markup.ts'
import type { SessionReport } from '../../analyze-session.ts'
import { findLoops } from '../../findings/checkpoint-loop.ts'
import { maxBy } from '../../max-by.ts'
import { computeStockThreshold } from '../../stock.ts'
import type { LoggedRequest, Trace } from '../../trace/trace.ts'

/** The horizontal resolution, which bounds the page's size for a long session. */
const BUCKET_COUNT = 400

/** Plots the size of each request, with the compactions and loops. Returns undefined if there was no request. */
export function renderFigure(session: SessionReport, trace: Trace): Markup | undefined {
  const { requests, attempts } = trace
  if (requests.length === 0) return undefined
  const getX = (requestIndex: number): number => requestIndex / requests.length

  function renderMeasure(title: string, measure: 'tokens' | 'messages', limits: Series[]): Markup {
    const points = downsample(requests.map((request, index) => [getX(index + 0.5), request[measure]]))
    return renderChart({
      title,
      series: [{ className: 'load', label: `peak ${formatInteger(findPeak(points))}`, points }],
      limits,
    })
  }

  function renderEvents(className: string, noun: string, outcome: string, requestIndices: number[]): Markup | false {
    const positions = new Set(requestIndices.map((index) => Math.round(getX(index) * BUCKET_COUNT) / BUCKET_COUNT))
    return (
      positions.size > 0 &&
      renderLane(className, `${formatCount(requestIndices.length, noun)} ${outcome}`, [...positions])
    )
  }

  const attemptLanes = ['succeeded', 'failed', 'unclosed'].map((outcome) => {
    const requestIndices = attempts
      .filter((attempt) => attempt.outcome === outcome)
      .map(({ requestIndex }) => requestIndex)
    return renderEvents(outcome, 'compaction', outcome, requestIndices)
  })
  const loops = findLoops(attempts).map((loop) => ({
    startX: getX(loop[0]!.requestIndex),
    endX: getX(loop.at(-1)!.requestIndex),
    attemptCount: loop.length,
  }))
  return markup`<figure>
${loops.length > 0 && renderLoopLabel(loops)}
<div class="panels">
${loops.map(({ startX, endX }) => markup`<div class="loop" style="left:${formatPercent(startX)}%;width:${formatPercent(endX - startX)}%"></div>`)}
${renderMeasure('Tokens', 'tokens', getTokenLimits(trace))}
${attemptLanes}
${renderEvents(
  'rejected',
  'request',
  'failed',
  requests.flatMap(({ failure }, index) => (failure ? [index + 0.5] : [])),
)}
${renderMeasure('Messages', 'messages', getMessageLimits(session))}
</div>
${renderAxis(
  'turn',
  findChanges(requests, ({ turn }) => turn),
)}
</figure>`
}

function renderLoopLabel(loops: readonly { startX: number; endX: number; attemptCount: number }[]): Markup {
  const { startX } = loops[0]!
  const { endX } = loops.at(-1)!
  const position = startX + endX > 1 ? `right:${formatPercent(1 - endX)}%` : `left:${formatPercent(startX)}%`
  const attemptCount = loops.reduce((sum, loop) => sum + loop.attemptCount, 0)
  return markup`<div class="loop-label"><b style="${position}">Loop: ${formatCount(attemptCount, 'ineffective compaction')}</b></div>`
}

function getTokenLimits({ requests, header, maxOutputTokens, usesPlimsoll }: Trace): Series[] {
  function createSeries(className: string, name: string, getValue: (window: number) => number): Series[] {
    const points = findChanges(requests, ({ route }) => getValue(route.window ?? 0))
    const lastValue = points.findLast(([, value]) => value > 0)?.[1]
    return lastValue === undefined ? [] : [{ className, label: `${name} ${formatInteger(lastValue)}`, points }]
  }
  const getThreshold = (window: number): number => computeStockThreshold(header.version, window, maxOutputTokens)
  return [
    ...createSeries('limit', 'window', (window) => window),
    ...(usesPlimsoll ? [] : createSeries('threshold', 'default threshold', getThreshold)),
  ]
}

function getMessageLimits({ findings }: SessionReport): Series[] {
  const cap = findings.find((finding) => finding.kind === 'message-cap')
  if (cap === undefined) return []
  const value = cap.limit ?? cap.bracket.rejected
  return [
    {
      className: 'limit',
      label: `${cap.limit === null ? 'rejected at' : 'cap'} ${formatInteger(value)}`,
      points: [[0, value]],
    },
  ]
}

/** Returns a point for the first request, and for each whose value differs from the previous one's. */
const findChanges = (requests: readonly LoggedRequest[], getValue: (request: LoggedRequest) => number): Point[] =>
  requests.flatMap((request, index) =>
    index > 0 && getValue(requests[index - 1]!) === getValue(request)
      ? []
      : [[index / requests.length, getValue(request)]],
  )

/** Keeps the minimum and the maximum of each bucket, so that no peak is lost. */
function downsample(points: readonly Point[]): Point[] {
  const buckets = Map.groupBy(points, ([x]) => Math.floor(x * BUCKET_COUNT))
  return [...buckets.values()].flatMap((bucket) => {
    const extremes = [maxBy(bucket, ([, value]) => value), maxBy(bucket, ([, value]) => -value)]
    return bucket.filter((point) => extremes.includes(point))
  })
}
