// Derives the fitted history from the original one by planning at each earlier request, as if it had been sent. The
// result therefore depends only on the history and the budget, and each request extends the last until a compaction.
import type { SessionFacts } from '../core/checkpoint/build.ts'
import type { IrreducibleReason } from '../core/errors.ts'
import type { History, HistoryMessage, Part } from '../core/history.ts'
import { addLoads, isBelowThreshold, sumLoads, type Budget, type Load } from '../core/load.ts'
import { isResponseStart } from '../core/planner/boundaries.ts'
import { replaceCheckpointPart, type Fold } from '../core/planner/fold.ts'
import { draftCompaction, type CompactionPlan, type PlanOptions } from '../core/planner/plan.ts'
import { isUnchangedResult, restoreUnchangedResults } from '../core/planner/repeated-reads.ts'
import { restoreFoldedCalls } from '../core/planner/retention.ts'

// Planning one step visits every part in the request. Where it frees nothing, step after step, the replay would be
// quadratic. So it earns credit, in parts, for the bytes that it reads, and skips earlier steps while it has none.
const INITIAL_CREDIT = 50_000
const CREDIT_PER_BYTE = 0.25
/** A plan can remove content that a remaining "unchanged" result refers to, and restoring that can need another plan. */
const MAX_RESTORE_ROUNDS = 3

/** A checkpoint that is rendered when it is first sent, and does not change after that. */
export interface PlannedCheckpoint {
  /** The checkpoint covers the original messages before this index. */
  readonly endIndex: number
  readonly budget: Load
  /** The messages that it replaces, in the form in which they were sent, if that is known. */
  readonly range: readonly HistoryMessage[] | undefined
  /** The checkpoint's message and the messages after it, at the time of the fold. */
  readonly messages: readonly HistoryMessage[]
  /** The last rendered checkpoint, whose facts and summary this one continues. Cleared when this one is rendered. */
  previous?: PlannedCheckpoint | undefined
  rendered?: RenderedCheckpoint
}

export interface RenderedCheckpoint {
  readonly part: Part
  readonly facts: SessionFacts
  readonly summary: string | undefined
}

/** An edit of the request's prefix. Its identity tells one compaction from the next. */
export interface Compaction {
  readonly checkpoint: PlannedCheckpoint | undefined
}

/** The state of the replay after one request. */
export interface ReplaySnapshot {
  /** Identifies the budget and options for which the snapshot is valid. */
  readonly cacheKey: string
  /** The number of original messages that it covers. */
  readonly originalCount: number
  /** The messages to send after the head. A checkpoint is still a placeholder. */
  readonly messages: readonly HistoryMessage[]
  readonly compaction: Compaction | undefined
  readonly irreducible: IrreducibleReason | undefined
  readonly credit: number
}

type StepResult = Pick<ReplaySnapshot, 'messages' | 'compaction' | 'irreducible'>

export interface ReplayOptions extends PlanOptions {
  /** The number of leading messages that are not edited. The history's `base` includes their load. */
  readonly headLength: number
  readonly budget: Budget
  /** The snapshots of an earlier replay of a prefix of the history. They only save work. */
  readonly snapshots: readonly ReplaySnapshot[]
  /** Awaited before each plan. */
  readonly yieldControl?: (() => Promise<void>) | undefined
}

export interface ReplayResult extends StepResult {
  /** The snapshots for the next request. */
  readonly snapshots: readonly ReplaySnapshot[]
}

export async function replayCompactions(
  { base, messages: originals }: History,
  options: ReplayOptions,
): Promise<ReplayResult> {
  const { headLength, budget, recall, mayFoldNewest, wasRejected, yieldControl } = options
  const planOptions = { recall, wasRejected, isStored: options.isStored }
  const baseBytes = budget.limit.bytes < Infinity && base.bytes
  const cacheKey = JSON.stringify([budget, recall, headLength, base.tokens, baseBytes, options.isStored])
  // A request that got no response left no prefix in the provider's cache, so only the others count as steps.
  const isStep = (count: number): boolean => count === originals.length || isResponseStart(originals[count]!)

  let snapshots = options.snapshots.filter(
    (snapshot) => snapshot.cacheKey === cacheKey && isStep(snapshot.originalCount),
  )
  const resumed = snapshots.at(-1)
  let messages = [...(resumed?.messages ?? [])]
  let load = sumLoads(messages, base)
  let compaction = resumed?.compaction
  let credit = resumed?.credit ?? INITIAL_CREDIT
  let firstReferringIndex: number | undefined
  let lastStep: StepResult | undefined = resumed?.originalCount === originals.length ? resumed : undefined

  const recentCallIds = new Set<string>()
  for (let count = (resumed?.originalCount ?? headLength) + 1; count <= originals.length; count++) {
    const message = originals[count - 1]!
    messages.push(message)
    load = addLoads(load, message.load)
    credit += message.load.bytes * CREDIT_PER_BYTE
    if (compaction && mayReferToRemovedContent(message, recentCallIds)) firstReferringIndex ??= messages.length - 1
    if ((firstReferringIndex === undefined && isBelowThreshold(load, budget.threshold)) || !isStep(count)) continue
    const isLast = count === originals.length
    if (credit <= 0 && !isLast) continue

    if (yieldControl) await yieldControl()
    const getOriginals = (): readonly HistoryMessage[] => originals.slice(0, count)
    const step = planStep(
      { messages, compaction, irreducible: undefined },
      { base, budget, planOptions, firstReferringIndex, getOriginals },
    )
    if (isLast) lastStep = step
    // A later replay will skip this step, so no snapshot may depend on it.
    if (credit <= 0) break
    credit -= messages.reduce((sum, { parts }) => sum + parts.length, step.scannedCount)
    snapshots = appendSnapshot(snapshots, { ...step, cacheKey, originalCount: count, credit })
    messages = [...step.messages]
    load = sumLoads(messages, base)
    compaction = step.compaction
    firstReferringIndex = undefined
  }

  if (lastStep === undefined) {
    lastStep = { messages, compaction, irreducible: undefined }
    snapshots = appendSnapshot(snapshots, { ...lastStep, cacheKey, originalCount: originals.length, credit })
  }
  // This gets no snapshot either: the next response may need the start of its turn (see `opensTurn`).
  if (mayFoldNewest && lastStep.irreducible) {
    const plan = draftCompaction({ base, messages: lastStep.messages }, budget, { ...planOptions, mayFoldNewest })
    lastStep = applyPlan(lastStep, plan)
  }
  return { messages: lastStep.messages, compaction: lastStep.compaction, irreducible: lastStep.irreducible, snapshots }
}

