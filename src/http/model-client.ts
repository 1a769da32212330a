// Plimsoll's own requests to the model, which use the client's URL and credentials.
import type { JsonObject } from '../core/json.ts'
import type { WireRequest } from '../formats/read-body.ts'
import { hasFinished, type ResponseState } from '../formats/response-state.ts'
import { buildSummaryRequest, buildSyntheticBody } from '../formats/synthetic-request.ts'
import { writeBody } from '../formats/write-body.ts'
import type { ProbeSender } from '../recovery/probe-client.ts'
import type { ResponseOutcome } from '../recovery/response-outcome.ts'
import type { Rejection } from '../rejections/classify.ts'
import { MAX_TIMER_MS } from '../runtime/timeout.ts'
import type { SummaryOptions } from '../summary/options.ts'
import type { Summarizer } from '../summary/scheduler.ts'
import type { SummaryResponse } from '../summary/validation.ts'
import { readResponse } from './response/observer.ts'
import type { HttpResponse } from './transport.ts'

export type PostJson = (body: JsonObject, signal: AbortSignal) => Promise<HttpResponse>

/** A summary that is requested in the background has no client that would cancel it. */
const BACKGROUND_SUMMARY_TIMEOUT_MS = 600_000
const CLOSED_CONNECTION_CODES = new Set<unknown>(['ECONNRESET', 'EPIPE', 'UND_ERR_SOCKET'])

export function toResponseOutcome(status: number, state: ResponseState): ResponseOutcome {
  const { error, ended, stopReason, outputChunkCount, inputTokens, outputTokens } = state
  // A server may end an empty response with usage alone.
  const finishReason = stopReason ?? (inputTokens === undefined ? undefined : 'finished')
  return {
    error: error === undefined && status < 400 ? undefined : { status, body: error ?? '' },
    finishReason: ended ? finishReason : undefined,
    outputChunkCount,
    inputTokens,
    outputTokens,
  }
}

/** Returns a rejection if `error` says that the server closed the connection without a response. */
export function toClosedConnectionRejection(error: unknown): Rejection | undefined {
  const { code, cause } = Object(error) as NodeJS.ErrnoException
  const isClosed = CLOSED_CONNECTION_CODES.has(code) || CLOSED_CONNECTION_CODES.has(Object(cause).code)
  return isClosed ? { body: '', isConnectionClosed: true } : undefined
}

export function createProbeSender(request: WireRequest, post: PostJson): ProbeSender {
  return async ({ messages, outputTokens }, signal) => {
    const body =
      outputTokens === undefined ? writeBody(request, messages) : buildSyntheticBody(request, messages, outputTokens)
    let response: HttpResponse
    try {
      response = await post(body, signal)
    } catch (error) {
      const rejection = toClosedConnectionRejection(error)
      if (rejection) return { error: rejection, outputChunkCount: 0 }
      throw error
    }
    // Two chunks rule out an empty response, and the request's own `max_tokens` could bill many more.
    const maxOutputChunks = outputTokens === undefined ? 2 : Infinity
    return toResponseOutcome(response.status, await readResponse(response, request.format, { maxOutputChunks }))
  }
}

export interface SummaryModel extends SummaryOptions {
  /** Undefined for the conversation's own model. */
  readonly model: string | undefined
}

export function createHttpSummarizer(
  request: WireRequest,
  post: PostJson,
  { model, ...options }: SummaryModel,
): Summarizer<SummaryResponse> {
  return {
    ...options,
    async send(messages, signal) {
      const timeoutMs = Math.min(MAX_TIMER_MS, Math.max(BACKGROUND_SUMMARY_TIMEOUT_MS, options.timeoutMs))
      const body = buildSummaryRequest(request, messages, { maxTokens: options.maxTokens, model })
      const response = await post(body, AbortSignal.any([signal, AbortSignal.timeout(timeoutMs)]))
      const state = await readResponse(response, request.format)
      return { text: state.text ?? '', complete: state.error === undefined && hasFinished(state) }
    },
  }
}
