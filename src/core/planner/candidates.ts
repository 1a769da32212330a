// Builds the edited histories among which `planCompaction` chooses.
import { findLastAnswerIndex, isMedia, type HistoryMessage, type Part } from '../history.ts'
import {
  addLoads,
  createLoad,
  findReachedMeasures,
  isBelowThreshold,
  isWithinLimit,
  subtractLoads,
  sumLoads,
  ZERO_LOAD,
  type Load,
} from '../load.ts'
import { clipToTarget } from './clip.ts'
import type { PlanningContext } from './context.ts'
import { createCheckpointMessage, type Fold, type FoldLayout } from './fold.ts'
import { maskMedia, maskResults, type MaskOptions } from './mask.ts'

/** A clipped text keeps at least this many characters, unless a limit requires fewer. */
const MIN_READABLE_LENGTH = 600

/** A history after some edits. A message that was not edited is the same object as before. */
export interface CompactionCandidate {
  readonly messages: readonly HistoryMessage[]
  readonly load: Load
  /** If set, the first message after the head holds the checkpoint. */
  readonly fold?: Fold | undefined
  /** If set, the results before this index were masked instead of folded. */
  readonly maskedEndIndex?: number | undefined
}

const createCandidate = (
  { base }: PlanningContext,
  messages: readonly HistoryMessage[],
  fold?: Fold,
): CompactionCandidate => ({ messages, load: sumLoads(messages, base), fold })

/**
 * Returns the start of the tail: the recent messages that stay verbatim. It is at or before the newest group, and is
 * `headLength` if every message fits in the tail.
 */
export function findTailStartIndex({
  messages,
  boundaries,
  allocation,
  userInput,
  pinnedIndices,
}: PlanningContext): number {
  const { headLength, cutIndices, newestGroupIndex } = boundaries
  const pinned = new Set(pinnedIndices)
  const starts = [headLength, ...cutIndices.filter((index) => index <= newestGroupIndex)]
  let tailStart = messages.length
  let tailLoad = ZERO_LOAD
  for (let position = starts.length - 1; position >= 0; position--) {
    const start = starts[position]!
    // Pinned load is sent wherever the cut is, so the tail is not charged for it.
    for (let index = start; index < tailStart; index++) {
      if (pinned.has(index)) continue
      const pinnedLoad = userInput.pinnedLoads.get(index)
      tailLoad = addLoads(
        tailLoad,
        pinnedLoad ? subtractLoads(messages[index]!.load, pinnedLoad) : messages[index]!.load,
      )
    }
    if (position < starts.length - 1 && !isWithinLimit(tailLoad, allocation.maxTail)) break
    tailStart = start
    if (!isBelowThreshold(tailLoad, allocation.tail)) break
  }
  return tailStart
}

/** Masks answered media, oldest first, as far as the target requires. */
export function maskOldMedia(
  context: PlanningContext,
  candidate: CompactionCandidate = createCandidate(context, context.messages),
): CompactionCandidate {
  const { boundaries, allocation, recall, userInput } = context
  const { messages, load, fold } = candidate
  // An image costs no more tokens than a page of text, so the token target is no reason to remove one.
  const target = { ...allocation.target, tokens: Infinity }
  if (isWithinLimit(load, target)) return candidate
  const endIndex = Math.max(boundaries.headLength, findLastAnswerIndex(messages, context))
  const canMask = (part: Part): boolean => isMedia(part) && !userInput.isProtected(part)
  const masked = maskMedia(messages.slice(boundaries.headLength, endIndex), { load, target, recall, canMask })
  return createCandidate(
    context,
    [...messages.slice(0, boundaries.headLength), ...masked, ...messages.slice(endIndex)],
    fold,
  )
}

/** Masks the answered results before `cutIndex`. */
export function maskOldResults(
  context: PlanningContext,
  cutIndex: number,
  options: Pick<MaskOptions, 'onlyFileReads'> = {},
): CompactionCandidate {
  const { messages, boundaries, recall } = context
  const { headLength, firstUnansweredIndex } = boundaries
  const endIndex = Math.max(headLength, Math.min(cutIndex, firstUnansweredIndex - 1))
  const masked = maskResults(messages.slice(headLength, endIndex), { ...options, recall })
  const candidate = createCandidate(context, [...messages.slice(0, headLength), ...masked, ...messages.slice(endIndex)])
  return { ...maskOldMedia(context, candidate), maskedEndIndex: endIndex }
}

export function foldHistory(context: PlanningContext, layout: FoldLayout, checkpointBudget: Load): CompactionCandidate {
  const messages = [
    ...context.messages.slice(0, context.boundaries.headLength),
    createCheckpointMessage(checkpointBudget, layout.retainedParts),
    ...layout.followingMessages,
  ]
  return maskOldMedia(context, createCandidate(context, messages, { range: layout.range, checkpointBudget }))
}

/** The tail ends at a group boundary, often well below its budget. The checkpoint gets the rest of the target. */
export function foldToTarget(context: PlanningContext, layout: FoldLayout): CompactionCandidate {
  const { checkpoint, maxCheckpoint, target } = context.allocation
  const { load } = foldHistory(context, layout, checkpoint)
  const checkpointBudget = createLoad((measure) => {
    const unused = Math.max(0, Math.floor(target[measure] - load[measure]))
    return Math.min(checkpoint[measure] + unused, maxCheckpoint[measure])
  })
  return foldHistory(context, layout, checkpointBudget)
}

/** Clips the longest texts if `candidate` is still at the threshold. */
export function clipCandidate(context: PlanningContext, candidate: CompactionCandidate): CompactionCandidate {
  const { boundaries, allocation, headLoad, limit, clipper, recall } = context
  const reachedMeasures = findReachedMeasures(candidate.load, allocation.threshold)
  if (reachedMeasures.length === 0) return candidate

  const head = candidate.messages.slice(0, boundaries.headLength)
  const rest = candidate.messages.slice(boundaries.headLength)
  const clipTo = (target: Load, minLength: number): CompactionCandidate => {
    const clipped = clipToTarget(rest, { base: headLoad, limit, target, minLength, clipper, recall })
    return createCandidate(context, [...head, ...clipped], candidate.fold)
  }
  const target = createLoad((measure) =>
    reachedMeasures.includes(measure) ? allocation.clipTarget[measure] : Infinity,
  )
  const readable = clipTo(target, MIN_READABLE_LENGTH)
  if (isWithinLimit(readable.load, limit)) return readable
  return clipTo(
    createLoad((measure) => Math.min(target[measure], limit[measure])),
    0,
  )
}
