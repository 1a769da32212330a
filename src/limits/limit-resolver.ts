import { computeBudget, resolveWindow, type BudgetInputs } from '../config/budget.ts'
import { DEFAULTS, type RoutePolicy } from '../config/policy.ts'
import { SETTING_BY_MEASURE } from '../core/errors.ts'
import { createLoad, type Budget, type Load, type Measure } from '../core/load.ts'
import { formatQuantity } from '../core/text.ts'
import type { LimitScope } from './scope.ts'
import { describeEvidence, isInferred, type LimitKind, type LimitObservation } from './stored-limit.ts'

export interface ResolvedLimit {
  readonly value: number
  readonly source: 'default' | 'settings' | 'host' | 'server' | 'stated' | 'probed' | 'inferred'
  /** The source in words, such as "maxMessages in the settings". */
  readonly description: string
}

/** A token limit from a server's metadata. An `input` limit does not include the output. */
export interface ServerLimit {
  readonly kind: 'window' | 'input'
  readonly tokens: number
  /** The name of the server software. */
  readonly server: string
  /** Whether the server answers an oversized request with status 200, after dropping messages. */
  readonly truncatesSilently?: boolean | undefined
}

/** Limits whose evidence does not extend beyond one conversation. */
export interface ConversationLimits {
  readonly limits: Map<LimitKind, { readonly observation: LimitObservation; readonly expiresAt: number }>
}

export interface LimitResolverOptions {
  readonly scope: LimitScope
  readonly policy: RoutePolicy
  readonly conversation?: ConversationLimits | undefined
  /** The window in the host's model settings. */
  readonly hostWindow?: number | undefined
  readonly getServerLimit?: (() => ServerLimit | undefined) | undefined
  /** The input tokens above which the host shortens the output. */
  readonly ceiling?: number | undefined
  /** The request's `max_tokens`. */
  readonly outputTokens?: number | undefined
  /** For a host that adds `max_tokens` later: its likely value, and the tokens to reserve until a rejection states it. */
  readonly defaultOutput?: { readonly expected: number; readonly reserved: number } | undefined
}

const toResolvedLimit = (observation: LimitObservation): ResolvedLimit => ({
  value: observation.value,
  source: isInferred(observation) ? 'inferred' : observation.source === 'probed' ? 'probed' : 'stated',
  description: describeEvidence(observation),
})

/** Returns the lowest limit; of equal ones, the first. */
const findLowest = <Limit extends { readonly value: number }>(limits: (Limit | undefined)[]): Limit | undefined =>
  limits.filter((limit) => limit !== undefined).sort((left, right) => left.value - right.value)[0]

/** Combines settings, host and server metadata, learned limits and provisional limits for one request. */
export class LimitResolver {
  readonly options: LimitResolverOptions
  readonly #provisionalLimits = new Map<LimitKind, LimitObservation>()

  constructor(options: LimitResolverOptions) {
    this.options = options
  }

  /** Applies `observation` to this request only. */
  setProvisionalLimit(observation: LimitObservation): void {
    this.#provisionalLimits.set(observation.fact, observation)
  }

  /** Returns the learned value of `kind` that applies to this request. */
  getObservation(kind: LimitKind): LimitObservation | undefined {
    const { scope, policy, conversation } = this.options
    const entry = conversation?.limits.get(kind)
    const conversationLimit = entry && entry.expiresAt > scope.now() ? entry.observation : undefined
    const scopeLimit = policy.learnLimits ? scope.getLimit(kind) : undefined
    // A conversation's own scale reflects its content, so it overrides the scope's in both directions.
    const learned = kind === 'scale' ? (conversationLimit ?? scopeLimit) : findLowest([scopeLimit, conversationLimit])
    return this.#provisionalLimits.get(kind) ?? learned
  }

  /** Returns the provider's tokens per estimated token. */
  getScale(): number {
    return this.getObservation('scale')?.value ?? 1
  }

  /** Returns the `max_tokens` that the provider probably receives, or 0 if there is none. */
  getExpectedOutputTokens(): number {
    return this.options.outputTokens ?? this.options.defaultOutput?.expected ?? 0
  }

