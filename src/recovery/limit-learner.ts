import type { History } from '../core/history.ts'
import { MEASURES, sumLoads, type Load, type Measure } from '../core/load.ts'
import { isCalibrationSample, quantizeScale, updateScale } from '../limits/calibration.ts'
import type { LimitResolver } from '../limits/limit-resolver.ts'
import type { LimitScope } from '../limits/scope.ts'
import { INITIAL_LIFETIME_MS, isInferred, type LimitKind, type LimitObservation } from '../limits/stored-limit.ts'
import type { ParsedRejection } from '../rejections/parsed-rejection.ts'
import { REJECTION_BUDGET } from './diagnosis.ts'
import {
  createScaleObservation,
  createStatedLimit,
  createStatedWindow,
  hasUnmeasurableContent,
  MAX_ESTIMATE_ERROR,
} from './limit-estimates.ts'
import { getSystemMessages } from './probe-requests.ts'
import type { RecoveryState } from './recovery-state.ts'

/** What a limit applies to once a request within it has been accepted. A `transient` limit is a conversation's, briefly. */
export type LimitExtent = 'request' | 'transient' | 'conversation' | 'scope'

const QUOTA_MARGIN = 0.95
const NEAR_WINDOW_RATIO = 0.8
/** Correcting an estimate that proves too high costs the request's rejection and one probe. */
const CORRECTION_REJECTION_COUNT = 2

/** Applies limits to one request, and keeps them for its conversation or scope once a response has confirmed them. */
export class LimitLearner {
  readonly #limits: LimitResolver
  readonly #scope: LimitScope
  readonly #state: RecoveryState
  readonly #pendingLimits = new Map<LimitKind, { observation: LimitObservation; extent: LimitExtent }>()
  readonly #proposedKinds = new Set<LimitKind>()

  constructor(limits: LimitResolver, state: RecoveryState) {
    this.#limits = limits
    this.#scope = limits.options.scope
    this.#state = state
  }

  /** Applies `observation` to this request, and to `extent` if the request is then accepted. */
  applyLimit(observation: LimitObservation, extent: LimitExtent): void {
    this.#limits.setProvisionalLimit(observation)
    this.#pendingLimits.set(observation.fact, { observation, extent })
  }

  /**
   * Like `applyLimit` for the scope, but the conversations that wait for the diagnosis use the limit at once.
   * With `isExact`, probes without a margin established it, so it remains even if this request fails.
   */
  proposeLimit(observation: LimitObservation, { isExact }: { readonly isExact: boolean }): void {
    this.applyLimit(observation, 'scope')
    this.#scope.proposeLimit(observation)
    if (!isExact) this.#proposedKinds.add(observation.fact)
  }

  /** Call if the request fails after all. */
  withdrawLimits(): void {
    for (const kind of this.#proposedKinds) this.#scope.withdrawLimit(kind)
    this.#proposedKinds.clear()
  }

  /** @param rejectedLoad The load that the error's figures describe: that of `history`, or of a probe. */
  applyStatedLimit(
    measure: Measure,
    rejection: ParsedRejection & { readonly limit: number },
    rejectedLoad: Load,
    history: History,
  ): void {
    const { limit, used = 0 } = rejection
    if (rejection.appliesTo === 'minute')
      return this.#scope.setQuota(
        'tokens',
        Math.floor((QUOTA_MARGIN * rejectedLoad.tokens * limit) / Math.max(limit, used)),
      )

    const outputTokens = this.#limits.getExpectedOutputTokens()
    const maxUsed = (rejectedLoad[measure] + (measure === 'tokens' ? outputTokens : 0)) * MAX_ESTIMATE_ERROR
    // Figures that match the request confirm the limit. Otherwise a request within it must be accepted first.
    const isConfirmed = used * MAX_ESTIMATE_ERROR > rejectedLoad[measure] && used < maxUsed
    const apply = (observation: LimitObservation, extent: LimitExtent): void => {
      this.applyLimit(observation, isConfirmed ? 'request' : extent)
      if (isConfirmed) this.#keepLimit(observation, extent)
    }
    if (measure !== 'tokens') return apply(createStatedLimit(measure, rejection, rejectedLoad), 'scope')

    const { tokens } = sumLoads(history.messages, history.base)
    // The token count of a probe's filler shows nothing about real text.
    const figures = rejectedLoad.tokens === tokens ? rejection : { kind: measure, limit }
    const { window, scale } = createStatedWindow(figures, { tokens, outputTokens, scale: this.#limits.getScale() })
    apply(window, 'scope')
    if (scale)
      apply(scale, isCalibrationSample(tokens, limit) && !hasUnmeasurableContent(history) ? 'scope' : 'conversation')
  }

  /** Keeps the pending limits, and corrects those that `load` disproves. */
  confirmLimits(load: Load, rejectionCount: number): void {
    this.#scope.recordAcceptedLoad(load)
    for (const { observation, extent } of this.#pendingLimits.values()) {
      const measure = MEASURES.find((each) => each === observation.fact)
      if (measure === undefined) this.#keepLimit(observation, extent)
      else {
        this.#scope.rejectionCounts[measure] = rejectionCount
        this.#keepLimit(this.#adjustLimit(observation, measure, load, rejectionCount), extent)
      }
    }
    this.#pendingLimits.clear()
    this.#proposedKinds.clear()
    if (!this.#limits.options.policy.learnLimits) return

    // The smallest form of a request is sent even if it exceeds a limit. If it is accepted, the limit was too low.
    for (const measure of MEASURES) {
      const limit = this.#scope.getLimit(measure)
      if (limit === undefined || load[measure] <= limit.value) continue
      if (isInferred(limit) && load[measure] >= (limit.failed ?? 0)) this.#scope.dropLimit(limit)
      else {
        const failed = isInferred(limit) ? limit.failed : undefined
        this.#scope.storeLimit({
          fact: measure,
          value: load[measure],
          source: limit.source,
          passed: load[measure],
          failed,
        })
      }
    }
  }

  /** Corrects the token estimate with the usage of an accepted request, and detects silent truncation. */
  calibrate(history: History, reportedTokens: number): void {
    if (hasUnmeasurableContent(history)) return
    const { messages, base } = history
    const estimatedTokens = sumLoads(messages, base).tokens
    // Providers drop the reasoning of earlier turns, which would look like truncation.
    let reasoningTokens = 0
    for (const { parts } of messages)
      for (const part of parts) if (part.kind === 'reasoning') reasoningTokens += part.load.tokens
    const truncation = this.#state.truncationDetector.observe({
      estimatedTokens: estimatedTokens - reasoningTokens,
      reportedTokens,
      pinnedTokens: sumLoads(getSystemMessages(history), base).tokens,
    })

