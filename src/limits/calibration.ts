// The scale is the number of provider tokens per estimated token. Reported usage corrects it in both directions.

/** A changed scale changes where HTTP requests are folded, so it moves in steps and falls only after a clear difference. */
const SCALE_STEP = 1.05
const RAISE_TOLERANCE = 1.02
const LOWER_TOLERANCE = 1.15
/** Below this ratio, the usage is more likely partial than the estimate is wrong. */
const MIN_SCALE = 0.5
const MAX_SCALE = 4
/** In a smaller request, a provider's hidden prompt would be mistaken for a different tokenizer. */
const MIN_SAMPLE_TOKENS = 2000
const MIN_SAMPLE_WINDOW_RATIO = 1 / 16

/** Usage below this fraction of the expected usage is a shortfall. */
const SHORTFALL_RATIO = 0.85
/** Usage has stalled if the request grows by `MIN_GROWTH_RATIO` and usage grows by under `STALL_RATIO` of that. */
const MIN_GROWTH_RATIO = 0.05
const STALL_RATIO = 0.25
const MIN_TRUNCATED_TOKENS = 1500

export interface UsageSample {
  readonly estimatedTokens: number
  readonly reportedTokens: number
}

/** Rounds `ratio` up to a valid scale. */
export function quantizeScale(ratio: number): number {
  const scale = SCALE_STEP ** Math.ceil(Math.log(ratio) / Math.log(SCALE_STEP))
  return Math.min(MAX_SCALE, Math.max(MIN_SCALE, Number(scale.toFixed(3))))
}

/** Whether a request of `tokens` is large enough to show how the provider counts in a window of `window` tokens. */
export const isCalibrationSample = (tokens: number, window: number): boolean =>
  tokens >= window * MIN_SAMPLE_WINDOW_RATIO

/** Returns the scale that `sample` calls for, which is `scale` itself unless the two differ clearly. */
export function updateScale({ estimatedTokens, reportedTokens }: UsageSample, scale: number, window: number): number {
  const ratio = reportedTokens / estimatedTokens
  const isSample = isCalibrationSample(estimatedTokens, window < Infinity ? window : MIN_SAMPLE_TOKENS * 16)
  const differs = ratio > scale * RAISE_TOLERANCE || ratio < scale / LOWER_TOLERANCE
  return isSample && differs && ratio >= MIN_SCALE ? quantizeScale(ratio) : scale
}

export interface TruncationSample extends UsageSample {
  /** The estimated tokens of the system prompt and tools, which a truncating server keeps. */
  readonly pinnedTokens: number
}

export type TruncationStatus =
  | { readonly kind: 'none' | 'suspected' }
  /** `window` is the largest usage that the server reported; `scale` is the ratio from before the truncation. */
  | { readonly kind: 'truncated'; readonly window: number; readonly scale: number }

/** Detects a server that drops input and answers 200: the requests of a conversation grow, and its usage does not. */
export class TruncationDetector {
  /** The last sample whose usage was as expected. */
  #baseline: UsageSample | undefined
  /** The first sample of the current run of shortfalls. */
  #firstShortfall: UsageSample | undefined
  #previous: UsageSample | undefined
  #maxReportedTokens = 0

  observe(sample: TruncationSample): TruncationStatus {
    const { estimatedTokens, reportedTokens } = sample
    const growth = estimatedTokens - (this.#previous?.estimatedTokens ?? 0)
    this.#previous = sample
    this.#maxReportedTokens = Math.max(this.#maxReportedTokens, reportedTokens)
    // A compaction replaces the content, so earlier samples no longer predict the usage.
    if (growth < 0) this.#baseline = this.#firstShortfall = undefined

    const baseline = this.#baseline ?? { estimatedTokens: 1, reportedTokens: 1 }
    const scale = Math.min(1, baseline.reportedTokens / baseline.estimatedTokens)
    const expectedTokens = baseline.reportedTokens + scale * (estimatedTokens - baseline.estimatedTokens)
    if (reportedTokens >= expectedTokens * SHORTFALL_RATIO) {
      // A stall begins with small shortfalls, which must not become the baseline.
      if (reportedTokens > baseline.reportedTokens && reportedTokens >= this.#maxReportedTokens) this.#baseline = sample
      this.#firstShortfall = undefined
      return { kind: 'none' }
    }

    const first = (this.#firstShortfall ??= sample)
    const estimatedGrowth = estimatedTokens - first.estimatedTokens
    if (estimatedGrowth < first.estimatedTokens * MIN_GROWTH_RATIO)
      return { kind: this.#baseline ? 'suspected' : 'none' }
    if (reportedTokens - first.reportedTokens >= estimatedGrowth * scale * STALL_RATIO) {
      this.#baseline = sample
      this.#firstShortfall = undefined
      return { kind: 'none' }
    }
    // Some servers report only uncached input, which is about the size of the newest messages.
    const isFullPrompt =
      reportedTokens >= Math.max(MIN_TRUNCATED_TOKENS, sample.pinnedTokens * MIN_SCALE, this.#maxReportedTokens / 2) &&
      reportedTokens > 1.5 * growth
    return isFullPrompt ? { kind: 'truncated', window: this.#maxReportedTokens, scale } : { kind: 'suspected' }
  }
}
