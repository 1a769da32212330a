import { MIN_CHECKPOINT_BUDGET } from '../checkpoint/build.ts'
import type { IrreducibleReason } from '../errors.ts'
import type { History, PrefillOptions, RecallAccess } from '../history.ts'
import {
  createLoad,
  findExceededMeasures,
  findReachedMeasures,
  isBelowThreshold,
  isWithinLimit,
  sumLoads,
  type Budget,
  type Load,
  type Measure,
} from '../load.ts'
import {
  clipCandidate,
  findTailStartIndex,
  foldHistory,
  foldToTarget,
  maskOldMedia,
  maskOldResults,
  type CompactionCandidate,
} from './candidates.ts'
import { selectExcerpts } from './clip.ts'
import { createPlanningContext, type PlanningContext } from './context.ts'
import { createFoldLayout } from './fold.ts'
import { maskSupersededReads } from './repeated-reads.ts'
import { hasFurtherUserText, type PartPredicate } from './user-input.ts'

export interface PlanOptions extends PrefillOptions {
  /** How the agent reads removed originals. Stubs and markers cite them accordingly. */
  readonly recall: RecallAccess
  /** Fold the newest group too if nothing else fits. For adapters that send the request in any case. */
  readonly mayFoldNewest?: boolean | undefined
  /** Fold even if masking would reach the target, because a summary has been requested already. */
  readonly preferFold?: boolean | undefined
  /** Matches input whose rejection has reached the user. It may be edited once further user text follows it. */
  readonly wasRejected?: PartPredicate | undefined
}

/** With `edits`, `after` is within every limit. With `irreducible`, it is the smallest form of the history. */
export type CompactionPlan =
  | { readonly kind: 'fits' }
  | { readonly kind: 'edits'; readonly after: CompactionCandidate }
  | {
      readonly kind: 'irreducible'
      readonly after: CompactionCandidate
      readonly reason: IrreducibleReason
    }

const FITS: CompactionPlan = { kind: 'fits' }

/** The load before compaction, and the measures in which it has reached the threshold. */
interface CompactionTrigger {
  readonly load: Load
  readonly measures: readonly Measure[]
  readonly isOverLimit: boolean
}

/** Selects the least lossy edits that reach the target: mask, then fold, then clip. A pure function of its arguments. */
export function planCompaction(history: History, budget: Budget, options: PlanOptions): CompactionPlan {
  const plan = draftCompaction(history, budget, options)
  if (plan.kind === 'fits') return plan
  const messages = selectExcerpts(plan.after.messages)
  return { ...plan, after: { ...plan.after, messages, load: sumLoads(messages, history.base) } }
}

/** Like `planCompaction`, but clipped parts are drafts, which must pass through `selectExcerpts` before they are sent. */
export function draftCompaction(history: History, budget: Budget, options: PlanOptions): CompactionPlan {
  const { recall, wasRejected, isStored } = options
  const load = sumLoads(history.messages, history.base)
  if (isBelowThreshold(load, budget.threshold)) return FITS
  const plan = planInContext(createPlanningContext(history, budget, recall, { isStored }), load, budget, options)
  if (plan.kind !== 'irreducible' || !wasRejected || !hasFurtherUserText(history.messages, wasRejected)) return plan
  const releasingContext = createPlanningContext(history, budget, recall, { isStored, isReleased: wasRejected })
  return planInContext(releasingContext, load, budget, options)
}

function planInContext(
  inputContext: PlanningContext,
  load: Load,
  budget: Budget,
  options: PlanOptions,
): CompactionPlan {
  const { inputMessages, boundaries, allocation, limit, recall } = inputContext
  const measures = findReachedMeasures(load, allocation.threshold)
  if (measures.length === 0) return FITS
  const trigger: CompactionTrigger = { load, measures, isOverLimit: !isWithinLimit(load, limit) }
  const context = { ...inputContext, messages: maskSupersededReads(inputMessages, boundaries.headLength, recall) }

  const minimal = maskOldMedia(context)
  const reduced = isWithinLimit(minimal.load, allocation.target)
    ? minimal
    : maskOrFold(context, trigger, budget, options)
  const candidate = clipCandidate(context, reduced)
  if (isWithinLimit(candidate.load, limit))
    return makesProgress(context, trigger, candidate)
      ? { kind: 'edits', after: { ...candidate, maskedEndIndex: reduced.maskedEndIndex } }
      : FITS
  if (!trigger.isOverLimit) return FITS

  const smallest = findSmallestCandidate(context, candidate, options)
  const [measure] = findExceededMeasures(smallest.load, limit)
  if (measure === undefined) return { kind: 'edits', after: smallest }
  const loads = { system: context.systemLoad, words: context.pinnedLoad, group: smallest.load }
  const cause = (['system', 'words', 'group'] as const).find((name) => loads[name][measure] > limit[measure])!
  const reason = { measure, limit: limit[measure], cause, load: loads[cause][measure] }
  return { kind: 'irreducible', after: smallest, reason }
}

const makesProgress = (
  { allocation }: PlanningContext,
  trigger: CompactionTrigger,
  { load }: CompactionCandidate,
): boolean =>
  trigger.measures.some(
    (measure) => trigger.load[measure] - load[measure] >= (trigger.isOverLimit ? 1 : allocation.minGain[measure]),
  )

