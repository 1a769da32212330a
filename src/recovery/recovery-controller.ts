import type { History } from '../core/history.ts'
import { findExceededMeasures, sumLoads, type Measure } from '../core/load.ts'
import type { LimitResolver } from '../limits/limit-resolver.ts'
import type { LimitScope } from '../limits/scope.ts'
import { isInferred, LIMIT_KINDS, type StoredLimit } from '../limits/stored-limit.ts'
import type { Rejection } from '../rejections/classify.ts'
import type { ParsedRejection } from '../rejections/parsed-rejection.ts'
import { createExceededLimit, Diagnosis, type DiagnosisResult } from './diagnosis.ts'
import { classifyFailure, classifyInContext, isServerError, statesHistoryLimit } from './error-evidence.ts'
import { LimitLearner } from './limit-learner.ts'
import { LimitReducer, type RecoveryCounts, type RejectedHistory } from './limit-reducer.ts'
import { NonSizeFailures, type NonSizeCause } from './non-size-failures.ts'
import { InconclusiveProbeError, ProbeClient, type ProbeContext } from './probe-client.ts'
import { PROBE_OUTPUT_TOKENS } from './probe-requests.ts'
import type { RecoveryState } from './recovery-state.ts'
import { isMediaError, selectRejectedMedia } from './rejected-media.ts'
import { detectEmptyResponse, getRejectedMeasure, mayBeSizeError, type ResponseOutcome } from './response-outcome.ts'
import { revalidateLimit } from './revalidation.ts'

/** `refit`: fit the request to the new budget and send it. `resend`: send it unchanged. `fail`: return the error. */
export type RecoveryAction = 'refit' | 'resend' | 'fail'

const MAX_REFIT_COUNT = 6
/** For errors that name no measure. A second diagnosis finds a second limit. */
const MAX_DIAGNOSIS_COUNT = 2
const UNRELIABLE_RESEND_COUNT = 4
/** Rejections arrive quickly, so after this delay a resent request no longer keeps the others waiting. */
const RESEND_LOCK_MS = 5000
const INVALID_MEDIA_URL: ParsedRejection = { kind: 'other', appliesTo: 'media-url' }

export interface RejectionContext extends ProbeContext {
  /** False if the client already has the rejection, so that only its next request can be recovered. Default: true. */
  readonly canResend?: boolean | undefined
}

interface RejectedRequest extends RejectedHistory {
  readonly parsed: ParsedRejection
  readonly context: RejectionContext
}

/** Decides how one request continues after each rejection, and learns from its responses. */
export class RecoveryController {
  /** Whether size is, or may be, the cause of the last rejection. */
  isSizeFailure = false
  /** Whether the size or the content of the history is, or may be, the cause of the last rejection. */
  isInputFailure = false

  readonly #limits: LimitResolver
  readonly #scope: LimitScope
  readonly #state: RecoveryState
  readonly #learner: LimitLearner
  readonly #reducer: LimitReducer
  readonly #nonSizeFailures: NonSizeFailures
  readonly #counts: RecoveryCounts = { rejections: 0, refits: 0 }
  /** The times that the current form of the request has been resent. */
  #resendCount = 0
  #diagnosisCount = 0
  #isResendingOpaqueRejection = false
  #hasInvalidMediaUrl = false
  #areProbesAccepted = false

  constructor(limits: LimitResolver, state: RecoveryState) {
    this.#limits = limits
    this.#scope = limits.options.scope
    this.#state = state
    this.#learner = new LimitLearner(limits, state)
    this.#reducer = new LimitReducer(limits, this.#learner, this.#counts)
    this.#nonSizeFailures = new NonSizeFailures(limits, state)
  }

