import * as v from 'valibot'
import { MEASURES } from '../core/load.ts'
import { formatInteger, formatQuantity } from '../core/text.ts'

/** A limit on a measure, in estimated units; a window, in the provider's tokens; or provider tokens per estimated token. */
export const LIMIT_KINDS = [...MEASURES, 'window', 'scale'] as const
export type LimitKind = (typeof LIMIT_KINDS)[number]

const EVIDENCE_DESCRIPTIONS = {
  stated: 'stated by the provider',
  probed: 'found by plimsoll probe',
  tested: 'inferred from probes',
  usage: 'from reported usage',
  guessed: 'estimated after a rejection',
}
type LimitEvidence = keyof typeof EVIDENCE_DESCRIPTIONS

const DAY_MS = 86_400_000
/** The time for which a new inferred limit applies before it must be revalidated. */
export const INITIAL_LIFETIME_MS = 900_000
const LIFETIME_BACKOFF_FACTOR = 4
const MAX_INFERRED_LIFETIME_MS = 7 * DAY_MS
const SCALE_LIFETIME_MS = 7 * DAY_MS
const STATED_LIFETIME_MS = 30 * DAY_MS
/** The time for which an expired inferred limit remains a candidate for revalidation. */
export const RETENTION_MS = 30 * DAY_MS

const PositiveNumberSchema = v.pipe(v.number(), v.finite(), v.gtValue(0))

/** Format version 1. Each file holds one record. */
export const StoredLimitSchema = v.object({
  version: v.literal(1),
  route: v.string(),
  /** A digest of the credential and the window-changing headers. If absent, the record applies to the whole route. */
  scope: v.optional(v.pipe(v.string(), v.hexadecimal())),
  fact: v.picklist(LIMIT_KINDS),
  value: PositiveNumberSchema,
  source: v.picklist(Object.keys(EVIDENCE_DESCRIPTIONS) as LimitEvidence[]),
  /** The largest accepted load and the smallest rejected load. */
  passed: v.optional(PositiveNumberSchema),
  failed: v.optional(PositiveNumberSchema),
  /** On a window: output tokens that the provider counted against it in full. */
  output: v.optional(PositiveNumberSchema),
  learnedAt: v.pipe(v.string(), v.isoTimestamp()),
  expiresAt: v.pipe(v.string(), v.isoTimestamp()),
})

export type StoredLimit = v.InferOutput<typeof StoredLimitSchema>
export type LimitObservation = Pick<StoredLimit, 'fact' | 'value' | 'source' | 'passed' | 'failed' | 'output'>

/** Whether the value is Plimsoll's own conclusion, which can be false and is therefore revalidated. */
export const isInferred = ({ fact, source }: LimitObservation): boolean =>
  source === 'tested' || source === 'guessed' || (source === 'usage' && fact === 'window')

function getDefaultLifetimeMs(observation: LimitObservation): number {
  if (isInferred(observation)) return INITIAL_LIFETIME_MS
  return observation.fact === 'scale' ? SCALE_LIFETIME_MS : STATED_LIFETIME_MS
}

/** Release 0.1.0 stored inferred limits without a scope, for up to 7 days, and never revalidated them. */
export const getExpiryTime = (limit: StoredLimit): number =>
  Math.min(
    Date.parse(limit.expiresAt),
    limit.scope === undefined && isInferred(limit) ? Date.parse(limit.learnedAt) + INITIAL_LIFETIME_MS : Infinity,
  )

/** Returns the lifetime of `limit` after a revalidation has confirmed it. */
export function getRenewedLifetimeMs(limit: StoredLimit): number {
  const lifetimeMs = LIFETIME_BACKOFF_FACTOR * (getExpiryTime(limit) - Date.parse(limit.learnedAt))
  return Math.min(MAX_INFERRED_LIFETIME_MS, Math.max(INITIAL_LIFETIME_MS, lifetimeMs))
}

export interface StoredLimitOptions {
  readonly route: string
  readonly scope?: string | undefined
  readonly now: number
  readonly lifetimeMs?: number | undefined
}

export function createStoredLimit(
  observation: LimitObservation,
  { route, scope, now, lifetimeMs = getDefaultLifetimeMs(observation) }: StoredLimitOptions,
): StoredLimit {
  return {
    version: 1,
    route,
    ...(scope !== undefined && { scope }),
    ...observation,
    learnedAt: new Date(now).toISOString(),
    expiresAt: new Date(now + lifetimeMs).toISOString(),
  }
}

/** Returns text such as "inferred from probes; 2,047 passed, 2,049 failed". */
export function describeEvidence({ source, passed, failed }: LimitObservation): string {
  const bounds = Object.entries({ passed, failed }).flatMap(([outcome, load]) =>
    load ? [`${formatInteger(load)} ${outcome}`] : [],
  )
  return [EVIDENCE_DESCRIPTIONS[source], bounds.join(', ')].filter(Boolean).join('; ')
}

/** Returns text such as "at most 2,047 messages (stated by the provider)". */
export function describeLimit(observation: LimitObservation): string {
  const { fact, value } = observation
  const evidence = `(${describeEvidence(observation)})`
  if (fact === 'scale') return `a token estimate factor of ${value.toFixed(2)} ${evidence}`
  if (fact === 'window') return `a window of ${formatQuantity(value, 'tokens')} ${evidence}`
  return `at most ${formatQuantity(value, fact)} ${evidence}`
}
