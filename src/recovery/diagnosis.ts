import { findLastAnswerIndex, type HistoryMessage } from '../core/history.ts'
import { createLoad, sumLoads, type Load, type Measure } from '../core/load.ts'
import { findHeadLength } from '../core/planner/boundaries.ts'
import { sliceStart } from '../core/text.ts'
import type { LimitScope } from '../limits/scope.ts'
import { getRejectionStatus, type Rejection } from '../rejections/classify.ts'
import type { ParsedRejection } from '../rejections/parsed-rejection.ts'
import { isServerError } from './error-evidence.ts'
import { hasUnmeasurableContent } from './limit-estimates.ts'
import type { ProbeClient } from './probe-client.ts'
import { buildContentProbe, buildControlProbe, buildMessageCountProbe, collectMedia } from './probe-requests.ts'
import { isMediaReference } from './rejected-media.ts'
import { getRejectedMeasure } from './response-outcome.ts'
import { buildControlFor, sendSizeProbe, type ProbeFailure } from './size-probe.ts'

/** The rejections that finding one limit may cost a scope, probes included. */
export const REJECTION_BUDGET = 6
/** Bounds within this ratio are not worth another rejection. */
export const PRECISE_BOUNDS_RATIO = 1.15

/** The consecutive rejections that count as evidence on a scope that has rejected requests at random. */
const UNRELIABLE_ATTEMPT_COUNT = 4
/** A rejected control ends the diagnosis, and with it the turn, so one random rejection must not suffice. */
const CONTROL_ATTEMPT_COUNT = 3
/** From this many rejections on, a message limit within a factor of two is precise enough. */
const COARSE_SEARCH_REJECTION_COUNT = 4
/** A `max_tokens` that practically every model accepts. */
const UNIVERSAL_OUTPUT_TOKENS = 4096
const MAX_SEARCH_PROBE_COUNT = 10
const MIN_USEFUL_MESSAGE_COUNT = 16
/** Probes cannot separate size from content in a request that is barely larger than the control. */
const MIN_TESTABLE_BYTES = 1024
/** A gateway that counts four characters as a token counts newline filler at this rate. */
const MIN_FILLER_BYTES_PER_TOKEN = 8
/** The first part of a split history is the larger, so that if it is accepted, the second cannot fail for its size. */
const FIRST_PART_RATIO = 0.6
const SAFE_TOKEN_RATIO = 0.8

export interface ExceededLimit {
  readonly cause: 'size'
  readonly measure: Measure
  /** The smallest value of `measure` that is known to be rejected. */
  readonly failed: number
  /** The provider's error, and the load that its figures describe: the request's or a probe's. */
  readonly rejection: ParsedRejection
  readonly rejectedLoad: Load
}

/**
 * `parameters`: even a minimal request is rejected. `content`: a text or an attachment is rejected at any size.
 * `media-url`: an earlier message's URL has expired. `unknown`: every probe is accepted.
 */
export type DiagnosisResult = ExceededLimit | { readonly cause: 'parameters' | 'content' | 'media-url' | 'unknown' }

/** Describes a limit that the request itself, of `load`, has exceeded. */
export const createExceededLimit = (measure: Measure, rejection: ParsedRejection, load: Load): ExceededLimit => ({
  cause: 'size',
  measure,
  failed: load[measure],
  rejection,
  rejectedLoad: load,
})

const joinText = (messages: readonly HistoryMessage[]): string =>
  messages.flatMap(({ parts }) => parts.map(({ text }) => text)).join('\n')

/**
 * Determines with probes why a request was rejected. Only synthetic probes can establish a limit. Probes with the
 * client's content can only rule size out, which they do at a lower cost: a rejected probe is not billed.
 */
export class Diagnosis {
  readonly #client: ProbeClient
  readonly #scope: LimitScope
  readonly #load: Load
  readonly #priorRejectionCount: number
  #isControlAccepted = false

  /** @param priorRejectionCount The part of `REJECTION_BUDGET` that is already spent. */
  constructor(client: ProbeClient, priorRejectionCount: number) {
    const { history, limits } = client.options
    this.#client = client
    this.#scope = limits.options.scope
    this.#load = sumLoads(history.messages, history.base)
    this.#priorRejectionCount = priorRejectionCount
  }

