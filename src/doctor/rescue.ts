import { asRecord } from '../core/json.ts'
import { computeBudget, type BudgetInputs } from '../config/budget.ts'
import { resolvePolicy } from '../config/policy.ts'
import { describeIrreducible } from '../core/errors.ts'
import type { History } from '../core/history.ts'
import { sumLoads, type Load, type Measure } from '../core/load.ts'
import { planCompaction } from '../core/planner/plan.ts'
import { formatQuantity } from '../core/text.ts'
import { computeHostLimits } from '../dsh/session/host-limits.ts'
import { buildSurfaceHistory } from '../dsh/session/surface.ts'
import { updateScale } from '../limits/calibration.ts'
import type { Finding } from './findings/finding.ts'
import type { Trace } from './trace/trace.ts'

/** The plugin's plan for a dead session's next request. Tokens are scaled to the provider's last count. */
export interface Rescue {
  readonly before: Load
  readonly after: Load
  readonly fits: boolean
  readonly summary: string
}

/** Plans with the default settings. Returns null if no edit is needed, or the messages are too damaged to read. */
export function planRescue(trace: Trace, findings: readonly Finding[]): Rescue | null {
  const { window, provider, model } = trace.route
  const history = readHistory(trace)
  if (history === undefined) return null
  const load = sumLoads(history.messages, history.base)
  const sample = { estimatedTokens: load.tokens, reportedTokens: trace.requests.at(-1)?.tokens ?? 0 }
  const scale = updateScale(sample, 1, window ?? Infinity)
  const policy = resolvePolicy({}, provider, model)
  const { ceiling, defaultOutput } = computeHostLimits(policy, { window, maxTokens: trace.maxOutputTokens })
  const output = trace.maxOutputTokens ?? defaultOutput.reserved
  const budget = computeBudget(policy, { window, ceiling, output, scale, ...inferLimits(trace, findings, load) })
  const plan = planCompaction(history, budget, { recall: true, mayFoldNewest: true, isStored: true })
  if (plan.kind === 'fits') return null

  const before = { ...load, tokens: Math.round(load.tokens * scale) }
  const after = { ...plan.after.load, tokens: Math.round(plan.after.load.tokens * scale) }
  const overflowMeasures = findings.flatMap((finding) => (finding.kind === 'overflow' ? [finding.measure] : []))
  const measures = [...new Set<Measure>(['tokens', 'messages', ...overflowMeasures])]
  const formatLoad = (values: Load): string =>
    measures.map((measure) => formatQuantity(values[measure], measure)).join(', ')
  const change = `Plimsoll would reduce the next request from about ${formatLoad(before)} to ${formatLoad(after)}`
  if (plan.kind === 'edits') return { before, after, fits: true, summary: `${change}, which fits.` }
  const factor = plan.reason.measure === 'tokens' ? scale : 1
  const reason = { ...plan.reason, load: plan.reason.load * factor, limit: plan.reason.limit * factor }
  return { before, after, fits: false, summary: `${change}, but it ${describeIrreducible(reason)}` }
}

function readHistory({ surface, lastRequestHeader }: Trace): History | undefined {
  try {
    return buildSurfaceHistory(
      Array.from(surface, ({ event }) => event),
      asRecord(lastRequestHeader?.data.header),
    )
  } catch (error) {
    // The plugin's reader assumes well-formed messages.
    if (error instanceof TypeError || error instanceof RangeError) return undefined
    throw error
  }
}

/** Returns the limits that the plugin would learn. One that the provider does not state is just below `load`. */
function inferLimits({ requests }: Trace, findings: readonly Finding[], load: Load): BudgetInputs {
  const learned: Partial<Record<Measure, number>> = {}
  let learnedWindow: number | undefined
  for (const finding of findings) {
    if (finding.kind === 'message-cap') {
      learned.messages = finding.limit ?? finding.bracket.accepted ?? finding.bracket.rejected - 1
    } else if (finding.kind === 'overflow' && finding.state === 'fatal') {
      const { measure } = finding
      const statedLimit = requests.findLast(({ failure }) => failure?.kind === measure)?.failure?.limit
      if (measure === 'tokens') learnedWindow = statedLimit
      learned[measure] = Math.min(load[measure] - 1, measure === 'tokens' ? Infinity : (statedLimit ?? Infinity))
    }
  }
  return { learned, learnedWindow }
}
