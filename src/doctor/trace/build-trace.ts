import { asRecord } from '../../core/json.ts'
import { asCount } from '../../dsh/log/fields.ts'
import type { LogEvent } from '../../dsh/log/formats/log-format.ts'
import type { Damage } from '../../dsh/log/lines.ts'
import { readLog, type LogHeader } from '../../dsh/log/reader.ts'
import { MigrationCheck } from '../repair/migration-check.ts'
import { findOpenAttempt, recordCheckpoint, recordCompactionEvent } from './compactions.ts'
import { readErrorCode } from './failure.ts'
import { RequestRecorder } from './requests.ts'
import { Surface } from './surface.ts'
import type { Trace, TurnCounts } from './trace.ts'

const MAX_RECORDED_DAMAGE = 20

/** Reads a log once. Memory is proportional to the surface and the number of requests, not to the file. */
export function buildTrace(path: string, onProgress?: (fraction: number) => void): Trace {
  const onDamage = (damage: Damage): void => {
    if (trace.damageCount++ < MAX_RECORDED_DAMAGE) trace.damage.push(damage)
  }
  const log = readLog(path, { onDamage, onProgress })
  const trace = createTrace(log.header)
  const requestRecorder = new RequestRecorder(trace)
  const seedLength = asCount(log.header.seedLength) ?? 0
  let expectedSeq = 0
  let turn = 0
  let isStepOpen = false

  function recordEvent(event: LogEvent): void {
    const { type, seq, data } = event
    if (type.startsWith('turn/') || type.startsWith('step/')) isStepOpen = type === 'step/start'
    turn = asCount(data.turn) ?? turn
    trace.migration.observe(event)
    requestRecorder.record(event, turn)
    if (event.surfaceOp !== undefined) recordCheckpoint(trace, event, trace.surface.apply(event, turn))
    else if (type.startsWith('compaction/')) recordCompactionEvent(trace, event, turn, requestRecorder.meter)
    else if (type === 'turn/end') countTurnEnd(trace.turns, data.reason)
    else if (type === 'session/end-seed') trace.lastResumeSeq = seq
    else if (type === 'turn/start') {
      trace.turns.started += 1
      trace.lastTurnSeq = seq
    }
  }

  for (const event of log.events) {
    if (event.seq > expectedSeq) handleMissingEvents(trace)
    expectedSeq = event.seq + (event.packedCount ?? 1)
    trace.eventCount += event.packedCount ?? 1
    trace.lastEventTime = asCount(event.time) ?? trace.lastEventTime
    try {
      recordEvent(event)
    } catch (error) {
      // A message can be nested deeply enough to overflow the stack.
      if (!(error instanceof RangeError)) throw error
      onDamage({ kind: 'missing-events', at: event.seq })
      handleMissingEvents(trace)
    }
    if (expectedSeq === seedLength) discardInheritedActivity(trace, seedLength)
    if (event.type === 'session/end-seed' && event.data.inherited === true) discardInheritedActivity(trace, event.seq)
  }
  // The tools may still be running. After a crash, DSH adds their results on resume.
  if (isStepOpen) trace.surface.assumeAnswered()
  return trace
}

const createTurnCounts = (): TurnCounts => ({ started: 0, completed: 0, interrupted: 0, errors: {} })

const createTrace = (header: LogHeader): Trace => ({
  header,
  surface: new Surface(),
  migration: new MigrationCheck(header.version),
  damage: [],
  damageCount: 0,
  eventCount: 0,
  inheritedEventCount: 0,
  pruneCount: 0,
  requests: [],
  attempts: [],
  turns: createTurnCounts(),
  route: { provider: '', model: '', window: undefined },
  lastResumeSeq: -1,
  lastTurnSeq: -1,
  lastEventTime: undefined,
  usesPlimsoll: false,
})

function countTurnEnd(turns: TurnCounts, reason: unknown): void {
  const { kind, error } = asRecord(reason)
  if (kind === 'completed' || kind === 'interrupted') turns[kind] += 1
  if (kind !== 'error') return
  const code = readErrorCode(asRecord(error))
  turns.errors[code] = (turns.errors[code] ?? 0) + 1
}

/** The missing events may include a tool result or a `compaction/end`, so neither is reported as absent. */
function handleMissingEvents(trace: Trace): void {
  trace.surface.assumeAnswered()
  trace.migration.assumeAnswered()
  const attempt = findOpenAttempt(trace)
  if (attempt) attempt.outcome = 'unknown'
}

function discardInheritedActivity(trace: Trace, inheritedEventCount: number): void {
  Object.assign(trace, { inheritedEventCount, requests: [], attempts: [], turns: createTurnCounts(), pruneCount: 0 })
}
