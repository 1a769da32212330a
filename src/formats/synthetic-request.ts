import type { HistoryMessage } from '../core/history.ts'
import { omitFields, type JsonObject } from '../core/json.ts'
import type { WireRequest } from './read-body.ts'
import { writeBody } from './write-body.ts'

/** Builds a request of Plimsoll's own, with the client's tools and parameters and an output limit of `maxTokens`. */
export const buildSyntheticBody = (
  request: WireRequest,
  messages: readonly HistoryMessage[],
  maxTokens: number,
): JsonObject => request.format.toSyntheticBody(writeBody(request, messages), maxTokens, messages)

export interface SummaryRequestOptions {
  readonly maxTokens: number
  /** Default: the request's. If the URL names the model, send the body to `getModelUrl` instead. */
  readonly model?: string | undefined
  /** False turns streaming off. Default: as in the request. */
  readonly stream?: false
}

/** Builds a synthetic request for a single answer in prose. */
export function buildSummaryRequest(
  request: WireRequest,
  messages: readonly HistoryMessage[],
  { maxTokens, model, stream }: SummaryRequestOptions,
): JsonObject {
  const body = request.format.toSummaryBody(buildSyntheticBody(request, messages, maxTokens))
  const isModelInUrl = request.model !== '' && body.model === undefined
  return {
    ...(stream === false ? omitFields(body, ['stream', 'stream_options']) : body),
    ...(model && !isModelInUrl && { model }),
  }
}
