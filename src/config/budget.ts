import { createLoad, type Budget, type Load } from '../core/load.ts'
import type { RoutePolicy } from './policy.ts'

/** What is known about a route and a request, apart from the settings. */
export interface BudgetInputs {
  /** The window according to the host or the server's metadata. `contextWindow` in the settings overrides it. */
  readonly window?: number | undefined
  /** A limit on the input alone, from the server's metadata. `contextWindow` in the settings overrides it. */
  readonly inputLimit?: number | undefined
  /** The input tokens above which the host, not the provider, shortens the output. */
  readonly ceiling?: number | undefined
  /** The output tokens that the request asks for. */
  readonly output?: number | undefined
  readonly learnedWindow?: number | undefined
  /** The output tokens that the provider is known to count against the window. */
  readonly countedOutput?: number | undefined
  /** Learned limits, in estimated units. */
  readonly learned?: Partial<Load> | undefined
  /** Provider tokens per estimated token. */
  readonly scale?: number | undefined
}

/** An inferred token limit is less exact than a window, so compaction starts at this fraction of it. */
const LEARNED_THRESHOLD_RATIO = 0.9
const MAX_TYPICAL_OUTPUT_TOKENS = 32_768
const MAX_HEADROOM_TOKENS = 65_536
const MAX_DEFAULT_MIN_SHADOWED_TOKENS = 4000

/** Returns the limit on input plus output, or Infinity. */
const resolveTotalLimit = (policy: RoutePolicy, { window, learnedWindow = Infinity }: BudgetInputs): number =>
  Math.min(policy.contextWindow ?? window ?? Infinity, learnedWindow)

/** Returns the most input tokens that a request without output may have, or Infinity if that is unknown. */
export const resolveWindow = (policy: RoutePolicy, inputs: BudgetInputs): number =>
  Math.min(resolveTotalLimit(policy, inputs), policy.contextWindow ?? inputs.inputLimit ?? Infinity)

/**
 * Clients that ask for half the window or more send the model's maximum, not the length of an answer. Unless the
 * provider is known to count it, only a typical answer is reserved.
 */
function computeOutputReservation(window: number, { output = 0, countedOutput = 0 }: BudgetInputs): number {
  const expectedOutput = output < window / 2 ? output : Math.min(MAX_TYPICAL_OUTPUT_TOKENS, window / 4)
  return Math.max(expectedOutput, countedOutput < window ? countedOutput : 0)
}

export function computeBudget(policy: RoutePolicy, inputs: BudgetInputs): Budget {
  const { ceiling = Infinity, learned = {}, scale = 1 } = inputs
  const window = resolveWindow(policy, inputs)
  const totalLimit = resolveTotalLimit(policy, inputs)
  const inputLimit = Math.min(window, totalLimit - computeOutputReservation(totalLimit, inputs))
  // If the output takes most of the window, the default headroom shrinks with the input limit.
  const headroom = policy.headroomTokens ?? Math.min(MAX_HEADROOM_TOKENS, window / 16, inputLimit / 8)
  // A `headroomTokens` copied from a larger model's settings can exceed the input limit.
  const headroomThreshold = headroom < inputLimit ? inputLimit - headroom : inputLimit / 2
  const providerThreshold = Math.min(ceiling, window * policy.thresholdRatio, headroomThreshold)

  const declaredLimit: Load = {
    tokens: Math.floor(inputLimit / scale),
    messages: policy.maxMessages || Infinity,
    bytes: policy.maxBytes || Infinity,
    images: policy.maxImages || Infinity,
  }
  const limit = createLoad((measure) => Math.min(declaredLimit[measure], learned[measure] ?? Infinity))
  const tokenThreshold = Math.floor(
    Math.min(providerThreshold / scale, (learned.tokens ?? Infinity) * LEARNED_THRESHOLD_RATIO),
  )
  const retainTokens = policy.retainRatio === undefined ? policy.retainTokens : policy.retainRatio * window
  return {
    limit,
    threshold: { ...limit, tokens: tokenThreshold },
    retainTokens: retainTokens === undefined || retainTokens === Infinity ? undefined : retainTokens / scale,
    minShadowedTokens:
      (policy.minShadowedTokens ?? Math.min(MAX_DEFAULT_MIN_SHADOWED_TOKENS, (tokenThreshold * scale) / 8)) / scale,
  }
}
