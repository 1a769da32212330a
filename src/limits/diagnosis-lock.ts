import { awaitWithTimeout, MAX_TIMER_MS } from '../runtime/timeout.ts'

/** A mutex that lets one request of a scope run a diagnosis while the others wait for its result. */
export class DiagnosisLock {
  #holder: { readonly owner: object; readonly released: PromiseWithResolvers<void> } | undefined
  #releaseTimer: NodeJS.Timeout | undefined

  /** Resolves once `owner` holds the lock. Rejects if `signal` aborts first. */
  async acquire(owner: object, signal?: AbortSignal): Promise<void> {
    while (this.#holder && this.#holder.owner !== owner) {
      await awaitWithTimeout(this.#holder.released.promise, MAX_TIMER_MS, signal)
      signal?.throwIfAborted()
    }
    clearTimeout(this.#releaseTimer)
    this.#holder ??= { owner, released: Promise.withResolvers() }
  }

  get isHeld(): boolean {
    return this.#holder !== undefined
  }

  /** Does nothing unless `owner` holds the lock. */
  release(owner: object): void {
    if (this.#holder?.owner !== owner) return
    clearTimeout(this.#releaseTimer)
    this.#holder.released.resolve()
    this.#holder = undefined
  }

  /** Releases the lock after `delayMs`, unless `owner` acquires it again first. */
  releaseAfter(owner: object, delayMs: number): void {
    if (this.#holder?.owner === owner) this.#releaseTimer = setTimeout(() => this.release(owner), delayMs).unref()
  }
}
