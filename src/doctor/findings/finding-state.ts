import { isSameRoute, type CompactionAttempt, type LoggedRequest, type Trace } from '../trace/trace.ts'
import type { Finding } from './finding.ts'

/** A compaction that frees a smaller fraction of the request is needed again within a step or two. */
const MIN_FREED_RATIO = 0.05

export function isEffectiveCompaction({ outcome, tokens, composition, isByPlimsoll }: CompactionAttempt): boolean {
  if (outcome !== 'succeeded') return false
  if (isByPlimsoll || !tokens) return true
  return tokens.range - tokens.checkpoint >= MIN_FREED_RATIO * composition.estimatedTokens
}

/** Returns whether the fault behind `failed`, the last request that it affected, still blocks the session. */
export function determineFindingState(trace: Trace, failed: LoggedRequest): Finding['state'] {
  if (trace.attempts.some((attempt) => attempt.seq > failed.seq && isEffectiveCompaction(attempt))) return 'past'
  if (!isSameRoute(trace.route, failed.route) || trace.route.window !== failed.route.window) return 'past'
  // Above the window, DSH accepts tool calls and fails only the response that would end the turn.
  const maxTokens = failed.failure?.kind === 'usage-over-window' ? (failed.route.window ?? Infinity) : Infinity
  const hasRecovered = trace.requests.some(
    ({ seq, failure, tokens }) => seq > failed.seq && !failure && tokens <= maxTokens,
  )
  return hasRecovered ? 'past' : 'fatal'
}