/** Masks the results before the tail, or folds the messages before it. */
function maskOrFold(
  context: PlanningContext,
  trigger: CompactionTrigger,
  { minShadowedTokens }: Budget,
  { recall, preferFold }: PlanOptions,
): CompactionCandidate {
  const { boundaries, allocation } = context
  const cutIndex = findTailStartIndex(context)
  let masked: CompactionCandidate | undefined
  const getMasked = (): CompactionCandidate => (masked ??= maskOldResults(context, cutIndex))
  if (cutIndex <= boundaries.headLength) return getMasked()
  // A checkpoint keeps the essentials of a result in view, so stubs come first only for files that recall can return.
  if (recall && !preferFold) {
    const withoutReads = maskOldResults(context, cutIndex, { onlyFileReads: true })
    if (isWithinLimit(withoutReads.load, allocation.target)) return withoutReads
  }

  const layout = createFoldLayout(context, cutIndex)
  const isTooSmall =
    !trigger.isOverLimit && trigger.measures.join() === 'tokens' && sumLoads(layout.range).tokens < minShadowedTokens
  if (layout.isLoneCheckpoint || isTooSmall) return getMasked()
  const folded = foldToTarget(context, layout)
  const isBetter =
    isWithinLimit(folded.load, recall ? allocation.target : allocation.clipTarget) ||
    trigger.measures.some((measure) => folded.load[measure] < getMasked().load[measure])
  return isBetter && makesProgress(context, trigger, folded) ? folded : getMasked()
}

/** Folds as much as is allowed, with the largest checkpoint that the limit leaves. */
function findSmallestCandidate(
  context: PlanningContext,
  initial: CompactionCandidate,
  { mayFoldNewest }: PlanOptions,
): CompactionCandidate {
  const { boundaries, allocation, limit, pinnedLoad } = context
  const { cutIndices, newestGroupIndex, prefillIndex, userTextIndex } = boundaries
  const foldsNewestGroup = (mayFoldNewest && isWithinLimit(pinnedLoad, limit)) || userTextIndex > newestGroupIndex
  const cuts = [
    cutIndices.findLast((index) => index <= newestGroupIndex),
    foldsNewestGroup ? cutIndices.findLast((index) => index <= prefillIndex) : undefined,
  ]

  let smallest = initial
  for (const cutIndex of new Set(cuts)) {
    if (cutIndex === undefined) continue
    const layout = createFoldLayout(context, cutIndex)
    const full = clipCandidate(context, foldHistory(context, layout, allocation.checkpoint))
    if (isWithinLimit(full.load, limit)) return full
    const checkpointBudget = createLoad((measure) => {
      const excess = Math.max(0, full.load[measure] - limit[measure])
      return Math.max(MIN_CHECKPOINT_BUDGET[measure], allocation.checkpoint[measure] - excess)
    })
    const reduced = clipCandidate(context, foldHistory(context, layout, checkpointBudget))
    if (isWithinLimit(reduced.load, limit)) return reduced
    if (findExceededMeasures(smallest.load, limit).some((measure) => reduced.load[measure] < smallest.load[measure]))
      smallest = reduced
  }
  return smallest
}

/** However small the range is, the checkpoint of a manual fold has space for the user text in it. */
const MIN_MANUAL_CHECKPOINT_BUDGET: Load = { tokens: 600, messages: 0, bytes: 3000, images: 0 }
/** The fraction of the removed load that the checkpoint of a manual fold may use. */
const MAX_MANUAL_CHECKPOINT_RATIO = 0.3

export interface ManualPlanOptions {
  readonly recall: RecallAccess
  /** Fold the whole history. Otherwise the last group stays. */
  readonly includeNewestGroup: boolean
}

/** Plans a fold that the user requested, whatever the load. Returns undefined if it would free nothing. */
export function planManualCompaction(
  history: History,
  budget: Budget,
  { recall, includeNewestGroup }: ManualPlanOptions,
): CompactionCandidate | undefined {
  const context = createPlanningContext(history, budget, recall, { isStored: true })
  const { messages, boundaries, allocation } = context
  const cutIndex = boundaries.cutIndices.findLast((index) => includeNewestGroup || index < messages.length)
  const layout = cutIndex === undefined ? undefined : createFoldLayout(context, cutIndex)
  if (layout === undefined || layout.isLoneCheckpoint) return undefined

  const before = sumLoads(messages, history.base)
  const { load: smallest } = foldHistory(context, layout, MIN_CHECKPOINT_BUDGET)
  if (smallest.tokens + MIN_MANUAL_CHECKPOINT_BUDGET.tokens >= before.tokens && smallest.messages >= before.messages)
    return undefined
  const checkpointBudget = createLoad((measure) => {
    const freed = Math.max(0, Math.floor(MAX_MANUAL_CHECKPOINT_RATIO * (before[measure] - smallest[measure])))
    const requested = Math.max(MIN_MANUAL_CHECKPOINT_BUDGET[measure], MIN_CHECKPOINT_BUDGET[measure] + freed)
    return Math.min(allocation.checkpoint[measure], requested)
  })
  return foldHistory(context, layout, checkpointBudget)
}
