// Converts DSH's report of a model call to the recovery controller's.
import { OVERFLOW, type ResponseOutcome } from '../../recovery/response-outcome.ts'
import { getRejectionStatus, parseRejection, type Rejection } from '../../rejections/classify.ts'
import { countInputTokens, type Usage } from '../log/events.ts'
import type { Failure, FinishReason } from '../versions/host.ts'

/** The failure code with which the plugin intercepts a request that exceeds a limit, to fit it and retry. */
export const REFIT_CODE = 'PLIMSOLL_REFIT'
export const EMPTY_RESPONSE_CODE = 'EMPTY_RESPONSE'
const TRANSPORT_CODE = 'TRANSPORT'
const WINDOW_EXCEEDED_CODE = 'CONTEXT_WINDOW_EXCEEDED'
/** DSH's own image budget stopped the request before it was sent. DSH then offloads the oldest images and retries. */
const IMAGE_OFFLOAD_CODE = 'IMAGE_OFFLOAD_REQUIRED'

/** Returns the provider's rejection behind `failure`, or undefined if there was none, as after a timeout. */
export function toRejection({ code, message, status }: Failure): Rejection | undefined {
  if (code === IMAGE_OFFLOAD_CODE) return undefined
  const rejection = { status, body: message }
  if (parseRejection(rejection).kind !== 'opaque') return rejection
  // DSH gives this code to any 400 whose body it cannot read. Otherwise it recognized a wording that Plimsoll does not.
  if (code === WINDOW_EXCEEDED_CODE && !message.includes('(no body)')) return OVERFLOW
  return getRejectionStatus(rejection) !== undefined || code === 'INVALID_REQUEST' ? rejection : undefined
}

/** Returns undefined if the provider neither answered nor rejected the request. */
export function toResponseOutcome(
  { kind, failure }: FinishReason,
  usage: Usage | undefined,
  outputChunkCount: number,
): ResponseOutcome | undefined {
  const inputTokens = usage && countInputTokens(usage)
  if (failure?.code === EMPTY_RESPONSE_CODE) return { finishReason: 'finished', outputChunkCount: 0, inputTokens }
  if (failure?.code === TRANSPORT_CODE && outputChunkCount === 0)
    return { error: { body: '', isConnectionClosed: true }, outputChunkCount }
  if (failure !== undefined) {
    const error = toRejection(failure)
    return error && { error, outputChunkCount }
  }
  const finishReason = kind === 'max-tokens' ? 'output-limit' : 'finished'
  return { finishReason, outputChunkCount, inputTokens, outputTokens: usage?.outputTokens }
}