/** Returns whether `message` has an "unchanged" result or a late result. Keeps `recentCallIds` up to date. */
function mayReferToRemovedContent(message: HistoryMessage, recentCallIds: Set<string>): boolean {
  if (isResponseStart(message)) recentCallIds.clear()
  let mayRefer = false
  for (const part of message.parts) {
    if (part.callId === undefined) continue
    if (part.kind === 'call') recentCallIds.add(part.callId)
    else mayRefer ||= !recentCallIds.has(part.callId) || isUnchangedResult(part)
  }
  return mayRefer
}

/** Keeps the first snapshot of the last two compactions and the newest one, since clients rewrite their last messages. */
function appendSnapshot(snapshots: readonly ReplaySnapshot[], snapshot: ReplaySnapshot): ReplaySnapshot[] {
  const firstSnapshots = snapshots.filter(({ compaction }, index) => compaction !== snapshots[index - 1]?.compaction)
  return [...firstSnapshots.slice(snapshot.compaction === firstSnapshots.at(-1)?.compaction ? -2 : -1), snapshot]
}

interface StepOptions {
  readonly base: Load
  readonly budget: Budget
  readonly planOptions: PlanOptions
  /** The first new message that may refer to content that an earlier step removed. */
  readonly firstReferringIndex: number | undefined
  readonly getOriginals: () => readonly HistoryMessage[]
}

/** Restores what the messages refer to, and plans. `scannedCount` is the number of originals that it searched. */
function planStep(
  before: StepResult,
  { base, budget, planOptions, firstReferringIndex, getOriginals }: StepOptions,
): StepResult & { readonly scannedCount: number } {
  let originals: readonly HistoryMessage[] | undefined
  const restoreResults = (step: StepResult, startIndex: number): StepResult => {
    if (!step.messages.slice(startIndex).some(({ parts }) => parts.some(isUnchangedResult))) return step
    const messages = restoreUnchangedResults(step.messages, (originals ??= getOriginals()), startIndex)
    return messages === step.messages ? step : { ...step, messages }
  }

  let step = before
  if (firstReferringIndex !== undefined) {
    step = restoreResults(step, firstReferringIndex)
    const messages = restoreFoldedCalls(step.messages, (originals ??= getOriginals()), planOptions.recall)
    if (messages !== step.messages)
      step = { ...step, messages, compaction: { checkpoint: step.compaction?.checkpoint } }
  }
  for (let round = 0; ; round++) {
    const plan = draftCompaction({ base, messages: step.messages }, budget, planOptions)
    const planned = applyPlan(step, plan)
    const mayRestore = plan.kind === 'edits' && round < MAX_RESTORE_ROUNDS
    step = mayRestore ? restoreResults(planned, plan.after.maskedEndIndex ?? 0) : planned
    if (step === planned) return { ...step, scannedCount: originals?.length ?? 0 }
  }
}

function applyPlan(before: StepResult, plan: CompactionPlan): StepResult {
  if (plan.kind === 'fits') return before
  const { messages, fold } = plan.after
  const previous = before.compaction?.checkpoint
  return {
    messages,
    compaction: { checkpoint: fold ? createPlannedCheckpoint(fold, messages, previous) : previous },
    irreducible: plan.kind === 'irreducible' ? plan.reason : undefined,
  }
}

function createPlannedCheckpoint(
  { range, checkpointBudget: budget }: Fold,
  messages: readonly HistoryMessage[],
  previous: PlannedCheckpoint | undefined,
): PlannedCheckpoint {
  const endIndex = range.reduce((end, { id }) => Math.max(end, id + 1), previous?.endIndex ?? 0)
  if (previous === undefined) return { endIndex, budget, messages, range }
  if (previous.rendered === undefined)
    return { endIndex, budget, messages, range: undefined, previous: previous.previous }
  const sentRange = range.with(0, replaceCheckpointPart(range[0]!, previous.rendered.part))
  return { endIndex, budget, messages, range: sentRange, previous }
}
