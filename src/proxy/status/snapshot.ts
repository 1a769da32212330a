// The JSON that a proxy serves and `plimsoll status --json` prints. Token counts are estimates.
import type { RequestEvent } from '../../http/request-event.ts'

export interface Counters {
  requests: number
  /** Requests that were sent with at least one fold, mask or clip. */
  editedRequests: number
  /** Requests for which the client received a status of 400 or more. */
  failedRequests: number
  compactions: number
  /** Token sums cover accepted requests only. */
  receivedTokens: number
  sentTokens: number
  savedTokens: number
}

export interface Totals extends Counters {
  conversations: number
}

export interface RequestSize {
  readonly tokens: number
  readonly messages: number
}

/** One request, or the peak sizes of `requestsPerSample` consecutive requests. */
export interface Sample {
  readonly received: RequestSize
  readonly sent: RequestSize
  readonly compactions: number
  readonly failedRequests: number
}

export interface ConversationStatus {
  /** Counts from 1, in order of first request. */
  readonly id: number
  readonly totals: Counters
  lastRequest: Omit<RequestEvent, 'conversation' | 'compacted'> & { readonly time: string }
  requestsPerSample: number
  samples: Sample[]
}

export interface StatusSnapshot {
  readonly pid: number
  /** The upstream's host and port. */
  readonly upstream: string
  readonly startedAt: string
  readonly totals: Totals
  /** The most recently active first. */
  readonly conversations: readonly ConversationStatus[]
}
