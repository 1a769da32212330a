import type { Random } from '../../scripts/soak/random.ts'
import type { History } from '../../src/core/history.ts'
import { sumLoads } from '../../src/core/load.ts'
import type { ResponseOutcome } from '../../src/recovery/response-outcome.ts'
import type { Rejection } from '../../src/rejections/classify.ts'

export interface RealLimit {
  readonly measure: 'messages' | 'tokens' | 'bytes'
  readonly value: number
  readonly error: 'opaque' | 'stated' | '413'
}

/** The gateway rejects any request that contains this text, with the same error as for an opaque limit. */
export const BLOCKED_TEXT = 'blocked-content '
/** Server errors occur in addition to random 400s, at this fraction of their rate. */
const SERVER_ERROR_RATIO = 0.25
const OPAQUE_ERROR: Rejection = { status: 400, body: '{"error":{"message":"Bad request"}}' }
const SERVER_ERRORS: Rejection[] = [
  { status: 503, body: 'Service Unavailable' },
  { status: 500, body: '{"error":{"message":"Context size has been exceeded."}}' },
]

/** Returns the limits of two API keys. A conversation reaches each limit within its first 90 steps. */
export function generateLimits({ nextInteger, pickItem }: Random): (RealLimit | undefined)[] {
  const createWindow = (): RealLimit => ({
    measure: 'tokens',
    value: nextInteger(8000, 40_000),
    error: pickItem(['opaque', 'stated'] as const),
  })
  const messageLimit: RealLimit = { measure: 'messages', value: nextInteger(20, 140), error: 'opaque' }
  const byteLimit: RealLimit = {
    measure: 'bytes',
    value: nextInteger(40_000, 160_000),
    error: pickItem(['opaque', '413'] as const),
  }
  return pickItem([
    [undefined, undefined],
    [messageLimit, messageLimit],
    [byteLimit, byteLimit],
    [createWindow(), createWindow()],
    [createWindow(), undefined],
  ])
}

/** A gateway as one API key sees it. Noise affects requests and probes alike. */
export class SimulatedGateway {
  readonly limit: RealLimit | undefined
  limitRejectionCount = 0
  readonly #noiseRate: number
  readonly #random: Random

  constructor(limit: RealLimit | undefined, noiseRate: number, random: Random) {
    this.limit = limit
    this.#noiseRate = noiseRate
    this.#random = random
  }

  respond(history: History): ResponseOutcome {
    const error = this.#findError(history)
    if (error) return { error, outputChunkCount: 0 }
    const inputTokens = sumLoads(history.messages, history.base).tokens
    return { finishReason: 'finished', outputChunkCount: 2, inputTokens, outputTokens: 50 }
  }

  #findError({ messages, base }: History): Rejection | undefined {
    const sample = this.#random.nextInteger(0, 999_999) / 1_000_000
    if (sample < this.#noiseRate) return OPAQUE_ERROR
    if (sample < this.#noiseRate * (1 + SERVER_ERROR_RATIO)) return this.#random.pickItem(SERVER_ERRORS)
    const { limit } = this
    const used = limit ? sumLoads(messages, base)[limit.measure] : 0
    if (limit && used > limit.value) {
      this.limitRejectionCount++
      if (limit.error === '413') return { status: 413, body: '<h1>413 Request Entity Too Large</h1>' }
      const body = `prompt is too long: ${used} tokens > ${limit.value} maximum`
      return limit.error === 'stated' ? { status: 400, body } : OPAQUE_ERROR
    }
    // Blocked content is always among the newest messages, since a failed step is discarded.
    const isBlocked = messages.slice(-3).some(({ parts }) => parts.some(({ text }) => text.includes(BLOCKED_TEXT)))
    return isBlocked ? OPAQUE_ERROR : undefined
  }
}
