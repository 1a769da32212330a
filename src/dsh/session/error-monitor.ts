import { getErrorMessage } from '../../core/errors.ts'
import { logNotice } from '../../runtime/logger.ts'

/** After this many internal errors with no successful compaction between them, stock takes over. */
const MAX_ERROR_COUNT = 3

/** Keeps a failure of the plugin, or of a host call that it makes, from ending the user's turn. */
export class ErrorMonitor {
  readonly #startFallback: (reason: string) => Promise<void>
  readonly #loggedMessages = new Set<string>()
  #errorCount = 0
  #fallback: Promise<void> | undefined

  /** @param startFallback Returns compaction to stock. It is called at most once, and must not reject. */
  constructor(startFallback: (reason: string) => Promise<void>) {
    this.#startFallback = startFallback
  }

  get hasFallenBack(): boolean {
    return this.#fallback !== undefined
  }

  /** Logs `error` unless it was logged before. If errors repeat, resolves when stock has taken over. */
  async recordError(error: unknown): Promise<void> {
    this.#logOnce('internal error; the turn continues', error)
    if (++this.#errorCount >= MAX_ERROR_COUNT)
      await this.fallBack(`${MAX_ERROR_COUNT} internal errors occurred without a successful compaction`)
  }

  recordCompaction(): void {
    this.#errorCount = 0
  }

  fallBack(reason: string): Promise<void> {
    return (this.#fallback ??= this.#startFallback(reason))
  }

  /** Runs a host call that only `feature` needs. If it throws, logs that once and returns undefined. */
  callOptional<Result>(feature: string, call: () => Result): Result | undefined {
    try {
      return call()
    } catch (error) {
      this.#logOnce(`${feature} is unavailable`, error)
      return undefined
    }
  }

  /** Like `callOptional`, for a host call that returns a promise. Rejects only if `signal` aborts. */
  async awaitOptional<Result>(
    feature: string,
    call: () => Promise<Result> | undefined,
    signal: AbortSignal,
  ): Promise<Result | undefined> {
    try {
      return await call()
    } catch (error) {
      signal.throwIfAborted()
      this.#logOnce(`${feature} is unavailable`, error)
      return undefined
    }
  }

  #logOnce(consequence: string, error: unknown): void {
    const message = getErrorMessage(error)
    if (this.#loggedMessages.has(message)) return
    this.#loggedMessages.add(message)
    logNotice(`${consequence}: ${message}`)
  }
}
