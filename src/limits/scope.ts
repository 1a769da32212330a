import { LRUCache } from 'lru-cache'
import { createLoad, MEASURES, type Load, type Measure } from '../core/load.ts'
import { hashText } from '../runtime/hash.ts'
import { DiagnosisLock } from './diagnosis-lock.ts'
import {
  deleteExpiredLimits,
  deleteStoredLimit,
  getLimitsDirectory,
  readScopeLimits,
  writeStoredLimit,
} from './store.ts'
import {
  createStoredLimit,
  getExpiryTime,
  INITIAL_LIFETIME_MS,
  isInferred,
  LIMIT_KINDS,
  RETENTION_MS,
  type LimitKind,
  type LimitObservation,
  type StoredLimit,
} from './stored-limit.ts'

const MAX_SCOPE_COUNT = 1000
const MAX_PARAMETER_FAILURE_COUNT = 16
const SCOPE_ID_LENGTH = 12
/** The delay until a change by another process, such as `limits --forget`, takes effect. */
const RELOAD_INTERVAL_MS = 1000
/** The lifetime of what a scope keeps only in memory: accepted loads, quotas and observed unreliability. */
const MEMORY_LIFETIME_MS = 3_600_000
/** An inferred limit without a scope has no controlled experiment behind it, so it also expires after this many edits. */
const MAX_UNSCOPED_EDIT_COUNT = 16

/** Pruning reads every file, so a process does it only at its first write. */
const prunedDirectories = new Set<string>()

export interface ScopeOptions {
  readonly onLearned?: ((scope: LimitScope, observation: LimitObservation) => void) | undefined
  readonly onDropped?: ((scope: LimitScope, observation: LimitObservation) => void) | undefined
  readonly now?: (() => number) | undefined
}

/** An error that a diagnosis showed is not about size. */
export interface KnownFailure {
  readonly signature: string
  readonly expiresAt: number
}

type ExpiringValues = Partial<Record<Measure, { readonly value: number; readonly expiresAt: number }>>

/** What one process knows about the limits of one route under one credential and set of window-changing headers. */
export class LimitScope {
  readonly route: string
  /** A digest from which the credential cannot be read. */
  readonly id: string
  readonly now: () => number
  readonly diagnosisLock = new DiagnosisLock()
  /** The rejections that finding the current limit on each measure has cost. */
  readonly rejectionCounts: Partial<Record<Measure, number>> = {}
  /** Errors that even a minimal request gets, by a key for the request's parameters. */
  readonly parameterFailures = new LRUCache<string, KnownFailure>({
    maxSize: MAX_PARAMETER_FAILURE_COUNT,
    sizeCalculation: () => 1,
  })
  /** The largest `max_tokens` that the provider has accepted. */
  acceptedOutputTokens = 0

  readonly #directory: string
  readonly #options: ScopeOptions
  /** Limits that are not confirmed yet, or that could not be written. */
  readonly #unsavedLimits = new Map<LimitKind, StoredLimit>()
  /** Disproved limits whose files could not be deleted, by kind and `learnedAt`. */
  readonly #droppedKeys = new Set<string>()
  readonly #acceptedLoad: ExpiringValues = {}
  readonly #untruncatedLoad: ExpiringValues = {}
  readonly #quotas: ExpiringValues = {}
  #storedLimits: readonly StoredLimit[] = []
  #loadedAt = -Infinity
  #unreliableUntil = -Infinity
  #unscopedEditCount = 0

  constructor(route: string, id: string, directory: string, options: ScopeOptions) {
    this.route = route
    this.id = id
    this.now = options.now ?? (() => Date.now())
    this.#directory = directory
    this.#options = options
  }

  /** Whether the provider has recently rejected a request and then accepted the same request. */
  get isUnreliable(): boolean {
    return this.now() < this.#unreliableUntil
  }

  markUnreliable(): void {
    this.#unreliableUntil = this.now() + MEMORY_LIFETIME_MS
  }

