import { asRecord, filterRecords, type JsonObject } from '../../core/json.ts'
import { countInputTokens, type SessionEvent } from '../../dsh/log/events.ts'
import { asCount, asText } from '../../dsh/log/fields.ts'
import { REFIT_CODE } from '../../dsh/session/failures.ts'
import { sanitizeName } from '../format.ts'
import { estimateHeaderTokens } from '../stock.ts'
import { parseFailure, readErrorCode } from './failure.ts'
import type { LoggedRoute, Trace } from './trace.ts'

/** Adds each model request to a trace. Version 0 logs stream chunks as events; later versions nest them in one event. */
export class RequestRecorder {
  readonly meter = { headerTokens: 0, usageOffset: 0 }
  readonly #trace: Trace
  /** 1 if the system prompt is in the request header, as in version 0. */
  #headerMessageCount = 0
  #isReconfigured = false
  #streamedUsage: unknown

  constructor(trace: Trace) {
    this.#trace = trace
  }

  /** Call before applying `event` to the surface, because a response is not part of its own request. */
  record(event: SessionEvent, turn: number): void {
    const { type, seq, data } = event
    if (type === 'assistant/chunk') this.#recordChunk(seq, turn, asRecord(data.chunk))
    else if (type === 'assistant/attempt')
      for (const { chunk } of filterRecords(data.stream)) this.#recordChunk(seq, turn, asRecord(chunk))
    else if (type === 'assistant/message' && event.surfaceOp === 'append') this.#addRequest(seq, turn, data)
    else if (type === 'step/start') this.#streamedUsage = undefined
    else if (type === 'turn/end') this.#recordTurnError(seq, turn, asRecord(asRecord(data.reason).error))
    else if (type === 'request/context') this.#trace.route = readRoute(data)
    else if (type === 'request/header') this.#recordHeader(event)
  }

  #addRequest(seq: number, turn: number, outcome: { readonly usage?: unknown; readonly failure?: unknown }): void {
    const { surface, requests, route } = this.#trace
    const estimatedTokens = this.meter.headerTokens + surface.tokens
    const reportedTokens = countInputTokens(outcome.usage ?? this.#streamedUsage)
    if (reportedTokens > 0) this.meter.usageOffset = reportedTokens - estimatedTokens
    requests.push({
      seq,
      turn,
      route,
      messages: this.#headerMessageCount + surface.messageCount,
      tokens: Math.max(0, estimatedTokens + this.meter.usageOffset),
      hasReportedUsage: reportedTokens > 0,
      isReconfigured: this.#isReconfigured,
      failure: outcome.failure === undefined ? undefined : parseFailure(asRecord(outcome.failure)),
    })
    this.#isReconfigured = false
    this.#streamedUsage = undefined
  }

  #recordChunk(seq: number, turn: number, chunk: JsonObject): void {
    if (chunk.type === 'usage') this.#streamedUsage = chunk.usage
    if (chunk.type !== 'finish') return
    const reason = asRecord(chunk.reason)
    const failure = asRecord(reason.failure)
    // The plugin intercepted this request, so it never reached the provider.
    if (failure.code === REFIT_CODE) this.#trace.usesPlimsoll = true
    else if (reason.kind === 'error') this.#addRequest(seq, turn, { failure })
  }

  #recordTurnError(seq: number, turn: number, error: JsonObject): void {
    const { requests } = this.#trace
    if (asText(error.message).startsWith('plimsoll: ')) this.#trace.usesPlimsoll = true
    const code = readErrorCode(error)
    // DSH gives this code to errors that do not come from the provider.
    if (code === 'UNKNOWN') return
    const lastRequest = requests.at(-1)
    // An adapter that throws logs no finish chunk.
    if (lastRequest?.turn !== turn || lastRequest.failure?.code !== code)
      this.#addRequest(seq, turn, { failure: error })
    requests.at(-1)!.isFatal = true
  }

  #recordHeader(event: SessionEvent): void {
    const header = asRecord(event.data.header)
    this.meter.headerTokens = estimateHeaderTokens(header)
    this.#headerMessageCount = asText(header.system) === '' ? 0 : 1
    this.#isReconfigured = event.data.reason === 'change'
    this.#trace.lastRequestHeader = event
    this.#trace.maxOutputTokens = asCount(asRecord(header.config).maxTokens)
    if (this.#trace.route.model === '') this.#trace.route = readRoute(asRecord(header.config))
  }
}

const readRoute = ({ provider, model, contextWindow }: JsonObject): LoggedRoute => ({
  provider: sanitizeName(asText(provider)),
  model: sanitizeName(asText(model)),
  window: asCount(contextWindow) || undefined,
})
