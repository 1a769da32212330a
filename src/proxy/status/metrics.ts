import type { Totals } from './snapshot.ts'

const COUNTERS: Record<keyof Totals, readonly [name: string, help: string]> = {
  conversations: ['conversations', 'Conversations seen.'],
  requests: ['requests', 'Model requests received.'],
  editedRequests: ['edited_requests', 'Requests sent with a fold, mask or clip.'],
  failedRequests: ['failed_requests', 'Requests answered with a status of 400 or more.'],
  compactions: ['compactions', 'Compactions made.'],
  receivedTokens: ['received_tokens', 'Estimated input tokens of accepted requests, before compaction.'],
  sentTokens: ['sent_tokens', 'Estimated input tokens of accepted requests, after compaction.'],
  savedTokens: ['saved_tokens', 'Estimated input tokens that compaction removed from accepted requests.'],
}

/** Renders `totals` in the Prometheus text format, version 0.0.4. */
export const renderMetrics = (totals: Totals): string =>
  Object.entries(COUNTERS)
    .map(([key, [name, help]]) => {
      const metric = `plimsoll_${name}_total`
      return `# HELP ${metric} ${help}\n# TYPE ${metric} counter\n${metric} ${totals[key as keyof Totals]}\n`
    })
    .join('')
