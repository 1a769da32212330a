import type { History, HistoryMessage } from '../core/history.ts'
import { sumLoads, ZERO_LOAD } from '../core/load.ts'
import type { LimitResolver } from '../limits/limit-resolver.ts'
import type { LimitScope } from '../limits/scope.ts'
import { getRejectionStatus, type Rejection } from '../rejections/classify.ts'
import type { ParsedRejection } from '../rejections/parsed-rejection.ts'
import { awaitWithTimeout } from '../runtime/timeout.ts'
import { classifyFailure, isServerError, MIN_CLOSED_CONNECTION_BYTES } from './error-evidence.ts'
import { buildControlProbe, PROBE_OUTPUT_TOKENS } from './probe-requests.ts'
import { detectEmptyResponse, mayBeSizeError, type ResponseOutcome } from './response-outcome.ts'

export interface ProbeRequest {
  readonly messages: readonly HistoryMessage[]
  /** If undefined, the probe keeps the request's own `max_tokens`, and the sender stops at the first output chunk. */
  readonly outputTokens: number | undefined
}

/** Sends a probe with the tools, parameters and credentials of the client's request. Rejects if there is no response. */
export type ProbeSender = (probe: ProbeRequest, signal: AbortSignal) => Promise<ResponseOutcome>

export interface ProbeContext {
  readonly sendProbe: ProbeSender
  readonly signal?: AbortSignal | undefined
}

export const PROBE_TIMEOUT_MS = 120_000
const MAX_SERVER_ERROR_COUNT = 5
/** OpenAI's error for reasoning that used all of `max_tokens`. The input was accepted. */
const OUTPUT_LIMIT_ERROR = /output limit was reached/i

/** A probe timed out or failed for a reason such as a rate limit, so the experiment shows nothing. */
export class InconclusiveProbeError extends Error {}

/** The provider rejects `PROBE_OUTPUT_TOKENS` itself, so the experiment's rejections are no evidence. */
class ProbeOutputLimitError extends Error {}

/** The scopes whose probes keep the request's own output parameters. */
const scopesRejectingProbeOutput = new WeakSet<LimitScope>()

const mayBeParameterError = (rejection: Rejection): boolean => [400, 422].includes(getRejectionStatus(rejection) ?? 400)

/** Returns the error of a probe's response, unless that error shows that the input was accepted. */
export const getProbeError = ({ error }: ResponseOutcome): Rejection | undefined =>
  error && !OUTPUT_LIMIT_ERROR.test(error.body) ? error : undefined

export interface ProbeOptions {
  /** The number of consecutive opaque or 5xx rejections that count as a rejection. Default: 1. */
  readonly attemptCount?: number | undefined
  /** Keeps the request's `max_tokens`, which a provider may count against its window. */
  readonly keepsOutputTokens?: boolean | undefined
  /** The probe is minimal, so its size cannot be the cause of a rejection. */
  readonly isControl?: boolean | undefined
}

export interface ProbeClientOptions extends ProbeContext {
  readonly limits: LimitResolver
  readonly history: History
  /** A model may have no answer to a probe, so an empty response is a rejection only if that is what is being tested. */
  readonly rejectsWithEmptyResponse: boolean
  /** Likewise for a 5xx that names a measure but no limit. */
  readonly rejectsWithServerError?: boolean | undefined
}

/** Sends the probes of one experiment, and counts their rejections. */
export class ProbeClient {
  readonly options: ProbeClientOptions
  rejectionCount = 0
  /** The usage of the last accepted probe. */
  lastInputTokens: number | undefined
  /** Whether a rejection could still be due to `PROBE_OUTPUT_TOKENS`. */
  #isOutputLimitUntested = true

  constructor(options: ProbeClientOptions) {
    this.options = options
  }

  /** Runs an experiment, and restarts it with the request's own parameters if the provider rejects those of a probe. */
  async runExperiment<Result>(experiment: () => Promise<Result>): Promise<Result> {
    try {
      return await experiment()
    } catch (error) {
      if (!(error instanceof ProbeOutputLimitError)) throw error
      scopesRejectingProbeOutput.add(this.options.limits.options.scope)
      this.rejectionCount = 0
      return experiment()
    }
  }

