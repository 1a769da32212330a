import type { Conversation } from '../compactor/conversation-store.ts'
import { fitRequest, type FitOptions, type FitResult } from '../compactor/fit-request.ts'
import { describeReport } from '../compactor/report.ts'
import type { History, HistoryMessage, RecallAccess } from '../core/history.ts'
import { addLoads, ZERO_LOAD } from '../core/load.ts'
import type { WireRequest } from '../formats/read-body.ts'
import { applyRepair, type RequestRepair } from '../formats/repair.ts'
import type { LimitResolver } from '../limits/limit-resolver.ts'
import type { LimitScope } from '../limits/scope.ts'
import { createRecoveryState, type RecoveryState } from '../recovery/recovery-state.ts'
import type { Rejection } from '../rejections/classify.ts'
import { createHttpSummarizer, type PostJson, type SummaryModel } from './model-client.ts'
import { createOutgoingRequest } from './outgoing.ts'
import type { HttpRequest, SendRequest } from './transport.ts'
import type { DiscoverLimit } from './window-discovery/discover-over-http.ts'

/** What is kept between the requests of one conversation in one scope. */
export interface HttpRecoveryState extends RecoveryState {
  readonly scope: LimitScope
  /** Whether any request of the conversation was sent edited. */
  wasEdited?: boolean
  /** Thinking in the messages before this index was signed over a different prefix than is sent now. */
  staleThinkingEndIndex?: number
  /** A rejection that arrived after the client had begun to receive the response. */
  lateRejection?: { readonly rejection: Rejection; readonly history: History } | undefined
}

/** Returns the conversation's state, which starts afresh when its scope changes. */
export function getRecoveryState({ state }: Conversation<HttpRecoveryState>, scope: LimitScope): HttpRecoveryState {
  if (state.recovery?.scope !== scope) state.recovery = { ...createRecoveryState(), scope }
  return state.recovery
}

/** Stores the originals that a fit removes, where the agent can read them. */
export interface RecallArchive {
  fitWithRecall(
    originals: readonly HistoryMessage[],
    fit: (recall: RecallAccess) => Promise<FitResult>,
  ): Promise<FitResult>
}

/** A client's parsed request, with the means to fit and send it. */
export interface ModelCall {
  readonly clientRequest: HttpRequest
  /** The size of the client's body after content decoding. */
  readonly decodedBytes: number
  readonly request: WireRequest
  readonly conversation: Conversation<HttpRecoveryState>
  readonly limits: LimitResolver
  /** Passed on to `fitRequest`. */
  readonly fitOptions?: Partial<FitOptions> | undefined
  readonly archive?: RecallArchive | undefined
  /** Undefined if no summary is requested. */
  readonly resolveSummaryModel: (() => SummaryModel) | undefined
  readonly send: SendRequest
  /** Sends a summary request to a model that the URL names. Default: `send`. */
  readonly sendSummary?: SendRequest | undefined
  /** Takes each accepted response, and may change what `limits` resolves. */
  readonly discoverLimit?: DiscoverLimit | undefined
  readonly signal: AbortSignal | undefined
  log(line: string): void
  /** Reports an error of Plimsoll's own that occurred after a request was sent. */
  onInternalError(error: unknown): void
}

/** One form of the client's request, ready to be sent. */
export interface RequestAttempt extends HttpRequest {
  readonly fitResult: FitResult
  /** The history as the provider measures it, with the client's whitespace and escapes. */
  readonly history: History
  readonly repair: RequestRepair | undefined
}

/** Returns the function that sends Plimsoll's own requests, with `repair` applied to all their messages. */
export function createJsonPoster(call: ModelCall, repair: RequestRepair | undefined, send: SendRequest): PostJson {
  return (json, signal) => {
    const target = { headers: call.clientRequest.headers, body: json, validMessageCount: 0 }
    const { headers, body } = applyRepair(call.request, repair, target)
    return send(createOutgoingRequest(headers, body), signal)
  }
}

/** Fits the request to the current budget. `knownRepair` is applied only to a conversation that has been edited. */
export async function prepareAttempt(call: ModelCall, knownRepair: RequestRepair | undefined): Promise<RequestAttempt> {
  const { clientRequest, decodedBytes, request, conversation, limits, archive, resolveSummaryModel, signal } = call
  const state = getRecoveryState(conversation, limits.options.scope)
  const budget = limits.getBudget()
  const postSummary = createJsonPoster(call, knownRepair, call.sendSummary ?? call.send)
  const options = {
    ...call.fitOptions,
    budget,
    mayFoldNewest: true,
    rejectedMedia: state.rejectedMedia,
    summarizer: resolveSummaryModel && (() => createHttpSummarizer(request, postSummary, resolveSummaryModel())),
    signal,
  }
  const fitResult = await (archive
    ? archive.fitWithRecall(conversation.messages, (recall) =>
        fitRequest(request, conversation, { ...options, recall }),
      )
    : fitRequest(request, conversation, options))
  signal?.throwIfAborted()

  const { report, messages, isNewCompaction } = fitResult
  const messageCount = request.messages.length
  if (report.changed && isNewCompaction) {
    call.log(`compacted ${describeReport(report)}`)
    state.staleThinkingEndIndex = messageCount
  }
  state.wasEdited ||= report.changed
  const repair = state.wasEdited ? knownRepair : undefined
  const isUnedited = !report.changed && !repair && decodedBytes <= budget.limit.bytes
  const validMessageCount = messageCount - (state.staleThinkingEndIndex ?? messageCount)
  const repaired = applyRepair(request, repair, {
    headers: clientRequest.headers,
    body: fitResult.body,
    validMessageCount,
  })
  const { headers, body } = isUnedited ? clientRequest : createOutgoingRequest(repaired.headers, repaired.body)

  const extraLoad = { ...ZERO_LOAD, bytes: (isUnedited ? decodedBytes : body.length) - report.after.bytes }
  const last = messages.at(-1)
  const sentMessages = last ? messages.with(-1, { ...last, load: addLoads(last.load, extraLoad) }) : []
  return { headers, body, fitResult, history: { base: conversation.base, messages: sentMessages }, repair }
}
