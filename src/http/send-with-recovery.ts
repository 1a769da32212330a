import { markInputRejected } from '../compactor/rejected-input.ts'
import type { Report } from '../compactor/report.ts'
import { describeIrreducible, type IrreducibleReason } from '../core/errors.ts'
import { formatQuantity } from '../core/text.ts'
import { selectRepair, type RequestRepair } from '../formats/repair.ts'
import type { ResponseState } from '../formats/response-state.ts'
import type { LimitScope } from '../limits/scope.ts'
import type { ProbeContext } from '../recovery/probe-client.ts'
import { RecoveryController } from '../recovery/recovery-controller.ts'
import { mayBeSizeError } from '../recovery/response-outcome.ts'
import { parseRejection, type Rejection } from '../rejections/classify.ts'
import { buildErrorResponse, buildIrreducibleResponse } from './api-error.ts'
import {
  createJsonPoster,
  getRecoveryState,
  prepareAttempt,
  type HttpRecoveryState,
  type ModelCall,
  type RequestAttempt,
} from './model-call.ts'
import { createProbeSender, toClosedConnectionRejection, toResponseOutcome } from './model-client.ts'
import { bufferResponseStart, type BufferedResponse } from './response/buffer.ts'
import type { HttpResponse } from './transport.ts'
import { TRUNCATION_RATIO } from './window-discovery/window-discovery.ts'

/** No provider rejects a request this small for its size, so its response is not buffered. */
const SMALL_REQUEST = { messages: 4, bytes: 4096 }
/** A server that truncates to its window may leave a few tokens free. */
const FULL_WINDOW_RATIO = 0.99

/** The repair for stale thinking that each scope's provider has accepted. */
const acceptedRepairs = new WeakMap<LimitScope, RequestRepair>()

/** The response that the client gets, and the attempt that it answers. */
export interface RecoveryResult {
  readonly response: HttpResponse
  readonly report: Report
  readonly isNewCompaction: boolean
  readonly repair: RequestRepair | undefined
}

/**
 * Fits and sends a client's request, and retries it after each rejection that recovery can resolve. Rejects with a
 * transport error, or with an internal error if nothing has been sent yet.
 */
export async function sendWithRecovery(call: ModelCall): Promise<RecoveryResult> {
  const retrier = new RequestRetrier(call)
  try {
    for (let attempt = await retrier.prepareFirstAttempt(); ;) {
      const result = await sendAttempt(call, retrier, attempt)
      if ('response' in result) {
        const { report, isNewCompaction } = attempt.fitResult
        return { response: result.response, report, isNewCompaction, repair: attempt.repair }
      }
      attempt = result.nextAttempt
    }
  } catch (error) {
    retrier.controller.onAbandoned()
    throw error
  } finally {
    retrier.controller.releaseLock()
  }
}

type AttemptResult = { readonly response: HttpResponse } | { readonly nextAttempt: RequestAttempt }

async function sendAttempt(call: ModelCall, retrier: RequestRetrier, attempt: RequestAttempt): Promise<AttemptResult> {
  const { request, send, signal } = call
  let response: HttpResponse
  try {
    response = await send(attempt, signal)
  } catch (error) {
    const rejection = signal?.aborted ? undefined : toClosedConnectionRejection(error)
    const nextAttempt = rejection && (await retrier.prepareNextAttempt(attempt, rejection))
    if (nextAttempt) return { nextAttempt }
    throw error
  }
  const { status } = response
  if (status >= 300 && status < 400) {
    retrier.controller.onAbandoned()
    return { response }
  }

  const shouldBuffer = status >= 400 || !isSmallRequest(attempt)
  const buffered = await bufferResponseStart(response, request.format, { shouldBuffer })
  signal?.throwIfAborted()
  const rejection = retrier.controller.findRejection(toResponseOutcome(status, buffered.state), attempt.history)
  if (rejection === undefined) return handleAcceptedResponse(call, retrier, attempt, response, buffered)

  const nextAttempt = await retrier.prepareNextAttempt(attempt, rejection)
  if (nextAttempt) {
    response.cancel()
    return { nextAttempt }
  }
  const reason = retrier.controller.isSizeFailure ? retrier.irreducibleReason : undefined
  if (reason === undefined) return { response: buffered.release() }
  response.cancel()
  return { response: buildIrreducibleResponse(request.format, reason, rejection, response) }
}

