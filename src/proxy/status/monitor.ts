import type { RequestEvent } from '../../http/request-event.ts'
import type { ConversationStatus, Counters, RequestSize, Sample, StatusSnapshot, Totals } from './snapshot.ts'

export const MAX_CONVERSATIONS = 50
/** Must be even, because samples are merged in pairs. */
export const MAX_SAMPLES = 400

/** Aggregates a proxy's requests in bounded memory. */
export class StatusMonitor {
  readonly #upstream: string
  readonly #startedAt = new Date().toISOString()
  readonly #totals: Totals = { conversations: 0, ...createCounters() }
  readonly #byIdentity = new WeakMap<object, ConversationStatus>()
  /** The least recently active first. */
  readonly #listed = new Set<ConversationStatus>()

  /** @param upstream The upstream's host and port. */
  constructor(upstream: string) {
    this.#upstream = upstream
  }

  record(event: RequestEvent): void {
    const { route, received, sent, edits, status, limits } = event
    const lastRequest = { time: new Date().toISOString(), route, status, received, sent, edits, limits }
    const conversation = this.#byIdentity.get(event.conversation) ?? {
      id: ++this.#totals.conversations,
      totals: createCounters(),
      lastRequest,
      requestsPerSample: 1,
      samples: [],
    }
    this.#byIdentity.set(event.conversation, conversation)
    conversation.lastRequest = lastRequest
    appendSample(conversation, event)
    incrementCounters(conversation.totals, event)
    incrementCounters(this.#totals, event)
    this.#markActive(conversation)
  }

  getTotals(): Totals {
    return { ...this.#totals }
  }

  /** The result shares state with the monitor, so serialize it before the next `record` call. */
  getSnapshot(): StatusSnapshot {
    return {
      pid: process.pid,
      upstream: this.#upstream,
      startedAt: this.#startedAt,
      totals: this.getTotals(),
      conversations: [...this.#listed].toReversed(),
    }
  }

  #markActive(conversation: ConversationStatus): void {
    this.#listed.delete(conversation)
    if (this.#listed.size === MAX_CONVERSATIONS) {
      // Agents send many one-off requests, such as for titles, which must not evict the long conversations.
      const candidates = [...this.#listed]
      this.#listed.delete(candidates.find(({ totals }) => totals.requests === 1) ?? candidates[0]!)
    }
    this.#listed.add(conversation)
  }
}

const createCounters = (): Counters => ({
  requests: 0,
  editedRequests: 0,
  failedRequests: 0,
  compactions: 0,
  receivedTokens: 0,
  sentTokens: 0,
  savedTokens: 0,
})

const hasFailed = ({ status }: RequestEvent): boolean => status >= 400

function incrementCounters(counters: Counters, event: RequestEvent): void {
  const { received, sent, edits, compacted } = event
  counters.requests += 1
  if (edits.folded + edits.masked + edits.clipped > 0) counters.editedRequests += 1
  if (compacted) counters.compactions += 1
  if (hasFailed(event)) {
    counters.failedRequests += 1
    return
  }
  counters.receivedTokens += received.tokens
  counters.sentTokens += sent.tokens
  counters.savedTokens += Math.max(0, received.tokens - sent.tokens)
}

/** Call before `conversation.totals` counts `event`. Halves the resolution when `samples` is full. */
function appendSample(conversation: ConversationStatus, event: RequestEvent): void {
  const { samples, totals, requestsPerSample } = conversation
  const sample: Sample = {
    received: { tokens: event.received.tokens, messages: event.received.messages },
    sent: { tokens: event.sent.tokens, messages: event.sent.messages },
    compactions: Number(event.compacted),
    failedRequests: Number(hasFailed(event)),
  }
  if (totals.requests % requestsPerSample !== 0) samples.push(mergeSamples(samples.pop()!, sample))
  else if (samples.length < MAX_SAMPLES) samples.push(sample)
  else {
    const merged = Array.from({ length: MAX_SAMPLES / 2 }, (_, index) =>
      mergeSamples(samples[2 * index]!, samples[2 * index + 1]!),
    )
    conversation.samples = [...merged, sample]
    conversation.requestsPerSample *= 2
  }
}

const mergeSizes = (a: RequestSize, b: RequestSize): RequestSize => ({
  tokens: Math.max(a.tokens, b.tokens),
  messages: Math.max(a.messages, b.messages),
})

const mergeSamples = (a: Sample, b: Sample): Sample => ({
  received: mergeSizes(a.received, b.received),
  sent: mergeSizes(a.sent, b.sent),
  compactions: a.compactions + b.compactions,
  failedRequests: a.failedRequests + b.failedRequests,
})