  /** @param estimatedMeasure The measure of an estimated limit that the request is the first to test. */
  async findCause(
    rejection: Rejection,
    parsed: ParsedRejection,
    estimatedMeasure: Measure | undefined,
  ): Promise<DiagnosisResult> {
    const namedMeasure = getRejectedMeasure(parsed)
    // Filler cannot reproduce one long string or a document, and `excessTokens` needs no reproduction.
    const needsOnlyControl =
      parsed.appliesTo === 'item' ||
      parsed.excessTokens ||
      (namedMeasure === 'tokens' && hasUnmeasurableContent(this.#client.options.history))
    if (namedMeasure && needsOnlyControl) {
      // A negative `max_tokens` may be the client's own.
      const isAccepted = await this.#testControl({ keepsOutputTokens: parsed.excessTokens !== undefined })
      return isAccepted ? createExceededLimit(namedMeasure, parsed, this.#load) : { cause: 'parameters' }
    }
    if (namedMeasure) return this.#testMeasure(namedMeasure, { isRepeated: isServerError(rejection) })
    if (rejection.isConnectionClosed) return this.#testMeasure('bytes', { isRepeated: true })
    const likelyMeasure = getRejectionStatus(rejection) === 413 ? 'bytes' : estimatedMeasure
    const result =
      likelyMeasure && (await this.#testMeasure(likelyMeasure, { isRepeated: likelyMeasure !== estimatedMeasure }))
    return result && result.cause !== 'unknown' ? result : this.#testAllCauses()
  }

  /** Tests one measure. `isRepeated` requires a second rejection, for a measure that no error or earlier limit names. */
  async #testMeasure(measure: Measure, { isRepeated }: { readonly isRepeated: boolean }): Promise<DiagnosisResult> {
    if (measure === 'messages') return (await this.#testMessageCount(isRepeated)) ?? { cause: 'unknown' }
    const failure = await this.#sendSizeProbe({ [measure]: this.#load[measure] }, isRepeated ? 2 : 1)
    return failure ? this.#confirm(failure, this.#load) : { cause: 'unknown' }
  }

  /** Tests every possible cause of an opaque rejection, cheapest first. */
  async #testAllCauses(): Promise<DiagnosisResult> {
    const { history, limits } = this.#client.options
    const { outputTokens = 0 } = limits.options
    const isOutputUntested = outputTokens > Math.max(UNIVERSAL_OUTPUT_TOKENS, this.#scope.acceptedOutputTokens)
    if (isOutputUntested && !(await this.#testControl({ keepsOutputTokens: true }))) return { cause: 'parameters' }

    const messageCountResult = await this.#testMessageCount(true)
    if (messageCountResult) return messageCountResult

    let acceptedLoad = this.#scope.getAcceptedLoad()
    for (const { probe, cause } of this.#generateContentProbes()) {
      const load = sumLoads(probe, history.base)
      const isKnownSize =
        load.tokens <= SAFE_TOKEN_RATIO * acceptedLoad.tokens &&
        load.bytes <= acceptedLoad.bytes &&
        load.images <= acceptedLoad.images
      if (await this.#client.send(probe, { attemptCount: this.#getAttemptCount(isKnownSize ? 2 : 1) })) {
        const result = isKnownSize ? undefined : await this.#testSize(load)
        if (result) return result.cause === 'content' ? { cause } : result
        if (isKnownSize || (await this.#client.send(probe))) return { cause }
        this.#scope.markUnreliable()
      }
      const previousLoad = acceptedLoad
      acceptedLoad = createLoad((measure) => Math.max(previousLoad[measure], load[measure]))
    }
    return (await this.#testSize(this.#load)) ?? { cause: 'unknown' }
  }

  /** Resolves to whether the provider accepts a minimal request with the same system prompt, tools and parameters. */
  async #testControl({ keepsOutputTokens = false } = {}): Promise<boolean> {
    // An earlier accepted probe had a small `max_tokens`, so it is no control for the request's own.
    if (this.#isControlAccepted && !keepsOutputTokens) return true
    const attemptCount = CONTROL_ATTEMPT_COUNT + this.#getAttemptCount(1) - 1
    const control = buildControlProbe(this.#client.options.history)
    const isAccepted = !(await this.#client.send(control, { attemptCount, keepsOutputTokens, isControl: true }))
    // The output limit of the other probes may itself be rejected, which only a control with that limit shows.
    if (!keepsOutputTokens) this.#isControlAccepted = isAccepted
    return isAccepted
  }

  #getAttemptCount(reliableCount: number): number {
    return this.#scope.isUnreliable ? UNRELIABLE_ATTEMPT_COUNT : reliableCount
  }

  #sendSizeProbe(size: Partial<Load>, attemptCount: number): Promise<ProbeFailure | undefined> {
    return sendSizeProbe(this.#client, size, this.#getAttemptCount(attemptCount))
  }

  /** Completes the experiment for a rejected probe that was built to the size of `load`. */
  async #confirm({ measure, rejection, probeLoad }: ProbeFailure, load: Load): Promise<DiagnosisResult> {
    const { history, limits } = this.#client.options
    if (!(await this.#testControl())) return { cause: 'parameters' }
    if (
      measure === 'images' &&
      (await this.#client.send(buildControlFor(history, measure), { attemptCount: this.#getAttemptCount(1) }))
    )
      return { cause: 'content' }
    // Filler has a margin, so it can exceed a stated limit that the request itself is within.
    const providerValue = this.#load[measure] * (measure === 'tokens' ? limits.getScale() : 1)
    if (providerValue <= (rejection.limit ?? -1)) return { cause: 'unknown' }
    return { cause: 'size', measure, failed: load[measure], rejection, rejectedLoad: probeLoad }
  }

  /** Yields the newest content, the older media URLs, and, if no accepted request covered it, the older text in two parts. */
  *#generateContentProbes(): Generator<{ probe: HistoryMessage[]; cause: 'content' | 'media-url' }> {
    const { history } = this.#client.options
    const { messages, base } = history
    const headLength = findHeadLength(messages)
    const newStartIndex = Math.max(headLength, findLastAnswerIndex(messages))
    const newMessages = messages.slice(newStartIndex)
    const oldMessages = messages.slice(headLength, newStartIndex)
    const references = collectMedia(oldMessages).filter(isMediaReference)
    yield { probe: buildContentProbe(history, joinText(newMessages), collectMedia(newMessages)), cause: 'content' }
    if (references.length > 0) yield { probe: buildContentProbe(history, '', references), cause: 'media-url' }

    const oldTokens = sumLoads(oldMessages).tokens
    // Every probe repeats the system prompt and tools, so splitting saves nothing where they are a large part.
    const controlTokens = sumLoads(buildControlProbe(history), base).tokens
    if (oldTokens <= this.#scope.getAcceptedLoad().tokens || oldTokens < 8 * controlTokens) return
    const oldText = joinText(oldMessages)
    const firstPart = sliceStart(oldText, Math.ceil(oldText.length * FIRST_PART_RATIO))
    for (const text of [firstPart, oldText.slice(firstPart.length)])
      yield { probe: buildContentProbe(history, text), cause: 'content' }
  }

  /** Tests the images, bytes and tokens of `load`. Resolves to undefined if all are accepted. */
  async #testSize(load: Load): Promise<DiagnosisResult | undefined> {
    const { history } = this.#client.options
    const { tokens, bytes, images } = load
    const acceptedLoad = this.#scope.getAcceptedLoad()
    const confirm = async (failure: ProbeFailure | undefined): Promise<DiagnosisResult | undefined> => {
      const result = failure && (await this.#confirm(failure, load))
      return result?.cause === 'unknown' ? undefined : result
    }
    const imageResult =
      images > Math.max(1, acceptedLoad.images) && (await confirm(await this.#sendSizeProbe({ images }, 2)))
    if (imageResult) return imageResult
    if (bytes - sumLoads(buildControlProbe(history), history.base).bytes < MIN_TESTABLE_BYTES) return undefined

    // One probe tests both measures, so ruling both out is billed once. The probe that tells them apart is the repetition.
    const failure = await this.#sendSizeProbe({ tokens, bytes }, 1)
    // The token filler has more bytes than the request, so an error about bytes must be reproduced at the exact size.
    if (failure?.rejection.kind === 'bytes') return confirm(await this.#sendSizeProbe({ bytes }, 1))
    if (failure?.rejection.kind !== 'opaque') return confirm(failure)
    // Byte filler has tokens too. If they could exceed the window, tokens are tested: a token limit also bounds the
    // bytes of text, whereas a false byte limit would mask every screenshot.
    const mayOverflow = bytes / MIN_FILLER_BYTES_PER_TOKEN > acceptedLoad.tokens
    const [firstSize, otherMeasure] = mayOverflow ? [{ tokens }, 'bytes' as const] : [{ bytes }, 'tokens' as const]
    const firstFailure = await this.#sendSizeProbe(firstSize, 1)
    if (firstFailure) return confirm(firstFailure)
    const repeatedFailure = await this.#sendSizeProbe({ tokens, bytes }, 1)
    if (!repeatedFailure) this.#scope.markUnreliable()
    return confirm(repeatedFailure && { ...repeatedFailure, measure: otherMeasure })
  }

  /** Resolves to undefined if as many messages as the request has are accepted. */
  async #testMessageCount(isRepeated: boolean): Promise<DiagnosisResult | undefined> {
    const { messages } = this.#load
    const failure = await this.#sendSizeProbe({ messages }, 1)
    if (failure === undefined) {
      this.#isControlAccepted = true
      return undefined
    }
    // A limit may have fallen, so the accepted count is verified. That probe also serves as the control.
    const acceptedCount = this.#scope.getAcceptedLoad().messages
    if (acceptedCount >= messages) this.#scope.resetAcceptedLoad('messages')
    let failed = messages
    if (acceptedCount > MIN_USEFUL_MESSAGE_COUNT && acceptedCount < messages) {
      const controlFailure = await this.#sendSizeProbe({ messages: acceptedCount - 1 }, 1)
      this.#isControlAccepted ||= controlFailure === undefined
      if (controlFailure) this.#scope.resetAcceptedLoad('messages')
      failed = controlFailure?.probeLoad.messages ?? failed
    }
    const result = await this.#confirm(failure, this.#load)
    if (result.cause !== 'size' || result.measure !== 'messages' || result.rejection.limit) return result

    failed = await this.#searchMessageLimit(failed)
    if (failed < messages || !isRepeated || (await this.#sendSizeProbe({ messages }, 1))) return { ...result, failed }
    this.#scope.markUnreliable()
    return undefined
  }

  /** Narrows the gap between the accepted message count and `failedCount`. Returns the lowest rejected count. */
  async #searchMessageLimit(failedCount: number): Promise<number> {
    const { history } = this.#client.options
    let high = failedCount
    for (let index = 0; index < MAX_SEARCH_PROBE_COUNT; index++) {
      const low = this.#scope.getAcceptedLoad().messages
      // Repetitions on an unreliable scope exceed any budget, so its search continues to full precision.
      const spentCount = this.#scope.isUnreliable ? 0 : this.#priorRejectionCount + this.#client.rejectionCount
      const isCoarse = spentCount >= COARSE_SEARCH_REJECTION_COUNT
      if (high <= low * PRECISE_BOUNDS_RATIO || (isCoarse && high <= 2 * low + 1) || spentCount >= REJECTION_BUDGET)
        break
      // Limits range from tens to thousands, so the midpoint is geometric. Doubling from below costs one rejection.
      const midpoint = Math.sqrt(Math.max(low, Math.min(MIN_USEFUL_MESSAGE_COUNT, high / 2)) * high)
      const nextCount = isCoarse ? Math.min(midpoint, Math.max(MIN_USEFUL_MESSAGE_COUNT, 2 * low - 1)) : midpoint
      const probe = buildMessageCountProbe(history, nextCount)
      const count = sumLoads(probe, history.base).messages
      if (count >= high) break
      if (await this.#client.send(probe, { attemptCount: this.#getAttemptCount(1) })) high = count
    }
    return high
  }
}
