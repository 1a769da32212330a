import type { Policy, Settings } from './settings.ts'

export const DEFAULTS = {
  maxMessages: 1600,
  maxBytes: 0,
  maxImages: 0,
  thresholdRatio: 0.8,
  summary: 'none',
  summaryTimeoutMs: 60_000,
  maxTokens: 8192,
  compactionRetries: 1,
  maxOverflowRetries: 1,
  auto: true,
  learnLimits: true,
} as const satisfies Policy

/** A route's settings, including every default that does not depend on the context window. */
export type RoutePolicy = Policy & { readonly [Key in keyof typeof DEFAULTS]: NonNullable<Policy[Key]> }

/** Applies the defined values of `override`. `retainRatio` and `retainTokens` are alternatives, so either replaces both. */
export function mergePolicies<Base extends Policy>(base: Base, override: Policy): Base {
  const definedEntries = Object.entries(override).filter(([, value]) => value !== undefined)
  const setsRetention = (override.retainRatio ?? override.retainTokens) !== undefined
  return {
    ...base,
    ...(setsRetention && { retainRatio: undefined, retainTokens: undefined }),
    ...Object.fromEntries(definedEntries),
  }
}

/** Merges the defaults, the global settings and the most specific entry of `modelPolicies`, in that order. */
export function resolvePolicy(
  { modelPolicies = [], ...globalPolicy }: Settings,
  provider: string | undefined,
  model: string,
): RoutePolicy {
  const candidates = modelPolicies.filter((policy) => policy.model === model)
  const modelPolicy =
    candidates.find((policy) => policy.provider === provider) ??
    candidates.find((policy) => policy.provider === undefined) ??
    // `fit` has no provider, whereas a policy copied from DSH's settings always names one.
    (provider === undefined ? candidates[0] : undefined)
  const policy = mergePolicies(mergePolicies<RoutePolicy>(DEFAULTS, globalPolicy), modelPolicy ?? {})
  return { ...policy, learnLimits: policy.learnLimits && policy.maxOverflowRetries > 0 }
}

export const usesModelSummary = (settings: Settings): boolean =>
  [settings, ...(settings.modelPolicies ?? [])].some(({ summary }) => summary === 'model')