/** Releases a response that shows no error, unless the server produced it from a truncated request. */
async function handleAcceptedResponse(
  call: ModelCall,
  retrier: RequestRetrier,
  attempt: RequestAttempt,
  { status, headers, cancel }: HttpResponse,
  buffered: BufferedResponse,
): Promise<AttemptResult> {
  const { request, conversation, signal, onInternalError } = call
  const { state: responseState, getBodyStart } = buffered
  const estimatedTokens = attempt.fitResult.report.after.tokens
  const discoverLimit = call.discoverLimit?.bind(null, { headers, getBodyStart, responseState, estimatedTokens })
  await discoverLimit?.()
  try {
    const nextAttempt = await retrier.refitToServerLimit(attempt)
    if (nextAttempt) {
      cancel()
      return { nextAttempt }
    }
    const message = await describeTruncation(call.limits, retrier.irreducibleReason, estimatedTokens, buffered)
    if (message !== undefined) {
      cancel()
      retrier.controller.onAbandoned()
      markInputRejected(conversation)
      return { response: buildErrorResponse(request.format, 400, message) }
    }
  } catch (error) {
    signal?.throwIfAborted()
    onInternalError(error)
  }

  // A closure would keep the request bodies in memory for as long as the response streams.
  const sent: SentRequest = {
    controller: retrier.controller,
    conversation,
    state: retrier.state,
    history: attempt.history,
    repair: attempt.repair,
    hasServerTools: request.format.hasServerTools(request.body),
    status,
    responseState,
    discoverLimit,
  }
  return { response: buffered.release(recordOutcomeSafely.bind(null, sent, onInternalError)) }
}

/** Resolves to an error message if the usage shows that the server truncated an irreducible request. */
async function describeTruncation(
  limits: ModelCall['limits'],
  reason: IrreducibleReason | undefined,
  estimatedTokens: number,
  buffered: BufferedResponse,
): Promise<string | undefined> {
  const serverLimit = limits.options.getServerLimit?.()
  const expectedTokens = estimatedTokens * limits.getScale()
  if (!reason || !serverLimit?.truncatesSilently || expectedTokens <= serverLimit.tokens) return undefined
  await buffered.bufferToEnd()
  const { inputTokens } = buffered.state
  if (inputTokens === undefined) return undefined
  const isWindowFull = inputTokens >= serverLimit.tokens * FULL_WINDOW_RATIO
  if (!isWindowFull && inputTokens >= expectedTokens * TRUNCATION_RATIO) return undefined
  const { server } = serverLimit
  return `${describeIrreducible(reason)} ${server} truncated it to ${formatQuantity(inputTokens, 'tokens')}; to allow more, raise the context length in ${server}.`
}

const isSmallRequest = ({ fitResult: { report, irreducible } }: RequestAttempt): boolean =>
  !irreducible &&
  !report.changed &&
  report.after.messages <= SMALL_REQUEST.messages &&
  report.after.bytes <= SMALL_REQUEST.bytes

/** Produces the successive forms of one request. */
class RequestRetrier {
  readonly controller: RecoveryController
  readonly state: HttpRecoveryState
  /** Set if the latest fit is over a limit even in its smallest form. */
  irreducibleReason: IrreducibleReason | undefined
  readonly #call: ModelCall
  readonly #sentBodies: Buffer[] = []
  #repair: RequestRepair | undefined

  constructor(call: ModelCall) {
    const { scope } = call.limits.options
    this.#call = call
    this.#repair = acceptedRepairs.get(scope)
    this.state = getRecoveryState(call.conversation, scope)
    this.controller = new RecoveryController(call.limits, this.state)
  }