  /** Call before fitting `history`. Waits for a running diagnosis, and revalidates expired limits that would edit it. */
  async prepare(history: History, context: ProbeContext): Promise<void> {
    const scope = this.#scope
    if (!this.#limits.options.policy.learnLimits) return
    const activeLimits = LIMIT_KINDS.flatMap((kind) => scope.getLimit(kind) ?? []).filter(isInferred)
    if (!scope.diagnosisLock.isHeld && scope.getExpiredLimits().length + activeLimits.length === 0) return

    const load = sumLoads(history.messages, history.base)
    const causesEdit = (limit: StoredLimit): boolean => this.#limits.wouldCauseEdit(limit, load)
    for (const limit of activeLimits.filter(causesEdit)) scope.recordEdit(limit)
    const exceedsAcceptedLoad = findExceededMeasures(load, scope.getAcceptedLoad()).length > 0
    if ((scope.diagnosisLock.isHeld && exceedsAcceptedLoad) || scope.getExpiredLimits().some(causesEdit)) {
      await this.#runExclusively(context, async () => {
        const client = new ProbeClient({ ...context, limits: this.#limits, history, rejectsWithEmptyResponse: true })
        for (const limit of scope.getExpiredLimits().filter(causesEdit))
          await client.runExperiment(() => revalidateLimit(client, limit))
      })
      this.releaseLock()
    }
  }

  /** Returns the error of `outcome`, or the rejection that an empty response stands for. */
  findRejection(outcome: ResponseOutcome, { messages, base }: History): Rejection | undefined {
    const { outputTokens = Infinity } = this.#limits.options
    // A request for almost no output, such as a cache prewarm, is expected to get none.
    if (outcome.error || outputTokens <= PROBE_OUTPUT_TOKENS || outcome.outputChunkCount > 1) return outcome.error
    return detectEmptyResponse(outcome, sumLoads(messages, base).tokens, this.#limits.getWindow())
  }

  /** @param usage `inputTokens` must be omitted if it includes input that `history` does not show. */
  onAccepted(history: History, { inputTokens }: Pick<ResponseOutcome, 'inputTokens'> = {}): void {
    const scope = this.#scope
    if (this.#isResendingOpaqueRejection) scope.markUnreliable()
    scope.acceptedOutputTokens = Math.max(scope.acceptedOutputTokens, this.#limits.options.outputTokens ?? 0)
    this.#nonSizeFailures.clear(history)
    this.#learner.confirmLimits(sumLoads(history.messages, history.base), this.#counts.rejections)
    if (inputTokens) this.#learner.calibrate(history, inputTokens)
    this.releaseLock()
  }

  /** Call if the client gets the error although `onRejected` returned `refit`. */
  onAbandoned(): void {
    this.#learner.withdrawLimits()
    this.releaseLock()
  }

  /** Lets other requests of the scope proceed. Call as soon as a resent request is known not to be rejected. */
  releaseLock(): void {
    this.#scope.diagnosisLock.release(this)
  }

  /** Decides how to continue after a rejection of `history`. Rejects only if `context.signal` aborts. */
  async onRejected(rejection: Rejection, history: History, context: RejectionContext): Promise<RecoveryAction> {
    const load = sumLoads(history.messages, history.base)
    const request = { rejection, parsed: this.#classify(rejection, history), history, load, context }
    this.isSizeFailure = mayBeSizeError(request.parsed)
    this.isInputFailure = this.isSizeFailure || isMediaError(request.parsed)
    this.#isResendingOpaqueRejection = false
    const action = this.isInputFailure ? await this.#selectAction(request) : 'fail'
    if (action === 'fail') this.onAbandoned()
    else if (action === 'refit') {
      this.#counts.refits++
      this.#resendCount = 0
      this.releaseLock()
    } else {
      this.#resendCount++
      this.#isResendingOpaqueRejection = request.parsed.kind === 'opaque'
      await this.#scope.diagnosisLock.acquire(this, context.signal)
      this.#scope.diagnosisLock.releaseAfter(this, RESEND_LOCK_MS)
    }
    return action
  }

  /** Stores the limit that a rejection states, if its figures match `history`. Sends no probe. */
  learnStatedLimit(rejection: Rejection, history: History): void {
    const load = sumLoads(history.messages, history.base)
    const { limit, ...parsed } = this.#classify(rejection, history)
    const measure = getRejectedMeasure(parsed)
    if (measure && limit && !parsed.appliesTo)
      this.#learner.applyStatedLimit(measure, { ...parsed, limit }, load, history)
  }

  #classify(rejection: Rejection, history: History): ParsedRejection {
    // A 5xx for a request that got another error just before is a transient fault, not the cause.
    if (this.#isResendingOpaqueRejection && isServerError(rejection) && !classifyFailure(rejection).limit)
      return { kind: 'other' }
    return classifyInContext(rejection, history, this.#scope.getAcceptedLoad())
  }

  async #selectAction(request: RejectedRequest): Promise<RecoveryAction> {
    const { rejection, parsed, load } = request
    const { policy } = this.#limits.options
    this.#counts.rejections++
    if (this.#counts.refits >= (policy.learnLimits ? MAX_REFIT_COUNT : policy.maxOverflowRetries)) return 'fail'
    if (isMediaError(parsed)) {
      // A download can fail transiently.
      return parsed.appliesTo === 'media-url' && this.#canResendOnce(request)
        ? 'resend'
        : this.#maskMedia(request, parsed)
    }
    const measure = getRejectedMeasure(parsed)
    if (measure === undefined) return policy.learnLimits ? this.#handleWithProbes(request) : 'fail'

    if (rejection.inputTokens) return this.#reducer.correctScale(request, measure, rejection.inputTokens)
    if (statesHistoryLimit(parsed, measure, load, this.#limits.getExpectedOutputTokens()) || !policy.learnLimits)
      return this.#reducer.applyExceededLimit(request, createExceededLimit(measure, parsed, load))
    return this.#handleWithProbes(request)
  }

  async #handleWithProbes(request: RejectedRequest): Promise<RecoveryAction> {
    const { parsed, load, context } = request
    await this.#scope.diagnosisLock.acquire(this, context.signal)
    // Another conversation may have learned the limit while this request was in flight or waiting.
    if (this.#reducer.isOverLimit(load) && this.#resendCount === 0) return 'refit'
    const knownCause = this.#nonSizeFailures.findCause(request.rejection, request.history)
    if (knownCause) return this.#failForNonSizeCause(request, knownCause)

    const maskAction = this.#hasInvalidMediaUrl && this.#maskMedia(request, INVALID_MEDIA_URL)
    if (maskAction === 'refit') return maskAction

    const namedMeasure = getRejectedMeasure(parsed)
    const estimatedMeasure = this.#reducer.findEstimatedMeasure(load)
    const mayBeRandom = namedMeasure === undefined || isServerError(request.rejection)
    const maxResendCount = this.#scope.isUnreliable ? UNRELIABLE_RESEND_COUNT : Number(estimatedMeasure === undefined)
    if (mayBeRandom && this.#resendCount < maxResendCount && context.canResend !== false) return 'resend'
    if (mayBeRandom && this.#areProbesAccepted) return this.#failForNonSizeCause(request, 'content')
    const measure = namedMeasure ?? estimatedMeasure
    if (measure && measure === this.#reducer.loweredMeasure && !parsed.appliesTo)
      return this.#reducer.lowerLimit(request, measure, this.#reducer.loweredExtent)
    if (this.#diagnosisCount++ >= MAX_DIAGNOSIS_COUNT && mayBeRandom) return 'fail'
    if (measure && this.#scope.getLimit(measure)) this.#counts.rejections += this.#scope.rejectionCounts[measure] ?? 0

    const result = await this.#runExclusively(context, () => this.#diagnose(request, estimatedMeasure))
    if (result?.cause === 'size') return this.#reducer.applyExceededLimit(request, result, { isProbed: true })
    if (!mayBeRandom && (result === undefined || result.cause === 'unknown')) {
      // The provider names the measure, but filler does not reproduce the error: it counts this content differently.
      return this.#reducer.lowerLimit(request, namedMeasure, 'conversation')
    }
    if (result === undefined) return 'fail'
    if (result.cause === 'media-url') {
      this.#hasInvalidMediaUrl = true
      return this.#maskMedia(request, INVALID_MEDIA_URL)
    }
    if (result.cause === 'unknown' && context.canResend !== false) {
      // Every probe was accepted, so the rejections may have been random.
      this.#areProbesAccepted = true
      this.#resendCount = 0
      return 'resend'
    }
    return this.#failForNonSizeCause(request, result.cause === 'parameters' ? 'parameters' : 'content')
  }

  #failForNonSizeCause({ rejection, history }: RejectedRequest, cause: NonSizeCause): RecoveryAction {
    if (!this.#nonSizeFailures.findCause(rejection, history)) this.#nonSizeFailures.record(cause, rejection, history)
    this.isSizeFailure = false
    this.isInputFailure = cause === 'content' && !rejection.isConnectionClosed && !isServerError(rejection)
    return 'fail'
  }

  #canResendOnce({ context }: RejectedRequest): boolean {
    return this.#counts.refits + this.#resendCount === 0 && context.canResend !== false
  }

  #maskMedia({ history }: RejectedRequest, error: ParsedRejection): RecoveryAction {
    const parts = selectRejectedMedia(history, error, this.#state.rejectedMedia, this.#counts.refits)
    if (parts.length === 0) return 'fail'
    this.#state.rejectedMedia = [...this.#state.rejectedMedia, ...parts]
    return 'refit'
  }

  async #diagnose(request: RejectedRequest, estimatedMeasure: Measure | undefined): Promise<DiagnosisResult> {
    const { rejection, parsed, history, context } = request
    const rejectsWithEmptyResponse = rejection.inputTokens !== undefined
    const client = new ProbeClient({
      ...context,
      limits: this.#limits,
      history,
      rejectsWithEmptyResponse,
      rejectsWithServerError: isServerError(rejection),
    })
    try {
      return await client.runExperiment(() =>
        new Diagnosis(client, this.#counts.rejections).findCause(rejection, parsed, estimatedMeasure),
      )
    } finally {
      this.#counts.rejections += client.rejectionCount
    }
  }

  /** Runs an experiment under the scope's lock, which the caller releases. Resolves to undefined if it is inconclusive. */
  async #runExclusively<Result>(
    { signal }: ProbeContext,
    experiment: () => Promise<Result>,
  ): Promise<Result | undefined> {
    await this.#scope.diagnosisLock.acquire(this, signal)
    try {
      return await experiment()
    } catch (error) {
      if (error instanceof InconclusiveProbeError) return undefined
      this.releaseLock()
      throw error
    }
  }
}
