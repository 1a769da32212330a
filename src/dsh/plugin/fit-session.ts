import { describeIrreducible } from '../../core/errors.ts'
import type { History } from '../../core/history.ts'
import { createLoad, findExceededMeasures, findReachedMeasures, sumLoads, type Load } from '../../core/load.ts'
import type { CompactionCandidate } from '../../core/planner/candidates.ts'
import { planCompaction, type PlanOptions } from '../../core/planner/plan.ts'
import type { Message } from '../log/events.ts'
import { isSameModel } from '../session/route.ts'
import type { SessionState } from '../session/state.ts'
import type { Step } from '../session/step.ts'
import type { Agent, CompactionResult } from '../versions/host.ts'
import { commitPlan } from './commit.ts'
import { hasRecallTool } from './recall-tool.ts'
import { removeRejectedMedia } from './rejected-media.ts'
import { isSessionLogFieldLimited } from './session-log-field.ts'

/** The fraction of the limit that the smallest form of an irreducible request must free to be committed. */
const MIN_FREED_RATIO = 0.1
const MIN_FREED_RATIO_AFTER_REJECTION = 0.01
/** Pending input above this fraction of the token threshold postpones compaction until the route is certain. */
const MAX_PENDING_RATIO = 0.25

export interface FitSessionOptions {
  readonly signal: AbortSignal
  /** Messages that the step will append. They are not on the surface yet. */
  readonly pendingMessages?: readonly Message[]
  /** The step's request was already built once, so DSH's pre-step listeners will not run again. */
  readonly isRetry?: boolean
  /** The provider rejected the request, so a smaller reduction is also committed. */
  readonly wasRejected?: boolean
}

/** Runs before each step: compacts the session if needed, and prefetches the next fold's summary. */
export async function prepareStep(
  state: SessionState,
  options: FitSessionOptions & { readonly agent: Agent },
): Promise<void> {
  const { session, surface, modelClient, summaryScheduler } = state
  const { agent, signal } = options
  const header = session.requestHeader()
  // If the route is uncertain, the request guard fits the request.
  if (header === undefined) return
  if (state.step === undefined && agent.options.model && !isSameModel(agent.options, header.config)) return
  const step = await state.beginAgentStep(agent, signal)
  const { auto, summary } = step.limits.options.policy
  if (!auto || signal.aborted) return

  await step.recovery.prepare(surface.getHistory(), { sendProbe: modelClient.createProbeSender(step), signal })
  await fitSession(state, step, options)
  if (summary === 'none') return
  const createSummarizer = await modelClient.resolveSummarizer(step, signal)
  summaryScheduler.observeStep(
    {
      load: surface.getLoad(),
      getHistory: () => surface.getHistory(),
      budget: step.limits.getBudget(),
      recall: hasRecallTool(session),
    },
    createSummarizer,
  )
}

export function getPlanOptions(state: SessionState, step: Step): PlanOptions {
  const { session, log, summaryScheduler } = state
  return {
    recall: hasRecallTool(session),
    mayFoldNewest: true,
    // DSH sends no prefill.
    isStored: true,
    // Each masked result is logged again with its metadata, which `dsh_session_log` then has to carry.
    preferFold: summaryScheduler.getState() !== 'none' || isSessionLogFieldLimited(step),
    wasRejected: ({ path: [seq] }) => log.precedesFailedTurnEnd(seq as number),
  }
}

/** Whether DSH would lower the output limit of a request with `load`, down to one token. */
const reachesCeiling = ({ limits }: Step, load: Load): boolean =>
  load.tokens * limits.getScale() >= (limits.options.ceiling ?? Infinity)

/** Whether the next request exceeds a limit of the provider, or DSH's ceiling. */
export function isOverLimit({ surface }: SessionState, step: Step): boolean {
  const load = surface.getLoad()
  return findExceededMeasures(load, step.limits.getBudget().limit).length > 0 || reachesCeiling(step, load)
}

/** Returns the compacted form of `history`, or undefined if no edit would free a useful amount. */
export function planSessionCompaction(
  state: SessionState,
  step: Step,
  history: History,
  { wasRejected }: Pick<FitSessionOptions, 'wasRejected'> = {},
): CompactionCandidate | undefined {
  const budget = step.limits.getBudget()
  const plan = planCompaction(history, budget, getPlanOptions(state, step))
  if (plan.kind === 'edits') return plan.after
  if (plan.kind === 'fits') {
    state.logOnce('declined', 'the session is at its threshold, but no compaction would free a useful amount yet.')
    return undefined
  }
  state.logOnce('irreducible', `${describeIrreducible(plan.reason)} This is an estimate, so the request is still sent.`)
  const { measure } = plan.reason
  const freed = sumLoads(history.messages, history.base)[measure] - plan.after.load[measure]
  const minFreed = (wasRejected ? MIN_FREED_RATIO_AFTER_REJECTION : MIN_FREED_RATIO) * budget.limit[measure]
  return freed > 0 && freed >= minFreed ? plan.after : undefined
}

/** Compacts the session if its next request needs it. Resolves to the last fold, or null if there was none. */
export async function fitSession(
  state: SessionState,
  step: Step,
  options: FitSessionOptions,
): Promise<CompactionResult | null> {
  const { session, log, surface } = state
  const { signal, pendingMessages = [], isRetry, wasRejected } = options
  removeRejectedMedia(state)
  const pending = pendingMessages.map((message, index) => log.reader.readPending(message, session.seq + index))
  // A long message often comes with a switch to a larger model, which only the request shows.
  if (sumLoads(pending).tokens > step.limits.getBudget().threshold.tokens * MAX_PENDING_RATIO) return null

  let lastFold: CompactionResult | null = null
  // The calibration is applied again after a compaction, which can show that another is needed.
  for (let attempt = 0; attempt <= step.limits.options.policy.compactionRetries; attempt++) {
    const load = sumLoads(pending, surface.getLoad())
    if (findReachedMeasures(load, step.limits.getBudget().threshold).length === 0) break
    if (!wasRejected && canWaitForSummary(state, step, load)) break
    const { base, messages } = surface.getHistory()
    const before = { base, messages: [...messages, ...pending] }
    const after = planSessionCompaction(state, step, before, options)
    if (after === undefined || log.isLocked()) break
    lastFold = (await commitPlan(state, { step, before, after, signal, isRetry, wasRejected })) ?? lastFold
  }
  return lastFold
}

/** While a prefetched summary is pending, compaction is deferred until `load` is halfway from threshold to limit. */
function canWaitForSummary({ summaryScheduler }: SessionState, step: Step, load: Load): boolean {
  if (summaryScheduler.getState() !== 'writing') return false
  const { threshold, limit } = step.limits.getBudget()
  const deferralThreshold = createLoad((measure) => (threshold[measure] + limit[measure]) / 2)
  return findReachedMeasures(load, deferralThreshold).length === 0 && !reachesCeiling(step, load)
}