  /** Returns the largest recently accepted value of each measure. */
  getAcceptedLoad(): Load {
    return createLoad((measure) => this.#readValue(this.#acceptedLoad, measure) ?? 0)
  }

  recordAcceptedLoad(load: Load): void {
    for (const measure of MEASURES)
      if (load[measure] >= (this.#readValue(this.#acceptedLoad, measure) ?? 0))
        this.#writeValue(this.#acceptedLoad, measure, load[measure])
  }

  /** Call when an experiment shows that the limit on `measure` has fallen below an accepted load. */
  resetAcceptedLoad(measure: Measure): void {
    delete this.#acceptedLoad[measure]
  }

  /** Returns the input tokens that the server has recently read in full, according to a truncation probe. */
  getUntruncatedTokens(): number {
    return this.#readValue(this.#untruncatedLoad, 'tokens') ?? 0
  }

  recordUntruncatedTokens(tokens: number): void {
    this.#writeValue(this.#untruncatedLoad, 'tokens', tokens)
  }

  /** Returns a limit that depends on the account's plan, such as tokens per minute. Quotas are never stored. */
  getQuota(measure: Measure): number | undefined {
    return this.#readValue(this.#quotas, measure)
  }

  setQuota(measure: Measure, value: number): void {
    this.#writeValue(this.#quotas, measure, value)
  }

  /** Returns the newest limit of `kind` that has not expired. */
  getLimit(kind: LimitKind): StoredLimit | undefined {
    return this.#listLimits(kind).find((limit) => !this.#hasExpired(limit))
  }

  /** Returns the inferred limits that no longer apply unless a revalidation confirms them. */
  getExpiredLimits(): StoredLimit[] {
    return LIMIT_KINDS.flatMap((kind) => this.#listLimits(kind).slice(0, 1)).filter(
      (limit) => isInferred(limit) && this.#hasExpired(limit) && this.now() < getExpiryTime(limit) + RETENTION_MS,
    )
  }

  /** Counts a request that `limit` causes to be edited. */
  recordEdit(limit: StoredLimit): void {
    if (limit.scope === undefined) this.#unscopedEditCount++
  }

  /**
   * Applies `observation` to every conversation of this process, without storing it.
   * With a `lifetimeMs` of 0, it applies only once a revalidation has confirmed it.
   */
  proposeLimit(observation: LimitObservation, lifetimeMs?: number): void {
    this.#unsavedLimits.set(observation.fact, this.#createRecord(observation, lifetimeMs))
  }

  withdrawLimit(kind: LimitKind): void {
    this.#unsavedLimits.delete(kind)
  }

  storeLimit(observation: LimitObservation, lifetimeMs?: number): void {
    const limit = this.#createRecord(observation, lifetimeMs)
    try {
      writeStoredLimit(this.#directory, limit)
      if (!prunedDirectories.has(this.#directory)) deleteExpiredLimits(this.#directory, this.now() - RETENTION_MS)
      prunedDirectories.add(this.#directory)
      this.#unsavedLimits.delete(limit.fact)
    } catch {
      // With a read-only state directory, the limit is learned again after a restart.
      this.#unsavedLimits.set(limit.fact, limit)
    }
    this.#loadedAt = -Infinity
    this.#options.onLearned?.(this, observation)
  }

  /** Deletes a disproved limit. */
  dropLimit(limit: StoredLimit): void {
    this.#unsavedLimits.delete(limit.fact)
    try {
      deleteStoredLimit(this.#directory, limit)
    } catch {
      this.#droppedKeys.add(limit.fact + limit.learnedAt)
    }
    this.#loadedAt = -Infinity
    this.#options.onDropped?.(this, limit)
  }

  #createRecord(observation: LimitObservation, lifetimeMs?: number): StoredLimit {
    const options = { route: this.route, scope: this.id, now: this.now(), lifetimeMs }
    const previous = lifetimeMs === undefined && isInferred(observation) ? this.getLimit(observation.fact) : undefined
    if (!previous || !isInferred(previous) || getExpiryTime(previous) > options.now + INITIAL_LIFETIME_MS)
      return createStoredLimit(observation, options)
    // Only a revalidation extends a limit's life. A corrected value keeps the times of the value that it replaces.
    const learnedAt = Date.parse(previous.learnedAt)
    return createStoredLimit(observation, {
      ...options,
      now: learnedAt,
      lifetimeMs: getExpiryTime(previous) - learnedAt,
    })
  }

  /** Returns the limits of `kind`, newest first. */
  #listLimits(kind: LimitKind): StoredLimit[] {
    if (Math.abs(this.now() - this.#loadedAt) >= RELOAD_INTERVAL_MS) {
      this.#loadedAt = this.now()
      this.#storedLimits = readScopeLimits(this.#directory, this.route, this.id)
        .filter(({ fact, learnedAt }) => !this.#droppedKeys.has(fact + learnedAt))
        .sort((left, right) => Date.parse(left.learnedAt) - Date.parse(right.learnedAt))
    }
    return [...this.#storedLimits, ...this.#unsavedLimits.values()].filter(({ fact }) => fact === kind).reverse()
  }

  #hasExpired(limit: StoredLimit): boolean {
    const isOverused = limit.scope === undefined && this.#unscopedEditCount > MAX_UNSCOPED_EDIT_COUNT
    return getExpiryTime(limit) <= this.now() || (isOverused && isInferred(limit))
  }

  #readValue(values: ExpiringValues, measure: Measure): number | undefined {
    const entry = values[measure]
    return entry && entry.expiresAt > this.now() ? entry.value : undefined
  }

  #writeValue(values: ExpiringValues, measure: Measure, value: number): void {
    values[measure] = { value, expiresAt: this.now() + MEMORY_LIFETIME_MS }
  }
}

export class ScopeRegistry {
  readonly #directory = getLimitsDirectory()
  readonly #scopes = new LRUCache<string, LimitScope>({ max: MAX_SCOPE_COUNT })
  readonly #options: ScopeOptions

  constructor(options: ScopeOptions = {}) {
    this.#options = options
  }

  /** @param credential Any text that identifies the account and the window-changing headers. Only its digest is kept. */
  get(route: string, credential: string): LimitScope {
    const key = hashText(JSON.stringify([route, credential]))
    const scope =
      this.#scopes.get(key) ?? new LimitScope(route, key.slice(0, SCOPE_ID_LENGTH), this.#directory, this.#options)
    this.#scopes.set(key, scope)
    return scope
  }
}

/** Some gateways take the API key as a path segment. */
const mayBeApiKey = (segment: string): boolean => segment.length >= 16 || /^(sk|key|token)[-_=]/i.test(segment)

/** Returns a route name such as `api.example.com/v1/some-model`, without credentials or a query. */
export function formatRouteName(baseUrl: URL, model: string): string {
  const segments = baseUrl.pathname.split('/').filter(Boolean)
  return [
    baseUrl.host,
    ...segments.map((segment) => (mayBeApiKey(segment) ? `~${hashText(segment).slice(0, 8)}` : segment)),
    model,
  ].join('/')
}
