// Text that the status page and the terminal output share.
import { formatCount, formatInteger } from '../../core/text.ts'
import type { ConversationStatus, Counters } from './snapshot.ts'

export const formatSavedPercent = ({ savedTokens, receivedTokens }: Counters): string =>
  `${Math.round((100 * savedTokens) / Math.max(1, receivedTokens))}%`

/** For example "120 requests, 3 compactions, about 1,200,000 tokens saved (62%)". */
export function formatTotals(totals: Counters): string {
  const { requests, failedRequests, compactions, savedTokens } = totals
  return [
    formatCount(requests, 'request') + (failedRequests > 0 ? ` (${formatInteger(failedRequests)} failed)` : ''),
    formatCount(compactions, 'compaction'),
    savedTokens > 0 && `about ${formatCount(savedTokens, 'token')} saved (${formatSavedPercent(totals)})`,
  ]
    .filter(Boolean)
    .join(', ')
}

export function describeLastRequest({ lastRequest: { received, sent, status } }: ConversationStatus): string {
  const formatChange = (measure: 'tokens' | 'messages', noun: string): string =>
    (received[measure] === sent[measure] ? '' : `${formatInteger(received[measure])} → `) +
    formatCount(sent[measure], noun)
  return `${formatChange('tokens', 'token')}, ${formatChange('messages', 'message')}, HTTP ${status}`
}

/** Returns the limits of the last request, without a token limit that only repeats the window. */
export function listLimits({
  lastRequest: { limits },
}: ConversationStatus): ConversationStatus['lastRequest']['limits'] {
  const window = limits.find(({ name }) => name === 'window')?.value
  return limits.filter(({ name, value }) => name !== 'tokens' || value !== window)
}

/** For example "5 min ago". `time` is in ISO format. */
export function formatAge(time: string): string {
  const seconds = Math.max(0, Math.floor((Date.now() - Date.parse(time)) / 1000))
  if (seconds < 120) return `${seconds} s ago`
  return seconds < 7200 ? `${Math.floor(seconds / 60)} min ago` : `${Math.floor(seconds / 3600)} h ago`
}
