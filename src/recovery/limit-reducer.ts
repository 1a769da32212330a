import type { History } from '../core/history.ts'
import { findExceededMeasures, MEASURES, type Load, type Measure } from '../core/load.ts'
import { quantizeScale } from '../limits/calibration.ts'
import type { LimitResolver } from '../limits/limit-resolver.ts'
import type { LimitScope } from '../limits/scope.ts'
import type { Rejection } from '../rejections/classify.ts'
import { REJECTION_BUDGET, type ExceededLimit } from './diagnosis.ts'
import { isServerError } from './error-evidence.ts'
import {
  createScaleObservation,
  estimateLimitFromBounds,
  hasUnmeasurableContent,
  MAX_ESTIMATE_ERROR,
} from './limit-estimates.ts'
import type { LimitExtent, LimitLearner } from './limit-learner.ts'

/** A lower limit on one string is on a parameter, not on a message. */
const MIN_STRING_LIMIT = 2000

/** `refit` if a lowered limit now makes the request smaller. */
type Reduction = 'refit' | 'fail'

export interface RejectedHistory {
  readonly rejection: Rejection
  readonly history: History
  readonly load: Load
}

/** What the recovery of one request has cost so far. */
export interface RecoveryCounts {
  /** Those of the request and its probes, plus those that an earlier request spent on the same limit. */
  rejections: number
  refits: number
}

/** Selects the lower limit to which a request is fitted after a rejection for its size. */
export class LimitReducer {
  /** The measure and extent of the last limit that `lowerLimit` applied. */
  loweredMeasure: Measure | undefined
  loweredExtent: LimitExtent = 'scope'
  readonly #limits: LimitResolver
  readonly #scope: LimitScope
  readonly #learner: LimitLearner
  readonly #counts: Readonly<RecoveryCounts>

  constructor(limits: LimitResolver, learner: LimitLearner, counts: Readonly<RecoveryCounts>) {
    this.#limits = limits
    this.#scope = limits.options.scope
    this.#learner = learner
    this.#counts = counts
  }

  /** Handles a response whose `inputTokens` show that the known window is full, so that only the estimate was wrong. */
  correctScale(request: RejectedHistory, measure: Measure, inputTokens: number): Reduction {
    const scale = Math.max(this.#limits.getScale(), quantizeScale(inputTokens / request.load.tokens))
    this.#learner.applyLimit(createScaleObservation(scale), 'conversation')
    return this.isOverLimit(request.load, measure) ? 'refit' : this.lowerLimit(request, measure, 'request')
  }

  /** Applies the limit that the error states, or else an estimate. */
  applyExceededLimit(request: RejectedHistory, exceeded: ExceededLimit, { isProbed = false } = {}): Reduction {
    const { history, load } = request
    const { measure, rejection, rejectedLoad, failed } = exceeded
    const { limit } = rejection
    const { outputTokens = 0 } = this.#limits.options
    if (rejection.appliesTo === 'item') return this.#limitStringLength(request, limit)
    // A "window" that equals the request's `max_tokens` is that parameter, misread.
    if (limit && !(measure === 'tokens' && limit === outputTokens)) {
      this.#learner.applyStatedLimit(measure, { ...rejection, limit }, rejectedLoad, history)
      if (this.isOverLimit(load, measure)) return 'refit'
      // No compaction helps if the output alone fills the window, or if the limit is on something other than the history.
      if (measure === 'tokens' && outputTokens > limit) return 'fail'
      if (load[measure] * MAX_ESTIMATE_ERROR < limit && !hasUnmeasurableContent(history)) return 'fail'
    }
    const isContentSpecific = measure === 'tokens' && hasUnmeasurableContent(history)
    // A server whose cache is full of other requests fails like this too, so a 5xx says nothing about the route.
    const isTransient = limit === undefined && isServerError(request.rejection)
    const extent = isTransient ? 'transient' : isContentSpecific ? 'conversation' : 'scope'
    const isProbeFigure = MEASURES.some((each) => rejectedLoad[each] !== load[each])
    if (rejection.excessTokens === undefined || isProbeFigure)
      return this.lowerLimit(request, measure, extent, { failed, isProbed })
    const value = Math.floor(Math.max(failed / 4, failed - rejection.excessTokens / this.#limits.getScale()))
    this.#learner.applyLimit({ fact: measure, value, source: 'tested', failed }, extent)
    return 'refit'
  }

  /** Applies a limit below `failed`. `isProbed` says that an experiment has confirmed the rejection. */
  lowerLimit(
    { load }: RejectedHistory,
    measure: Measure,
    extent: LimitExtent,
    { failed = load[measure], isProbed = false } = {},
  ): Reduction {
    const scope = this.#scope
    if (isProbed && scope.getAcceptedLoad()[measure] >= failed) scope.resetAcceptedLoad(measure)
    const passed = scope.getAcceptedLoad()[measure]
    // On an unreliable scope, repetitions exceed the budget, so only the refits count.
    const remainingRejectionCount = scope.isUnreliable
      ? REJECTION_BUDGET / 2 - this.#counts.refits
      : REJECTION_BUDGET - this.#counts.rejections
    const observation = estimateLimitFromBounds(measure, { passed, failed, remainingRejectionCount })
    if (observation.value >= load[measure]) return 'fail'
    // Without an experiment, a limit below an accepted load must not affect other conversations.
    this.loweredExtent = extent === 'scope' && passed >= failed ? 'conversation' : extent
    this.loweredMeasure = measure
    if (this.loweredExtent === 'scope' && this.#limits.options.policy.learnLimits)
      this.#learner.proposeLimit(observation, { isExact: isProbed && measure !== 'tokens' })
    else this.#learner.applyLimit(observation, this.loweredExtent)
    return this.isOverLimit(load, measure) ? 'refit' : 'fail'
  }

  /** Handles a limit on the length of one string, by limiting the bytes of the whole history. */
  #limitStringLength({ history, load }: RejectedHistory, limit: number | undefined): Reduction {
    const parts = history.messages.flatMap((message) => message.parts)
    const longestBytes = parts.reduce((maxBytes, part) => Math.max(maxBytes, part.load.bytes), 0)
    if ((limit ?? longestBytes / 2) < MIN_STRING_LIMIT || longestBytes <= (limit ?? 0)) return 'fail'
    if (limit) this.#scope.setQuota('bytes', limit + history.base.bytes)
    else
      this.#learner.applyLimit(
        { fact: 'bytes', value: Math.floor(load.bytes - longestBytes / 2), source: 'guessed' },
        'conversation',
      )
    return this.isOverLimit(load, 'bytes') ? 'refit' : 'fail'
  }

  /** Returns the measure whose estimated limit `load` is the first to test. */
  findEstimatedMeasure(load: Load): Measure | undefined {
    const acceptedLoad = this.#scope.getAcceptedLoad()
    return MEASURES.find(
      (measure) =>
        load[measure] > acceptedLoad[measure] &&
        (measure === this.loweredMeasure || this.#limits.getObservation(measure)?.source === 'guessed'),
    )
  }

  isOverLimit(load: Load, measure?: Measure): boolean {
    const exceededMeasures = findExceededMeasures(load, this.#limits.getBudget().limit)
    return measure ? exceededMeasures.includes(measure) : exceededMeasures.length > 0
  }
}
