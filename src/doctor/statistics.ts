// The field names of these types are part of `doctor --json`.
import { isTokenOverflow } from './findings/overflow.ts'
import { maxBy } from './max-by.ts'
import { wasAccepted, type CompactionAttempt, type FailureReason, type Trace } from './trace/trace.ts'

export interface CompactionStatistics {
  readonly started: number
  /** Compactions that succeeded. */
  readonly landed: number
  readonly failed: number
  readonly unclosed: number
  readonly manual: number
  readonly byPlimsoll: number
  readonly prunes: number
  readonly failedByReason: Partial<Record<FailureReason, number>>
  /** Failed summaries of exactly their range's size. */
  readonly failedAtEqualSize: number
  readonly longestRunOfFailures: number
  readonly landedOnLoneCheckpoint: number
  /** Summaries that a model wrote and DSH discarded. */
  readonly wastedModelCalls: number
  readonly attemptsByTurn: readonly { readonly turn: number; readonly attempts: number }[]
  /** The most frequent first. */
  readonly failedRanges: readonly { readonly tokens: number; readonly failures: number }[]
}

export interface UsageStatistics {
  readonly window: number | null
  readonly requests: number
  readonly failedRequests: number
  /** The maximums among accepted requests. */
  readonly mostTokens: number
  readonly mostMessages: number
  readonly overflows: readonly Overflow[]
}

interface Overflow {
  readonly turn: number
  readonly tokens: number
  /** False if `tokens` is an estimate. */
  readonly counted: boolean
  readonly window: number | null
}

const DISCARDED_SUMMARY_REASONS = new Set<unknown>(['not-smaller', 'truncated', 'empty', 'changed'])

const countOccurrences = <Key>(keys: readonly Key[]): [Key, number][] =>
  [...Map.groupBy(keys, (key) => key)].map(([key, group]) => [key, group.length])

export function computeCompactionStatistics({ attempts, pruneCount }: Trace): CompactionStatistics {
  const countAttempts = (predicate: (attempt: CompactionAttempt) => unknown): number =>
    attempts.filter(predicate).length
  const failed = attempts.filter(({ outcome }) => outcome === 'failed')
  let runLength = 0
  let longestRunOfFailures = 0
  for (const { outcome } of attempts) {
    runLength = outcome === 'failed' ? runLength + 1 : 0
    longestRunOfFailures = Math.max(longestRunOfFailures, runLength)
  }
  return {
    started: attempts.length,
    landed: countAttempts(({ outcome }) => outcome === 'succeeded'),
    failed: failed.length,
    unclosed: countAttempts(({ outcome }) => outcome === 'unclosed'),
    manual: countAttempts(({ isManual }) => isManual),
    byPlimsoll: countAttempts(({ isByPlimsoll }) => isByPlimsoll),
    prunes: pruneCount,
    failedByReason: Object.fromEntries(
      countOccurrences(failed.map(({ reason }) => reason)).toSorted((a, b) => b[1] - a[1]),
    ),
    failedAtEqualSize: failed.filter(({ tokens }) => tokens && tokens.checkpoint === tokens.range).length,
    longestRunOfFailures,
    landedOnLoneCheckpoint: countAttempts(
      (attempt) => attempt.outcome === 'succeeded' && attempt.replacedOnlyCheckpoint,
    ),
    wastedModelCalls: countAttempts(({ reason }) => DISCARDED_SUMMARY_REASONS.has(reason)),
    attemptsByTurn: countOccurrences(attempts.map(({ turn }) => turn)).map(([turn, count]) => ({
      turn,
      attempts: count,
    })),
    failedRanges: countOccurrences(failed.flatMap(({ tokens }) => tokens?.range ?? []))
      .toSorted((a, b) => b[1] - a[1] || a[0] - b[0])
      .map(([tokens, failures]) => ({ tokens, failures })),
  }
}

export function computeUsageStatistics({ requests, route }: Trace): UsageStatistics {
  const accepted = requests.filter(wasAccepted)
  return {
    window: route.window ?? null,
    requests: requests.length,
    failedRequests: requests.filter(({ failure }) => failure).length,
    mostTokens: maxBy(accepted, ({ tokens }) => tokens)?.tokens ?? 0,
    mostMessages: maxBy(accepted, ({ messages }) => messages)?.messages ?? 0,
    overflows: requests.filter(isTokenOverflow).map((request) => ({
      turn: request.turn,
      tokens: request.tokens,
      counted: request.hasReportedUsage,
      window: request.route.window ?? null,
    })),
  }
}
