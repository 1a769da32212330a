// Remembers the rejections that a diagnosis showed are not about size, so that each is diagnosed once.
import type { History, HistoryMessage } from '../core/history.ts'
import { sumLoads } from '../core/load.ts'
import type { LimitResolver } from '../limits/limit-resolver.ts'
import type { KnownFailure } from '../limits/scope.ts'
import { getRejectionStatus, type Rejection } from '../rejections/classify.ts'
import { hashText } from '../runtime/hash.ts'
import type { RecoveryState } from './recovery-state.ts'

/** A failure of the parameters concerns every conversation of the scope, and one of the content only its own. */
export type NonSizeCause = 'parameters' | 'content'

/** A diagnosis can be wrong, so its result expires, and does not cover a much larger request. */
const LIFETIME_MS = 600_000
const MAX_GROWTH_RATIO = 1.25
const MAX_GROWTH_TOKENS = 4000
const MAX_SIGNATURE_LENGTH = 2000

/** Returns a digest that is equal for repetitions of one error, whose ids and counts differ. */
function computeErrorSignature(rejection: Rejection): string {
  const text = rejection.body.slice(0, MAX_SIGNATURE_LENGTH).replace(/[\w-]+/g, (word) => (/\d/.test(word) ? '' : word))
  return hashText(`${getRejectionStatus(rejection)} ${text}`)
}

const getMessageKey = (message: HistoryMessage | undefined): string =>
  `${message?.id} ${sumLoads(message?.parts ?? []).bytes}`

export class NonSizeFailures {
  readonly #options: LimitResolver['options']
  readonly #state: RecoveryState

  constructor({ options }: LimitResolver, state: RecoveryState) {
    this.#options = options
    this.#state = state
  }

  record(cause: NonSizeCause, rejection: Rejection, history: History): void {
    const { scope } = this.#options
    const failure = { signature: computeErrorSignature(rejection), expiresAt: scope.now() + LIFETIME_MS }
    if (cause === 'parameters') return void scope.parameterFailures.set(this.#getParameterKey(history), failure)
    const { tokens } = sumLoads(history.messages, history.base)
    const maxTokens = Math.max(tokens * MAX_GROWTH_RATIO, tokens + MAX_GROWTH_TOKENS)
    this.#state.contentFailure = { ...failure, maxTokens, lastMessageKey: getMessageKey(history.messages.at(-1)) }
  }

  findCause(rejection: Rejection, history: History): NonSizeCause | undefined {
    const { scope } = this.#options
    const { contentFailure } = this.#state
    const signature = computeErrorSignature(rejection)
    const isCurrent = (failure: KnownFailure | undefined): boolean =>
      failure?.signature === signature && scope.now() < failure.expiresAt
    if (isCurrent(scope.parameterFailures.get(this.#getParameterKey(history)))) return 'parameters'
    const isSameContent =
      contentFailure !== undefined &&
      sumLoads(history.messages, history.base).tokens < contentFailure.maxTokens &&
      history.messages.some((message) => getMessageKey(message) === contentFailure.lastMessageKey)
    return isSameContent && isCurrent(contentFailure) ? 'content' : undefined
  }

  /** Call when `history` has been accepted. */
  clear(history: History): void {
    this.#options.scope.parameterFailures.delete(this.#getParameterKey(history))
    this.#state.contentFailure = undefined
  }

  #getParameterKey({ base }: History): string {
    return `${this.#options.outputTokens} ${base.bytes}`
  }
}
