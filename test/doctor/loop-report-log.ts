// A session built to the figures of the checkpoint-loop report, whose own log is not public.
import { LogWriter } from './log-writer.ts'

export const EVENT_COUNT = 240_312
export const FAILED_RANGES = {
  2089: 84,
  2084: 17,
  1981: 16,
  2073: 16,
  2128: 13,
  2019: 12,
  2145: 12,
  2137: 11,
  1983: 9,
  2158: 3,
}
export const ATTEMPTS = { 19: 1, 52: 1, 79: 1, 99: 1, 105: 15, 109: 26, 113: 27, 116: 28, 119: 22 }
export const OVERFLOWS = { 113: 269_446, 114: 273_041, 115: 279_779, 116: 291_217, 117: 291_541, 118: 295_610 }

// The report's tables leave 5 of the 198 failures and 99 of the 221 starts unassigned.
const OTHER_RANGES = { 2101: 3, 2110: 2 }
const OTHER_ATTEMPTS = { 106: 10, 107: 10, 108: 10, 110: 10, 111: 10, 112: 9, 114: 10, 115: 10, 117: 10, 118: 10 }
/** The report's 15 successes on a lone checkpoint and its 3 aborts occur at these intervals. */
const SUCCESS_INTERVAL = 14
const ABORT_INTERVAL = 71
const OVERFLOW = { code: 'CONTEXT_WINDOW_EXCEEDED', message: 'pi-ai detected context overflow for model "flash-1m"' }
const TURN_COUNT = 119

/** With `repeatCount` above 1, the session repeats after each resume, which multiplies the log's length. */
export function createLoopReportLog(repeatCount = 1): LogWriter {
  const log = new LogWriter({
    window: 262_144,
    model: 'flash-1m',
    header: { id: 'session-loop-report', agentPreset: 'standard' },
  })
  for (let round = 1; round <= repeatCount; round++) {
    if (round > 1) log.appendEvent('session/end-seed', {})
    if (round > 1) log.compact(log.surface.length, 2000)
    writeSession(log, round * EVENT_COUNT)
  }
  return log
}

function writeSession(log: LogWriter, events: number): void {
  const attemptsByTurn: Record<number, number> = { ...ATTEMPTS, ...OTHER_ATTEMPTS }
  const overflowByTurn: Record<number, number> = OVERFLOWS
  const ranges = Object.entries({ ...FAILED_RANGES, ...OTHER_RANGES }).flatMap(([tokens, count]) =>
    Array(count).fill(Number(tokens)),
  )
  let loopCount = 0
  let checkpointTokens = 2160
  const appendLoopAttempt = () => {
    if (++loopCount % ABORT_INTERVAL === 0) return log.failCompaction('Request was aborted')
    if (loopCount % SUCCESS_INTERVAL === 0) return log.compact(1, (checkpointTokens -= 2))
    const range = ranges.pop()
    return log.failCompactionAsNotSmaller(range, range + (ranges.length < 18 ? 2 : 0))
  }
  // As in the report: 33,000 lines for 240,000 events, written a few at a time.
  const stream = () => {
    for (let row = 0; row < 24; row++) {
      log.appendChunks(8)
      if (row % 3 === 2) log.flush()
    }
  }

  log.tokens = 9000
  let compactableNodeCount = 0
  for (let turn = 1; turn <= TURN_COUNT; turn++) {
    const attempts = attemptsByTurn[turn] ?? 0
    const steps = turn < 105 ? 9 : attempts - (turn in overflowByTurn || turn === TURN_COUNT ? 1 : 0)
    const next = [19, 52, 79, 99, 105].find((laterTurn) => laterTurn > turn)
    const targetTokens = next
      ? log.tokens + (209_000 - log.tokens) / (next - turn)
      : (overflowByTurn[turn] ?? log.tokens + 6500)
    const hasCompaction = turn < 105 && attempts === 1
    log.startTurn()
    if (hasCompaction) {
      log.compact(compactableNodeCount, checkpointTokens)
      log.tokens = turn === 99 ? 120_000 : 55_000
    }
    const growth = hasCompaction ? 500 : Math.floor((targetTokens - log.tokens) / (steps + 1))
    for (let step = 0; step < steps; step++) {
      if (turn >= 105) appendLoopAttempt()
      log.tokens += growth
      const isUnanswered = turn === 88 && step === 0
      if (turn <= 88 && step === 0) compactableNodeCount = log.surface.length - 1
      log.completeStep({ results: isUnanswered ? 0 : 1, resultSize: Math.max(40, 4 * growth - 120), stream })
    }
    if (turn in overflowByTurn) {
      log.tokens = overflowByTurn[turn]!
      log.failRequest(OVERFLOW, { hasUsage: true })
      appendLoopAttempt()
    }
    if (turn < TURN_COUNT) log.endTurn(turn in overflowByTurn ? OVERFLOW : undefined)
  }
  log.appendChunks(events - 1 - log.seq)
  log.startCompaction()
}
