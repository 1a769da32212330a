// Turns the figures of a rejection, or the bounds of an experiment, into limits.
import { isBinaryMedia, type History } from '../core/history.ts'
import type { Load, Measure } from '../core/load.ts'
import { quantizeScale } from '../limits/calibration.ts'
import type { LimitObservation } from '../limits/stored-limit.ts'
import type { ParsedRejection } from '../rejections/parsed-rejection.ts'

/** The estimate as a fraction of the rejected load, by the number of rejections that may still be spent. */
const ESTIMATE_RATIOS = [0.25, 0.5, 0.75]
/** Every provider accepts this much. */
const MIN_ESTIMATE: Load = { tokens: 1500, messages: 3, bytes: 6000, images: 0 }
/** Up to this count, the estimate is one image fewer. */
const SMALL_IMAGE_COUNT = 8
/** No provider's count of a request differs from the estimate by a larger factor. */
export const MAX_ESTIMATE_ERROR = 5

/** The tokens of a document cannot be estimated, so a request with one shows nothing about how the provider counts. */
export const hasUnmeasurableContent = ({ messages }: History): boolean =>
  messages.some(({ parts }) => parts.some((part) => part.kind === 'attachment' && isBinaryMedia(part)))

export interface LimitBounds {
  /** The largest accepted value, or 0. */
  readonly passed: number
  readonly failed: number
  readonly remainingRejectionCount: number
}

/** Returns `passed` as the limit if it is close to `failed`, and otherwise an estimate below `failed`. */
export function estimateLimitFromBounds(
  measure: Measure,
  { passed, failed, remainingRejectionCount }: LimitBounds,
): LimitObservation {
  const ratio = ESTIMATE_RATIOS[Math.max(0, Math.min(remainingRejectionCount, ESTIMATE_RATIOS.length - 1))]!
  const isSmallImageCount = measure === 'images' && remainingRejectionCount > 1 && failed <= SMALL_IMAGE_COUNT
  const estimate = isSmallImageCount ? failed - 1 : Math.floor(failed * ratio)
  const hasLowerBound = passed > 0 && passed < failed
  // Message counts have been searched to within a factor of two.
  const isClose = hasLowerBound && passed >= (measure === 'messages' ? Math.min(estimate, failed / 2 - 1) : estimate)
  return {
    fact: measure,
    value: isClose ? passed : Math.max(estimate, MIN_ESTIMATE[measure]),
    source: isClose ? 'tested' : 'guessed',
    ...(hasLowerBound && { passed }),
    failed,
  }
}

/** Returns a stated limit on messages, bytes or images, scaled down if the provider counted more than `load`. */
export function createStatedLimit(
  measure: Measure,
  { limit, used }: ParsedRejection & { readonly limit: number },
  load: Load,
): LimitObservation {
  const value = Math.floor(limit * Math.min(1, load[measure] / (used ?? load[measure])))
  return { fact: measure, value, source: 'stated', failed: load[measure] }
}

/** Returns a stated window and, if the provider counted more input than expected, the scale that this shows. */
export function createStatedWindow(
  { limit, used, output: statedOutput }: ParsedRejection & { readonly limit: number },
  request: { readonly tokens: number; readonly outputTokens: number; readonly scale: number },
): { window: LimitObservation; scale: LimitObservation | undefined } {
  const { tokens, outputTokens } = request
  const expectedInput = tokens * request.scale
  const getLogError = (input: number): number => (input > 0 ? Math.abs(Math.log(input / expectedInput)) : Infinity)
  const usedIncludesOutput = used !== undefined && getLogError(used - outputTokens) < getLogError(used)
  const includedOutput = statedOutput ?? (usedIncludesOutput ? outputTokens : 0)
  const input = used === undefined ? expectedInput : used - includedOutput
  // If the input alone fits, the provider counted the output too.
  const countedOutput = includedOutput || (input <= limit && input + outputTokens > limit ? outputTokens : 0)
  return {
    window: { fact: 'window', value: limit, source: 'stated', ...(countedOutput > 0 && { output: countedOutput }) },
    scale: input > expectedInput ? createScaleObservation(quantizeScale(input / tokens)) : undefined,
  }
}

export const createScaleObservation = (value: number): LimitObservation => ({ fact: 'scale', value, source: 'usage' })