    const window = this.#limits.getWindow()
    const scale = this.#limits.getScale()
    if (truncation.kind === 'truncated') {
      // Server-side context editing also stalls the usage, so a probe must confirm the window before it applies.
      if (truncation.window < window && truncation.window > this.#scope.getUntruncatedTokens())
        this.#scope.proposeLimit({ fact: 'window', value: truncation.window, source: 'usage' }, 0)
      // The first truncated samples may have lowered the scale.
      if (scale < truncation.scale) this.#keepLimit(createScaleObservation(quantizeScale(truncation.scale)), 'scope')
      return
    }
    const nextScale = updateScale({ estimatedTokens, reportedTokens }, scale, window)
    // Usage near the window may be that of a truncated request.
    const mayBeTruncated = truncation.kind === 'suspected' || reportedTokens >= window * NEAR_WINDOW_RATIO
    if (nextScale > scale || (nextScale < scale && !mayBeTruncated))
      this.#keepLimit(createScaleObservation(nextScale), window < Infinity ? 'scope' : 'conversation')
  }

  /** Returns the pending `observation` as it is kept after a request of `load` was accepted. */
  #adjustLimit(observation: LimitObservation, measure: Measure, load: Load, rejectionCount: number): LimitObservation {
    const passed = this.#scope.getAcceptedLoad()[measure]
    const canAffordCorrection =
      this.#scope.isUnreliable || rejectionCount + CORRECTION_REJECTION_COUNT <= REJECTION_BUDGET
    // The accepted load costs no further rejection. Revalidation raises it later.
    if (observation.source === 'guessed' && !canAffordCorrection && passed > 0 && passed < observation.value)
      return { ...observation, value: passed, source: 'tested', passed }
    return load[measure] > observation.value
      ? { ...observation, value: load[measure], passed: load[measure] }
      : observation
  }

  #keepLimit(observation: LimitObservation, extent: LimitExtent): void {
    const { fact, value } = observation
    const { learnLimits } = this.#limits.options.policy
    if (extent === 'request' || value <= 0) return this.#scope.withdrawLimit(fact)
    if (fact === 'scale' || (extent !== 'scope' && learnLimits)) {
      const expiresAt = extent === 'transient' ? this.#scope.now() + INITIAL_LIFETIME_MS : Infinity
      this.#state.limits.set(fact, { observation, expiresAt })
    }
    if (extent !== 'scope' || !learnLimits) return
    // A stated limit below an accepted load may be that of one backend among several.
    const acceptedValue = fact === 'scale' ? 0 : this.#scope.getAcceptedLoad()[fact === 'window' ? 'tokens' : fact]
    const isContradicted = !isInferred(observation) && value * (fact === 'window' ? 2 : 1) < acceptedValue
    this.#scope.storeLimit(observation, isContradicted ? INITIAL_LIFETIME_MS : undefined)
  }
}
