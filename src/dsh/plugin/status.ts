// The text of `/plimsoll`, and the notice about an undeclared window.
import { MEASURES, type Measure } from '../../core/load.ts'
import { formatCount, formatInteger, formatQuantity, formatUtcTime } from '../../core/text.ts'
import { measureText } from '../../core/tokens/estimate.ts'
import { isPlimsollCheckpointEvent, joinTextBlocks, readSummaryOutput } from '../log/checkpoints.ts'
import type { Block, SessionEvent } from '../log/events.ts'
import { isWindowUndeclared } from '../session/route.ts'
import type { PluginServices } from '../session/services.ts'
import type { SessionLog } from '../session/session-log.ts'
import type { SessionState } from '../session/state.ts'
import type { Step } from '../session/step.ts'

const MAX_LISTED_COMPACTIONS = 5

export function formatStatus(state: SessionState, step: Step): string {
  const compactions = describeCompactions(state.log).take(MAX_LISTED_COMPACTIONS).toArray()
  const notice = formatWindowNotice(state.services, step)
  return [
    // The web interface shows only the start of the text until it is expanded.
    ...MEASURES.map((measure) => describeMeasure(state, step, measure)),
    `Route: ${step.limits.options.scope.route}`,
    compactions.length === 0 ? 'No compaction yet.' : 'Last compactions, newest first:',
    ...compactions,
    ...(notice ? [notice] : []),
  ].join('\n')
}

/** Returns undefined unless the window in effect is only DSH's default. */
export function formatWindowNotice(services: PluginServices, { route, limits }: Step): string | undefined {
  if (limits.resolveWindow()?.source !== 'host' || !isWindowUndeclared(services, route)) return undefined
  const { provider, model } = route.config
  return (
    `The window of ${provider}/${model} is ${formatQuantity(route.window!, 'tokens')}, DSH's default for a model that declares none. ` +
    `If the real window differs, add "contextWindow: <tokens>" under "id: ${model}" in ${services.host.modelConfigLocation}.`
  )
}

function describeMeasure({ surface }: SessionState, { limits }: Step, measure: Measure): string {
  const scale = measure === 'tokens' ? (limits.getBudgetInputs().scale ?? 1) : 1
  const load = formatInteger(surface.getLoad()[measure] * scale)
  const resolved = limits.resolveLimit(measure)
  if (resolved === undefined) return `${measure}: ${load}, no limit`
  const { limit, threshold } = limits.getBudget()
  const trigger =
    threshold[measure] < limit[measure] ? `, compacts at ${formatInteger(threshold[measure] * scale)}` : ''
  return `${measure}: ${load} of ${formatInteger(resolved.value)}${trigger}; ${resolved.description}`
}

/** Yields one line per compaction, newest first. Consecutive result edits are one compaction. */
function* describeCompactions(log: SessionLog): Generator<string> {
  const formatLine = ({ time }: SessionEvent, text: string): string => `- ${formatUtcTime(time as number)}: ${text}`
  let editCount = 0
  for (const event of log.iterateNewestFirst()) {
    if (event.type === 'compaction/prune') editCount++
    else if (editCount > 0 && event.type !== 'tool/result') {
      yield formatLine(event, `masked or clipped ${formatCount(editCount, 'result')}`)
      editCount = 0
    }
    if (event.type === 'compaction/summary') yield formatLine(event, describeFold(event, log))
  }
}

function describeFold(event: SessionEvent, { eventAt }: SessionLog): string {
  const { shadowedSeqs, shadowedTokenCount, summary } = event.data as {
    shadowedSeqs: number[]
    shadowedTokenCount: number
    summary: Block[]
  }
  const range = `${formatQuantity(shadowedSeqs.length, 'messages')} of about ${formatQuantity(shadowedTokenCount, 'tokens')}`
  const checkpointTokens = formatQuantity(measureText(joinTextBlocks(summary)).tokens, 'tokens')
  const checkpoint = eventAt(event.seq + 1)
  const isOwn = checkpoint !== undefined && isPlimsollCheckpointEvent(checkpoint)
  const detail = !isOwn
    ? 'by another engine'
    : readSummaryOutput(event)
      ? 'with a new summary'
      : 'without a new summary'
  return `folded ${range} into ${checkpointTokens}, ${detail}`
}
