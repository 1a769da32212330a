import { formatCount } from '../../core/text.ts'
import type { Trace } from '../trace/trace.ts'
import type { Finding } from './finding.ts'

/** Detects a `compaction/start` with no end. It holds DSH's compaction lock until the session is resumed. */
export function findUnclosedCompaction(trace: Trace): Finding | undefined {
  const unclosed = trace.attempts.filter(({ outcome }) => outcome === 'unclosed')
  const last = unclosed.at(-1)
  if (last === undefined) return undefined
  const wasResumed = trace.lastResumeSeq > last.seq
  const harmless = wasResumed || trace.attempts.at(-1) !== last
  const hasLaterTurns = trace.lastTurnSeq > last.seq
  const describeLock = (): string => {
    if (wasResumed) return 'The session was resumed afterwards, which released the lock.'
    if (harmless) return 'A later compaction started, so the lock is no longer held.'
    if (hasLaterTurns) return 'Later turns ran without a resume, so the lock has blocked every compaction since.'
    return 'DSH was stopped during the summary, or is still generating it. No resume has followed.'
  }
  return {
    kind: 'unclosed-compaction',
    confidence: harmless || hasLaterTurns ? 'certain' : 'likely',
    state: harmless ? 'past' : 'ongoing',
    harmless,
    seqs: unclosed.map(({ seq }) => seq),
    summary: `${formatCount(unclosed.length, 'compaction')} started and never ended (${unclosed.length > 1 ? 'the last in ' : ''}turn ${last.turn}, seq ${last.seq}).`,
    evidence: [describeLock()],
    cure: [{ text: harmless ? 'None needed.' : 'Restart DSH and resume the session, which releases the lock.' }],
  }
}