  /**
   * Call within `runExperiment`. Resolves to undefined if any attempt is accepted, and otherwise to the last rejection.
   *
   * @throws InconclusiveProbeError
   */
  async send(
    messages: readonly HistoryMessage[],
    { attemptCount = 1, keepsOutputTokens = false, isControl = false }: ProbeOptions = {},
  ): Promise<ParsedRejection | undefined> {
    const { scope } = this.options.limits.options
    const load = sumLoads(messages, this.options.history.base)
    const setsOutputLimit = !keepsOutputTokens && !scopesRejectingProbeOutput.has(scope)
    const probe = { messages, outputTokens: setsOutputLimit ? PROBE_OUTPUT_TOKENS : undefined }
    let ambiguousCount = 0
    let serverErrorCount = 0
    for (;;) {
      const rejection = await this.#sendOnce(probe, load.tokens)
      if (rejection === undefined) {
        if (setsOutputLimit) this.#isOutputLimitUntested = false
        if (ambiguousCount > 0) scope.markUnreliable()
        // The tokens of filler do not carry over to real text.
        scope.recordAcceptedLoad({ ...ZERO_LOAD, messages: load.messages, images: load.images })
        return undefined
      }
      const parsed = classifyFailure(rejection)
      const isTransient = rejection.isConnectionClosed
        ? load.bytes < MIN_CLOSED_CONNECTION_BYTES
        : isServerError(rejection) && !parsed.limit && !(this.options.rejectsWithServerError && mayBeSizeError(parsed))
      if (isTransient && ++serverErrorCount < MAX_SERVER_ERROR_COUNT) continue
      if (isTransient || !mayBeSizeError(parsed)) {
        if (setsOutputLimit && !isTransient && mayBeParameterError(rejection)) await this.#testOutputLimit()
        throw new InconclusiveProbeError(`the probe failed with an error of kind ${parsed.kind}`)
      }
      this.rejectionCount++
      const mayBeRandom = parsed.kind === 'opaque' || (isServerError(rejection) && !parsed.limit)
      // The last attempt of a control has the request's own parameters.
      const testsOutputLimit = isControl && setsOutputLimit && this.#isOutputLimitUntested
      if (mayBeRandom && ++ambiguousCount < attemptCount - Number(testsOutputLimit)) continue
      if (testsOutputLimit) await this.#testOutputLimit()
      return parsed
    }
  }

  /**
   * Sends a control with the request's own parameters, after a rejection that size does not explain.
   *
   * @throws ProbeOutputLimitError If it is accepted.
   */
  async #testOutputLimit(): Promise<void> {
    if (!this.#isOutputLimitUntested) return
    this.#isOutputLimitUntested = false
    if (await this.send(buildControlProbe(this.options.history), { keepsOutputTokens: true })) return
    throw new ProbeOutputLimitError(`the provider rejects an output limit of ${PROBE_OUTPUT_TOKENS} tokens`)
  }

  async #sendOnce(probe: ProbeRequest, estimatedTokens: number): Promise<Rejection | undefined> {
    const { sendProbe, signal, limits, rejectsWithEmptyResponse } = this.options
    const controller = new AbortController()
    const outcome = await awaitWithTimeout(sendProbe(probe, controller.signal), PROBE_TIMEOUT_MS, signal)
    if (outcome === undefined) controller.abort()
    signal?.throwIfAborted()
    if (outcome === undefined)
      throw new InconclusiveProbeError(
        `the probe failed in transport, or exceeded PROBE_TIMEOUT_MS (${PROBE_TIMEOUT_MS})`,
      )
    this.lastInputTokens = outcome.inputTokens
    if (outcome.error) return getProbeError(outcome)
    return rejectsWithEmptyResponse ? detectEmptyResponse(outcome, estimatedTokens, limits.getWindow()) : undefined
  }
}
