import { matchesAny, type ErrorText } from './error-text.ts'
import type { ParsedRejection } from './parsed-rejection.ts'
import * as patterns from './patterns.ts'
import { findSizes } from './quantities.ts'

const QUOTA_STATUSES = [402, 429]
const THROTTLED = /rate limit|throttl/
const NON_INPUT_QUOTA = /\b(?:otpm|output tokens per|requests per|rpm|per day)\b[^.]{0,20}limit/

/** Whether the error says that the window is exceeded, which takes precedence over any status or code. */
function namesWindow({ sentences, labels }: ErrorText): boolean {
  const clauses = sentences.filter((sentence) => patterns.EXCESS.test(sentence)).flatMap((text) => text.split(/[:;] /))
  const codes = matchesAny(sentences, patterns.QUOTA) ? [] : labels
  return [...clauses, ...codes].some((clause) => patterns.WINDOW.test(clause) && !patterns.QUOTA.test(clause))
}

function isQuotaError(errorText: ErrorText, status: number | undefined): boolean {
  const { sentences, labels } = errorText
  if (matchesAny(sentences, patterns.TIME_PERIOD)) return true
  if (namesWindow(errorText)) return false
  if (QUOTA_STATUSES.includes(status ?? 0) || matchesAny(sentences, patterns.QUOTA)) return true
  if (matchesAny(labels, THROTTLED) || matchesAny(labels, patterns.TIME_PERIOD)) return true
  const namesInput = sentences.some((sentence) => patterns.EXCESS.test(sentence) && patterns.INPUT.test(sentence))
  return matchesAny(labels, patterns.QUOTA) && !namesInput
}

/**
 * Parses a rate limit or quota error, and returns undefined for any other. It is a size error only if its quantities
 * show that this one request exceeds the tokens per minute.
 */
export function parseQuotaError(errorText: ErrorText, status: number | undefined): ParsedRejection | undefined {
  if (!isQuotaError(errorText, status)) return undefined
  const text = errorText.sentences.join('. ')
  const { limit, used } = findSizes(errorText.quantities, ['token'])
  const isTokensPerMinute = patterns.PER_MINUTE.test(text) && /token|tpm/.test(text) && !NON_INPUT_QUOTA.test(text)
  const requestSizePattern = new RegExp(
    `\\b(?:requested|request|prompt)(?: (?!used|current)[a-z]+){0,3}[ :=(~]{1,3}${used}\\b`,
  )
  return isTokensPerMinute && limit && used && used > limit && requestSizePattern.test(text)
    ? { kind: 'tokens', limit, used, appliesTo: 'minute' }
    : { kind: 'other' }
}
