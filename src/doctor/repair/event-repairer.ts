import { randomUUID } from 'node:crypto'
import { asRecord } from '../../core/json.ts'
import {
  getReplacedRange,
  REPAIR_ERROR_NAME,
  REPAIR_NOT_STARTED_CODE,
  type SessionEvent,
} from '../../dsh/log/events.ts'
import { estimateMessageTokens } from '../stock.ts'
import { MigrationCheck, removePlimsollField, type PendingCall } from './migration-check.ts'
import { renumberEvent } from './renumber.ts'

const NOT_STARTED_TEXT = 'The tool call was not started, so it has no result.'
const OUTCOME_UNKNOWN_TEXT = 'The tool call was started, but no result was recorded. Its outcome is unknown.'

/** Transforms a log's events, in order, into events that DSH can migrate. */
export class EventRepairer {
  readonly check: MigrationCheck
  readonly #logVersion: number
  /** Each original seq before which events were inserted, ascending, with the total inserted so far. */
  readonly #insertions: { readonly seq: number; readonly offset: number }[] = []
  /** The inserted results, by the new seq of the surface node that they follow. */
  readonly #resultsAfter = new Map<number, SessionEvent[]>()
  #lastAppendedSeq = -1

  constructor(logVersion: number) {
    this.#logVersion = logVersion
    this.check = new MigrationCheck(logVersion)
  }

  /** Returns the new seq of an event that `repair` has processed. */
  readonly mapSeq = (seq: number): number =>
    seq + (this.#insertions.findLast((insertion) => insertion.seq <= seq)?.offset ?? 0)

  /** Returns the events that replace `original`. */
  repair(original: SessionEvent): SessionEvent[] {
    const unansweredCalls = this.check.observe(original)
    const inserted = unansweredCalls.length > 0 ? this.#insertResults(original, unansweredCalls) : []
    const stripped = this.#logVersion === 0 ? removePlimsollField(original) : original
    const event = this.#insertions.length > 0 ? this.#extendRange(renumberEvent(stripped, this.mapSeq)) : stripped
    if (event.surfaceOp === 'append') this.#lastAppendedSeq = event.seq
    return [...inserted, event]
  }

  #insertResults(stepEnd: SessionEvent, calls: readonly PendingCall[]): SessionEvent[] {
    const {
      time,
      data: { turn, step },
    } = stepEnd
    const events: SessionEvent[] = []
    let nextSeq = this.mapSeq(stepEnd.seq)
    for (const {
      block: { id: callId, name, arguments: callArguments },
      startSeq,
    } of calls) {
      const hasStarted = startSeq !== undefined
      // DSH accepts a result of its own wording only, unless a `tool/call` event precedes it.
      const callSeq = hasStarted ? this.mapSeq(startSeq) : nextSeq++
      if (!hasStarted)
        events.push({
          type: 'tool/call',
          seq: callSeq,
          time,
          data: { turn, step, callId, name, arguments: callArguments },
        })
      const content = [{ type: 'text', text: hasStarted ? OUTCOME_UNKNOWN_TEXT : NOT_STARTED_TEXT }]
      const message = {
        id: randomUUID(),
        role: 'user',
        source: { kind: 'tool', callId },
        content: [{ type: 'tool-result', toolCallId: callId, content, isError: true }],
      }
      const error = { name: REPAIR_ERROR_NAME, code: hasStarted ? 'TOOL_OUTCOME_UNKNOWN' : REPAIR_NOT_STARTED_CODE }
      events.push({
        type: 'tool/result',
        seq: nextSeq++,
        time,
        data: { turn, step, message, error },
        sourceEventSeqs: [callSeq],
        surfaceOp: 'append',
      })
    }
    this.#insertions.push({ seq: stepEnd.seq, offset: nextSeq - stepEnd.seq })
    this.#resultsAfter.set(
      this.#lastAppendedSeq,
      events.filter(({ type }) => type === 'tool/result'),
    )
    return events
  }

  /** Makes a compaction that replaced an unanswered call also replace its inserted result. */
  #extendRange(event: SessionEvent): SessionEvent {
    const getResults = (seq: number): SessionEvent[] => this.#resultsAfter.get(seq) ?? []
    const addResults = (seqs: readonly number[]): number[] =>
      seqs.flatMap((seq) => [seq, ...getResults(seq).map((result) => result.seq)])

    if (event.type === 'compaction/summary') {
      const { shadowedSeqs, shadowedTokenCount } = event.data as { shadowedSeqs: number[]; shadowedTokenCount: number }
      const seqs = addResults(shadowedSeqs)
      const tokens = shadowedSeqs
        .flatMap(getResults)
        .reduce((sum, { data }) => sum + estimateMessageTokens(asRecord(data.message)), shadowedTokenCount)
      const shadowedRange = { start: seqs[0], end: seqs.at(-1) }
      return { ...event, data: { ...event.data, shadowedRange, shadowedSeqs: seqs, shadowedTokenCount: tokens } }
    }
    const range = getReplacedRange(event)
    if (range === undefined) return event
    if (event.type !== 'user/message') {
      // A rewritten node takes the position of its original, so the inserted results now follow it.
      this.#resultsAfter.set(event.seq, getResults(range.end))
      return event
    }
    const surfaceOp = asRecord(event.surfaceOp)
    return {
      ...event,
      surfaceOp: { ...surfaceOp, ['endSeq' in surfaceOp ? 'endSeq' : 'end']: addResults([range.end]).at(-1) },
      sourceEventSeqs: addResults(event.sourceEventSeqs ?? []),
    }
  }
}
