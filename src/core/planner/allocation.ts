// Divides the available budget: the threshold minus the pinned load (system prompt, tools, the latest user text).
import { MIN_CHECKPOINT_BUDGET } from '../checkpoint/build.ts'
import { createLoad, type Budget, type Load } from '../load.ts'

export interface BudgetAllocation {
  readonly threshold: Load
  /** The load that a compaction aims for. */
  readonly target: Load
  /** The tail takes groups until it reaches `tail`, but none that would take it past `maxTail`. */
  readonly tail: Load
  readonly maxTail: Load
  readonly checkpoint: Load
  /** The checkpoint may grow to this where the tail leaves part of the target unused. */
  readonly maxCheckpoint: Load
  /** For the injected text and images that came with the latest user text. */
  readonly attachedParts: Load
  /** The load at which clipping stops. It is above the target, because clipping cuts what the model has not read. */
  readonly clipTarget: Load
  /** The minimum that an edit must free, unless a limit is exceeded. */
  readonly minGain: Load
}

// Ratios of the available budget.
const TARGET_RATIO = 0.55
const TAIL_RATIO = 0.32
const CHECKPOINT_RATIO = 0.21
/** A checkpoint is one message, so the tail may have most of the target's messages. */
const TAIL_MESSAGES_RATIO = 0.45
const MAX_RETAINED_RATIO = 0.65
const ATTACHED_RATIO = 0.1
const CLIP_RATIO = 0.85
const MIN_GAIN_RATIO = 0.1
const MAX_TAIL_FACTOR = 1.06

/**
 * In tokens, the tail and the checkpoint each get `ratio` of their budget up to `linearTokens`, and above that grow
 * with its square root: further context is worth less, and a deeper compaction changes the cached prefix less often.
 */
const TAIL_SCALING = { ratio: 0.28, linearTokens: 24_000 }
const CHECKPOINT_SCALING = { ratio: 0.4, linearTokens: 32_000 }
const MIN_TAIL_RATIO = 0.12
const MAX_TAIL_RATIO = 0.33
/** In a small window the checkpoint shrinks until a compaction frees the smaller of these, or it would recur every few steps. */
const MIN_FREED_TOKENS = 5000
const MIN_FREED_RATIO = 0.4
const MIN_CHECKPOINT_RATIO = 0.15
const MAX_CHECKPOINT_BUDGET: Load = { tokens: 40_000, messages: 0, bytes: 240_000, images: 0 }
/** The threshold rises until the pinned load is at most this fraction of it. */
const MAX_PINNED_RATIO = 0.75
/** A raised threshold includes at most this fraction of the tokens between the pinned load and the limit. */
const MAX_HEADROOM_RATIO = 0.75

const scaleTokens = (tokens: number, { ratio, linearTokens }: typeof TAIL_SCALING): number =>
  ratio * Math.min(tokens, Math.sqrt(tokens * linearTokens))

export function allocateBudget(pinnedLoad: Load, budget: Budget): BudgetAllocation {
  const threshold = { ...budget.threshold, tokens: computeTokenThreshold(pinnedLoad.tokens, budget) }
  const available = createLoad((measure) => Math.max(0, threshold[measure] - pinnedLoad[measure]))
  const takeRatio = (ratio: number): Load => createLoad((measure) => Math.floor(available[measure] * ratio))
  const addToPinned = (load: Load): Load => createLoad((measure) => pinnedLoad[measure] + load[measure])
  // Images are masked rather than folded, so they do not shorten the tail.
  const createTail = (ratio: number, tokens: number): Load => ({
    ...takeRatio(ratio),
    tokens: Math.floor(tokens),
    messages: available.messages * TAIL_MESSAGES_RATIO,
    images: Infinity,
  })
  const createCheckpointBudget = (ratio: number, tokens: number): Load => {
    const load = { ...takeRatio(ratio), tokens: Math.floor(tokens) }
    return createLoad((measure) =>
      Math.max(MIN_CHECKPOINT_BUDGET[measure], Math.min(load[measure], MAX_CHECKPOINT_BUDGET[measure])),
    )
  }

  const maxRetainedTokens = available.tokens * MAX_RETAINED_RATIO
  // The pinned load shortens the tail only when it is large, since the next step needs the same context either way.
  const defaultTailTokens = Math.min(
    Math.max(scaleTokens(threshold.tokens, TAIL_SCALING), available.tokens * MIN_TAIL_RATIO),
    available.tokens * MAX_TAIL_RATIO,
  )
  const tailTokens = Math.min(budget.retainTokens ?? defaultTailTokens, maxRetainedTokens)
  const maxTailTokens = budget.retainTokens === undefined ? tailTokens * MAX_TAIL_FACTOR : maxRetainedTokens
  const minFreedTokens = Math.min(MIN_FREED_TOKENS, available.tokens * MIN_FREED_RATIO)
  const checkpointTokens = Math.min(
    scaleTokens(available.tokens, CHECKPOINT_SCALING),
    available.tokens === Infinity
      ? Infinity
      : Math.max(
          available.tokens * MIN_CHECKPOINT_RATIO,
          available.tokens - tailTokens * MAX_TAIL_FACTOR - minFreedTokens,
        ),
  )
  const checkpoint = createCheckpointBudget(CHECKPOINT_RATIO, checkpointTokens)
  const targetTokens =
    available.tokens === Infinity ? Infinity : Math.floor(tailTokens * MAX_TAIL_FACTOR + checkpoint.tokens)
  return {
    threshold,
    target: addToPinned({ ...takeRatio(TARGET_RATIO), tokens: targetTokens }),
    tail: createTail(TAIL_RATIO, tailTokens),
    maxTail: createTail(TAIL_RATIO * MAX_TAIL_FACTOR, maxTailTokens),
    checkpoint,
    maxCheckpoint: createCheckpointBudget(2 * CHECKPOINT_RATIO, 2 * checkpointTokens),
    attachedParts: { ...takeRatio(ATTACHED_RATIO), images: Math.floor(available.images * TARGET_RATIO) },
    clipTarget: addToPinned(takeRatio(CLIP_RATIO)),
    minGain: createLoad((measure) => Math.max(1, available[measure] * MIN_GAIN_RATIO)),
  }
}

/** A pinned load close to the threshold would cause a compaction at every step, so the threshold moves toward the limit. */
function computeTokenThreshold(pinnedTokens: number, { threshold, limit }: Budget): number {
  const maxThreshold = pinnedTokens + MAX_HEADROOM_RATIO * (limit.tokens - pinnedTokens)
  return Math.max(threshold.tokens, Math.min(maxThreshold, pinnedTokens / MAX_PINNED_RATIO, limit.tokens))
}
