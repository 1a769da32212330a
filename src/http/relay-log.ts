import { LRUCache } from 'lru-cache'

const MAX_REMEMBERED_LINES = 256

/** Wraps the caller's log function. No method throws, so a failing log never fails a request. */
export class RelayLog {
  readonly #writeLine: (line: string) => void
  readonly #writtenLines = new LRUCache<string, true>({ max: MAX_REMEMBERED_LINES })

  constructor(writeLine: (line: string) => void) {
    this.#writeLine = writeLine
  }

  write(line: string): void {
    try {
      this.#writeLine(line)
    } catch {
      // There is nowhere to report this.
    }
  }

  /** For a condition that repeats at every request. */
  writeOnce(line: string): void {
    if (this.#writtenLines.has(line)) return
    this.#writtenLines.set(line, true)
    this.write(line)
  }

  /** Logs the type and source location of `error` once. Its message is omitted, since it may quote the conversation. */
  writeInternalError(error: unknown): void {
    const frames = error instanceof Error ? (error.stack ?? '').split(error.message || error.name).at(-1)! : ''
    const location = /^ +at .*?([^/\\( ]+:\d+):\d+\)?$/m.exec(frames)?.[1] ?? 'an unknown location'
    this.writeOnce(
      `internal error (${(error as Error | undefined)?.name} at ${location}); the request is sent without further edits`,
    )
  }
}
