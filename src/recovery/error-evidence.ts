// Checks of whether an error's text is evidence about the request's size.
import type { History } from '../core/history.ts'
import { sumLoads, type Load, type Measure } from '../core/load.ts'
import { formatInteger } from '../core/text.ts'
import { getRejectionStatus, parseRejection, type Rejection } from '../rejections/classify.ts'
import type { ParsedRejection } from '../rejections/parsed-rejection.ts'
import { mayBeSizeError } from './response-outcome.ts'

const QUOTE_CONTEXT_LENGTH = 16
/** No server closes the connection on a smaller body because of its size. */
export const MIN_CLOSED_CONNECTION_BYTES = 65_536

export const isServerError = (rejection: Rejection): boolean => (getRejectionStatus(rejection) ?? 0) >= 500

export const classifyFailure = (rejection: Rejection): ParsedRejection =>
  rejection.isConnectionClosed ? { kind: 'opaque' } : parseRejection(rejection)

/** Classifies a rejection of `history`, and discounts an error that `history` or the scope's `acceptedLoad` contradicts. */
export function classifyInContext(rejection: Rejection, history: History, acceptedLoad: Load): ParsedRejection {
  const load = sumLoads(history.messages, history.base)
  if (rejection.isConnectionClosed && load.bytes <= Math.max(MIN_CLOSED_CONNECTION_BYTES, acceptedLoad.bytes))
    return { kind: 'other' }
  const parsed = classifyFailure(rejection)
  // An empty response is no sign of size if a larger request has been answered.
  if (parsed.kind === 'opaque' && rejection.inputTokens && load.tokens < acceptedLoad.tokens) return { kind: 'other' }
  const isQuoted = mayBeSizeError(parsed) && parsed.limit && isLimitQuoted(rejection, parsed.limit, history)
  return isQuoted ? { kind: 'opaque' } : parsed
}

/** Whether the error's `limit`, with the text before it, occurs in the conversation, as when a filter quotes its match. */
function isLimitQuoted({ body }: Rejection, limit: number, { messages }: History): boolean {
  return [String(limit), formatInteger(limit)].some((figure) => {
    const index = body.indexOf(figure)
    if (index < QUOTE_CONTEXT_LENGTH) return false
    const quote = body.slice(index - QUOTE_CONTEXT_LENGTH, index + figure.length)
    return messages.some(({ parts }) => parts.some(({ text }) => text.includes(quote)))
  })
}

/** Whether the error states a limit on the history. A limit that the request is within may be on a parameter instead. */
export function statesHistoryLimit(
  { limit, used, appliesTo }: ParsedRejection,
  measure: Measure,
  load: Load,
  outputTokens: number,
): boolean {
  if (limit === undefined || appliesTo === 'item') return false
  return used !== undefined || load[measure] + (measure === 'tokens' ? outputTokens : 0) > limit
}