  /** @param outputTokens Overrides the request's `max_tokens`, for a summary request on the same route. */
  getBudgetInputs(outputTokens: number | undefined = this.options.outputTokens): BudgetInputs {
    const { scope, hostWindow, ceiling, defaultOutput } = this.options
    const serverLimit = this.options.getServerLimit?.()
    const learnedWindow = this.getObservation('window')
    return {
      window: Math.min(hostWindow ?? Infinity, serverLimit?.kind === 'window' ? serverLimit.tokens : Infinity),
      inputLimit: serverLimit?.kind === 'input' ? serverLimit.tokens : undefined,
      ceiling,
      output: outputTokens ?? defaultOutput?.reserved,
      learnedWindow: learnedWindow?.value,
      countedOutput: learnedWindow?.output && (outputTokens ?? learnedWindow.output),
      learned: createLoad((measure) =>
        Math.min(this.getObservation(measure)?.value ?? Infinity, scope.getQuota(measure) ?? Infinity),
      ),
      scale: this.getScale(),
    }
  }

  getBudget(): Budget {
    return computeBudget(this.options.policy, this.getBudgetInputs())
  }

  /** Returns the window in the provider's tokens, or Infinity if it is unknown. */
  getWindow(): number {
    return resolveWindow(this.options.policy, this.getBudgetInputs())
  }

  /** Whether a request of `load` would reach the compaction threshold that `observation` sets. */
  wouldCauseEdit({ fact, value }: LimitObservation, load: Load): boolean {
    if (fact === 'scale') return false
    const inputs = this.getBudgetInputs()
    const measure = fact === 'window' ? 'tokens' : fact
    const override = fact === 'window' ? { learnedWindow: value } : { learned: { [fact]: value } }
    const getThreshold = (changes: BudgetInputs): number =>
      computeBudget(this.options.policy, { ...inputs, ...changes }).threshold[measure]
    const threshold = getThreshold(override)
    return load[measure] >= threshold && threshold <= getThreshold({})
  }

  /** Returns the window and its source, or undefined if it is unknown. */
  resolveWindow(): ResolvedLimit | undefined {
    const { policy, hostWindow } = this.options
    const serverLimit = this.options.getServerLimit?.()
    const learnedWindow = this.getObservation('window')
    const declared: (ResolvedLimit | undefined)[] = policy.contextWindow
      ? [{ value: policy.contextWindow, source: 'settings', description: 'contextWindow in the settings' }]
      : [
          hostWindow ? { value: hostWindow, source: 'host', description: "the host's model settings" } : undefined,
          serverLimit && {
            value: serverLimit.tokens,
            source: 'server',
            description: `reported by ${serverLimit.server}`,
          },
        ]
    return findLowest([...declared, learnedWindow && toResolvedLimit(learnedWindow)])
  }

  /** Returns the limit on `measure` and its source, or undefined if there is none. Tokens are the provider's. */
  resolveLimit(measure: Measure): ResolvedLimit | undefined {
    const estimatedLimit = this.getBudget().limit[measure]
    if (estimatedLimit === Infinity) return undefined
    const value = Math.round(estimatedLimit * (measure === 'tokens' ? this.getScale() : 1))
    const learned = this.getObservation(measure)
    if (learned?.value === estimatedLimit) return { ...toResolvedLimit(learned), value }
    if (this.options.scope.getQuota(measure) === estimatedLimit)
      return { value, source: 'stated', description: 'stated by the provider for this account' }
    if (measure === 'tokens') {
      const window = this.resolveWindow()!
      const reservation = value < window.value - this.getScale() ? ', less the output' : ''
      const description = `a window of ${formatQuantity(window.value, 'tokens')} (${window.description})${reservation}`
      return { value, source: window.source, description }
    }
    return measure === 'messages' && value === DEFAULTS.maxMessages
      ? { value, source: 'default', description: 'maxMessages, by default' }
      : { value, source: 'settings', description: `${SETTING_BY_MEASURE[measure]} in the settings` }
  }
}
