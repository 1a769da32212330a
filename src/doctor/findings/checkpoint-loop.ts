import { formatCount } from '../../core/text.ts'
import { formatRange, formatTurnRange } from '../format.ts'
import { maxBy } from '../max-by.ts'
import type { CompactionAttempt, Trace } from '../trace/trace.ts'
import { isEffectiveCompaction } from './finding-state.ts'
import { listEvidence, type Finding } from './finding.ts'
import { explainLoop } from './loop-cause.ts'
import { NO_ACTION, suggestPlugin } from './remediation.ts'

/** Above its threshold the stock engine tries at every step, so a longer gap between attempts ends a loop. */
const MAX_REQUESTS_BETWEEN_ATTEMPTS = 20
const MIN_REPEATS = 3
/** Higher, because a first range may only be too small so far. */
const MIN_REPEATS_WITHOUT_CHECKPOINT = 5

const isRepeat = ({ reason, replacedOnlyCheckpoint }: CompactionAttempt): boolean =>
  reason === 'not-smaller' || replacedOnlyCheckpoint === true

/** Returns the runs of automatic compactions that could not shrink their range. */
export function findLoops(attempts: readonly CompactionAttempt[]): CompactionAttempt[][] {
  const runs: CompactionAttempt[][] = [[]]
  for (const attempt of attempts) {
    const previous = runs.at(-1)!.at(-1)
    if (previous && attempt.requestIndex - previous.requestIndex > MAX_REQUESTS_BETWEEN_ATTEMPTS) runs.push([])
    if (isEffectiveCompaction(attempt)) runs.push([])
    else if (!attempt.isManual) runs.at(-1)!.push(attempt)
  }
  return runs.filter((run) => {
    const repeats = run.filter(isRepeat)
    const repeatsWithCheckpoint = repeats.filter(({ composition }) => composition.hasCheckpoint)
    return repeatsWithCheckpoint.length >= MIN_REPEATS || repeats.length >= MIN_REPEATS_WITHOUT_CHECKPOINT
  })
}

export function findCheckpointLoop(trace: Trace): Finding | undefined {
  const attempts = findLoops(trace.attempts).flat()
  const lastAttempt = attempts.at(-1)
  if (lastAttempt === undefined) return undefined
  const repeats = attempts.filter(isRepeat)
  const failed = attempts.filter(({ reason }) => reason === 'not-smaller')
  const rangeTokens = failed.flatMap(({ tokens }) => tokens?.range ?? [])
  const savings = attempts
    .filter(({ outcome }) => outcome === 'succeeded')
    .map(({ tokens }) => (tokens ? tokens.range - tokens.checkpoint : 0))
  const maxSaving = maxBy(savings, (tokens) => tokens)
  const { cause, explanation } = explainLoop(repeats)
  const isResolved =
    trace.requests.length - lastAttempt.requestIndex > MAX_REQUESTS_BETWEEN_ATTEMPTS ||
    trace.attempts.some((attempt) => attempt.seq > lastAttempt.seq && isEffectiveCompaction(attempt))
  const rangeSizes = rangeTokens.length === 0 ? '' : `, of ${formatRange(rangeTokens)} tokens`
  return {
    kind: 'checkpoint-loop',
    confidence: repeats.length >= 2 * MIN_REPEATS ? 'certain' : 'likely',
    state: isResolved ? 'past' : 'ongoing',
    cause,
    summary: `${formatCount(attempts.length, 'compaction')} in ${formatTurnRange(attempts)} freed almost nothing.`,
    evidence: listEvidence(
      failed.length > 0 &&
        `${formatCount(failed.length, 'time')} the summary was no smaller than its range${rangeSizes}.`,
      maxSaving !== undefined &&
        `${formatCount(savings.length, 'time')} it succeeded and saved at most ${formatCount(maxSaving, 'token')}.`,
      explanation,
    ),
    cure: [isResolved && trace.usesPlimsoll ? NO_ACTION : suggestPlugin(trace)],
  }
}
