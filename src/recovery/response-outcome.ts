import { MEASURES, type Measure } from '../core/load.ts'
import type { Rejection } from '../rejections/classify.ts'
import type { Classification } from '../rejections/parsed-rejection.ts'

/** What an adapter knows about a response. */
export interface ResponseOutcome {
  readonly error?: Rejection | undefined
  /** Undefined while the response is incomplete. */
  readonly finishReason?: 'finished' | 'output-limit' | 'other' | undefined
  readonly outputChunkCount: number
  readonly inputTokens?: number | undefined
  readonly outputTokens?: number | undefined
}

/** Stands for an overflow that the provider signalled without an error message. */
export const OVERFLOW: Rejection = { status: 200, body: 'The input is too long for the context window.' }

const FULL_WINDOW_RATIO = 0.9
/** No window is smaller, so an empty response to a smaller request has another cause. */
const MIN_OVERFLOW_TOKENS = 2000

/** Returns the measure that the error names as exceeded. */
export const getRejectedMeasure = ({ kind }: Classification): Measure | undefined =>
  MEASURES.find((measure) => measure === kind)

export const mayBeSizeError = (classification: Classification): boolean =>
  classification.kind === 'opaque' || getRejectedMeasure(classification) !== undefined

function isEmptyResponse({ finishReason, outputChunkCount, outputTokens }: ResponseOutcome): boolean {
  // Without usage, a response that reached the output limit may consist of hidden reasoning.
  if (finishReason === 'output-limit') return outputChunkCount <= 1 && outputTokens !== undefined && outputTokens <= 1
  // A model that chooses to answer nothing still generates tokens that end its turn.
  return finishReason === 'finished' && outputChunkCount === 0 && (outputTokens ?? 0) <= 1
}

/**
 * Some servers answer an overflow with status 200 and no output. Returns the rejection that such a response stands for:
 * an overflow if the input is near `window`, and otherwise an opaque rejection.
 *
 * @param estimatedTokens Used if the response reports no usage.
 */
export function detectEmptyResponse(
  outcome: ResponseOutcome,
  estimatedTokens: number,
  window: number,
): Rejection | undefined {
  if (!isEmptyResponse(outcome)) return undefined
  const { inputTokens = estimatedTokens } = outcome
  if (inputTokens >= window * FULL_WINDOW_RATIO) return { ...OVERFLOW, inputTokens }
  return inputTokens >= MIN_OVERFLOW_TOKENS ? { status: 200, body: '', inputTokens } : undefined
}
