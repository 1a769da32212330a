import { isRecord } from '../../core/json.ts'
import { isPlimsollCheckpoint } from '../../dsh/log/checkpoints.ts'
import type { SessionEvent } from '../../dsh/log/events.ts'
import { asText } from '../../dsh/log/fields.ts'
import { estimateMessageTokens } from '../stock.ts'
import { measureComposition, type TokenMeter } from './composition.ts'
import { parseFailure } from './failure.ts'
import { readMessageSafely, type SurfaceNode } from './surface.ts'
import type { CompactionAttempt, FailureReason, Trace } from './trace.ts'

const NOT_SMALLER_PATTERN = /^summary is not smaller[^(]{0,60}(?:\((\d{1,9}) [a-z ]{0,40}>= (\d{1,9})\))?/
const REASON_PATTERNS: readonly (readonly [FailureReason, RegExp])[] = [
  ['not-smaller', NOT_SMALLER_PATTERN],
  ['truncated', /^summarization truncated/],
  ['empty', /^summarization produced no text/],
  ['rejected', /^[45]\d\d\b/],
  ['changed', /^compaction: .{0,60}changed/],
  ['aborted', /^.{0,60}(?:abort|cancel)/i],
]

/** Adds a `compaction/*` event to `trace`. DSH's lock allows one open compaction at a time. */
export function recordCompactionEvent(trace: Trace, event: SessionEvent, turn: number, meter: TokenMeter): void {
  const { type, seq, data } = event
  if (type === 'compaction/prune') trace.pruneCount += 1
  if (type === 'compaction/start') {
    trace.attempts.push({
      seq,
      turn,
      requestIndex: trace.requests.length,
      isManual: data.turn === null || data.sourceCommandId !== undefined,
      composition: measureComposition(trace.surface, meter, trace.route.window),
      outcome: 'unclosed',
    })
  }
  const attempt = findOpenAttempt(trace)
  if (attempt === undefined) return
  if (type === 'compaction/summary') attempt.isByPlimsoll = trace.usesPlimsoll = isRecord(data.plimsoll)
  if (type !== 'compaction/end') return
  if (data.error === undefined) attempt.outcome = 'succeeded'
  else recordFailure(attempt, asText(data.error))
  // Only the stock engine fails in this way.
  if (attempt.reason === 'not-smaller') trace.usesPlimsoll = false
}

/** Updates the open attempt if `event`, which replaced the nodes `replaced`, is its checkpoint. */
export function recordCheckpoint(trace: Trace, event: SessionEvent, replaced: readonly SurfaceNode[]): void {
  const attempt = findOpenAttempt(trace)
  if (attempt === undefined || event.type !== 'user/message' || replaced.length === 0) return
  const range = replaced.reduce((sum, node) => sum + node.tokens, 0)
  attempt.tokens = { range, checkpoint: estimateMessageTokens(event.data) }
  attempt.replacedOnlyCheckpoint = replaced.length === 1 && replaced[0]!.isCheckpoint
  if (isPlimsollCheckpoint(readMessageSafely(event))) attempt.isByPlimsoll = trace.usesPlimsoll = true
}

export function findOpenAttempt({ attempts, lastResumeSeq }: Trace): CompactionAttempt | undefined {
  const attempt = attempts.at(-1)
  const isOpen = attempt?.outcome === 'unclosed' || attempt?.outcome === 'unknown'
  return isOpen && attempt.seq > lastResumeSeq ? attempt : undefined
}

function recordFailure(attempt: CompactionAttempt, message: string): void {
  attempt.outcome = 'failed'
  attempt.reason = REASON_PATTERNS.find(([, pattern]) => pattern.test(message))?.[0] ?? 'other'
  if (attempt.reason === 'rejected' || attempt.reason === 'other') attempt.failure = parseFailure({ message })
  const [, checkpoint, range] = NOT_SMALLER_PATTERN.exec(message) ?? []
  if (range !== undefined) attempt.tokens = { range: Number(range), checkpoint: Number(checkpoint) }
}
