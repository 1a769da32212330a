// Remembers across processes which input was rejected. A command such as `plimsoll run -- claude -p --continue` starts a
// new proxy for each message, and its session could otherwise never get past one oversized message.
import { createHash } from 'node:crypto'
import { existsSync, mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import type { Part } from '../core/history.ts'
import { getStateDirectory } from '../runtime/state-directory.ts'

const MAX_AGE_MS = 7 * 86_400_000
const MAX_PART_COUNT = 64

/** Returns a hash of each prefix of `parts`. */
function hashPrefixes(parts: readonly Part[]): string[] {
  const hash = createHash('sha256')
  return parts.map(({ origin, kind, text, load }) =>
    hash.update(`${origin} ${kind} ${load.bytes} `).update(text).copy().digest('hex').slice(0, 32),
  )
}

/** A directory of empty files, each named by the hash of one request's unanswered input. */
export class RejectedInputLog {
  readonly #directory = join(getStateDirectory(), 'rejected-input')

  add(parts: readonly Part[]): void {
    if (parts.length === 0 || parts.length > MAX_PART_COUNT) return
    try {
      mkdirSync(this.#directory, { recursive: true, mode: 0o700 })
      for (const name of readdirSync(this.#directory)) {
        const path = join(this.#directory, name)
        if (statSync(path).mtimeMs < Date.now() - MAX_AGE_MS) rmSync(path)
      }
      writeFileSync(join(this.#directory, hashPrefixes(parts).at(-1)!), '')
    } catch {
      // With a read-only directory, the rejection is remembered only by this process.
    }
  }

  /** Returns the longest proper prefix of the unanswered `parts` that was rejected, if any. */
  findRejectedPrefix(parts: readonly Part[]): Part[] | undefined {
    const hashes = hashPrefixes(parts.slice(0, Math.min(parts.length - 1, MAX_PART_COUNT)))
    const index = hashes.findLastIndex((name) => existsSync(join(this.#directory, name)))
    return index < 0 ? undefined : parts.slice(0, index + 1)
  }
}