  async prepareFirstAttempt(): Promise<RequestAttempt> {
    const { lateRejection } = this.state
    this.state.lateRejection = undefined
    if (lateRejection) {
      const context = { ...this.#createProbeContext(), canResend: false }
      await this.controller.onRejected(lateRejection.rejection, lateRejection.history, context)
    }
    await this.controller.prepare(this.#call.conversation, this.#createProbeContext())
    return this.#prepareAttempt()
  }

  /** Resolves to undefined if the client is to get `rejection`. */
  async prepareNextAttempt(attempt: RequestAttempt, rejection: Rejection): Promise<RequestAttempt | undefined> {
    const { request, signal, onInternalError } = this.#call
    this.#sentBodies.push(attempt.body)
    try {
      const nextRepair = this.state.wasEdited ? selectRepair(request, rejection, this.#repair) : undefined
      if (nextRepair) {
        this.#repair = nextRepair
        this.state.staleThinkingEndIndex = request.messages.length
      } else {
        const action = await this.controller.onRejected(rejection, attempt.history, this.#createProbeContext())
        if (action === 'resend') return attempt
        if (action === 'fail') return this.#abandon()
      }
      const nextAttempt = await this.#prepareAttempt()
      if (!this.#sentBodies.some((body) => body.equals(nextAttempt.body))) return nextAttempt
    } catch (error) {
      signal?.throwIfAborted()
      onInternalError(error)
    }
    return this.#abandon()
  }

  #abandon(): undefined {
    this.controller.onAbandoned()
    if (this.controller.isInputFailure) markInputRejected(this.#call.conversation)
  }

  /** Resolves to a smaller attempt if the server accepted `attempt` by truncating it to a limit that is known only now. */
  async refitToServerLimit({
    fitResult: { report, irreducible },
  }: RequestAttempt): Promise<RequestAttempt | undefined> {
    const { limits } = this.#call
    const wasTruncated =
      limits.options.getServerLimit?.()?.truncatesSilently && report.after.tokens > limits.getBudget().limit.tokens
    if (!wasTruncated || irreducible) return undefined
    const attempt = await this.#prepareAttempt()
    return attempt.fitResult.report.after.tokens < report.after.tokens ? attempt : undefined
  }

  async #prepareAttempt(): Promise<RequestAttempt> {
    const attempt = await prepareAttempt(this.#call, this.#repair)
    this.irreducibleReason = attempt.fitResult.irreducible
    return attempt
  }

  #createProbeContext(): ProbeContext {
    const { request, send, signal } = this.#call
    return { sendProbe: createProbeSender(request, createJsonPoster(this.#call, this.#repair, send)), signal }
  }
}

interface SentRequest extends Pick<RequestAttempt, 'history' | 'repair'> {
  readonly controller: RecoveryController
  readonly conversation: ModelCall['conversation']
  readonly state: HttpRecoveryState
  /** What a server tool fetches counts as input, so the usage does not describe `history`. */
  readonly hasServerTools: boolean
  readonly status: number
  readonly responseState: ResponseState
  /** Called again at the end, when a stream has reported its usage. */
  readonly discoverLimit: (() => Promise<void>) | undefined
}

/** An internal error must not break a response that the provider has already produced. */
function recordOutcomeSafely(sent: SentRequest, onInternalError: ModelCall['onInternalError']): void {
  try {
    recordOutcome(sent)
  } catch (error) {
    onInternalError(error)
  }
}

/** Learns from a response that the client has begun to receive. */
function recordOutcome(sent: SentRequest): void {
  const { controller, state, history, repair, responseState } = sent
  const outcome = toResponseOutcome(sent.status, responseState)
  const rejection = controller.findRejection(outcome, history)
  const isAnswered = outcome.outputChunkCount > 0 || (outcome.finishReason ?? responseState.stopReason) !== undefined
  if (rejection === undefined && isAnswered) {
    void sent.discoverLimit?.()
    if (repair) acceptedRepairs.set(state.scope, repair)
    return controller.onAccepted(history, sent.hasServerTools ? {} : outcome)
  }
  controller.onAbandoned()
  if (rejection === undefined) return
  const parsed = parseRejection(rejection)
  // An unexplained error after some output is not a rejection of the input.
  const isOutputError = parsed.kind === 'opaque' && outcome.error !== undefined && outcome.outputChunkCount > 0
  if (!mayBeSizeError(parsed) || isOutputError) return
  state.lateRejection = { rejection, history }
  controller.learnStatedLimit(rejection, history)
  markInputRejected(sent.conversation)
}
