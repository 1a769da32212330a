import { asRecord, filterRecords, omitFields, type JsonObject } from '../../core/json.ts'
import { getEventMessage, type SessionEvent } from '../../dsh/log/events.ts'
import { DSH_0_2_LOG_VERSION } from '../stock.ts'

export interface PendingCall {
  /** The `tool-call` block of the assistant message. */
  readonly block: JsonObject
  /** The seq of its `tool/call` event, if the tool started. */
  startSeq?: number
}

/** Counts the two conditions under which DSH refuses to migrate a log. */
export class MigrationCheck {
  /** Fields that Plimsoll 0.1.0 added to DSH's events. Only the migration from version 0 rejects unknown fields. */
  plimsollFields = 0
  /** Tool calls that have no result at the end of their step. */
  unansweredCalls = 0
  readonly #logVersion: number
  readonly #pendingCalls = new Map<unknown, PendingCall>()

  constructor(logVersion: number) {
    this.#logVersion = logVersion
  }

  get isBlocked(): boolean {
    return this.#logVersion < DSH_0_2_LOG_VERSION && this.plimsollFields + this.unansweredCalls > 0
  }

  /** Call for each event in order. Returns the calls that `event`, if it ends a step, leaves unanswered. */
  observe(event: SessionEvent): readonly PendingCall[] {
    const { type, seq, data } = event
    if (this.#logVersion === 0 && removePlimsollField(event) !== event) this.plimsollFields += 1
    if (type === 'step/end') {
      const calls = [...this.#pendingCalls.values()]
      this.unansweredCalls += calls.length
      this.#pendingCalls.clear()
      return calls
    }
    const message = asRecord(event.surfaceOp === 'append' && getEventMessage(event))
    if (type === 'tool/result') this.#pendingCalls.delete(asRecord(message.source).callId)
    else if (type === 'tool/call' && this.#pendingCalls.has(data.callId))
      this.#pendingCalls.get(data.callId)!.startSeq = seq
    else if (type === 'assistant/message') {
      for (const block of filterRecords(message.content))
        if (block.type === 'tool-call') this.#pendingCalls.set(block.id, { block })
    }
    return []
  }

  /** Forgets the open step's calls. Use it when their results may be lost. */
  assumeAnswered(): void {
    this.#pendingCalls.clear()
  }
}

/** Returns `event` without Plimsoll 0.1.0's field, or the same object if it has none. */
export function removePlimsollField(event: SessionEvent): SessionEvent {
  const { type, data } = event
  if (type === 'compaction/summary' && 'plimsoll' in data) return { ...event, data: omitFields(data, ['plimsoll']) }
  if (type === 'user/message' && 'plimsoll' in asRecord(data.source))
    return { ...event, data: { ...data, source: omitFields(asRecord(data.source), ['plimsoll']) } }
  return event
}
