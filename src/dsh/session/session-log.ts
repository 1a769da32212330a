import { getEventMessage, type EventAt, type Message, type SessionEvent } from '../log/events.ts'
import { createHandleResolver } from '../log/handles.ts'
import type { HostApi, Session } from '../versions/host.ts'
import { MessageReader } from './read-message.ts'

/** Reads a live session's log in any DSH version. No method rescans it. */
export class SessionLog {
  readonly session: Session
  readonly reader: MessageReader
  readonly eventAt: EventAt
  #scannedCount = 0
  #isLocked = false
  #openTurn: number | null = null
  #lastFailedTurnEndSeq = -1

  constructor(host: HostApi, session: Session) {
    this.session = session
    this.eventAt = (seq) => host.getEvent(session, seq)
    this.reader = new MessageReader({
      eventAt: this.eventAt,
      getHandle: createHandleResolver(this.eventAt, session.seq),
      parentSessionId: session.header?.parentSession,
    })
  }

  /** Returns the message at `seq` as it is sent, with offloaded images marked. */
  readonly messageAt = (seq: number): Message => {
    const event = this.eventAt(seq)!
    return this.session.deriveEventMessage?.(event) ?? getEventMessage(event)
  }

  /** Whether a compaction has started and not ended. */
  isLocked(): boolean {
    this.#scanNewEvents()
    return this.#isLocked
  }

  getOpenTurn(): number | null {
    this.#scanNewEvents()
    return this.#openTurn
  }

  /** Whether the event at `seq` precedes the end of a turn whose error the user has seen. */
  precedesFailedTurnEnd(seq: number): boolean {
    this.#scanNewEvents()
    return seq < this.#lastFailedTurnEndSeq
  }

  *iterateNewestFirst(): Generator<SessionEvent> {
    for (let seq = this.session.seq - 1; seq >= 0; seq--) yield this.eventAt(seq)!
  }

  #scanNewEvents(): void {
    for (const eventCount = this.session.seq; this.#scannedCount < eventCount; this.#scannedCount++) {
      const { type, seq, data } = this.eventAt(this.#scannedCount)!
      if (type === 'compaction/start') this.#isLocked = true
      // A resume appends `session/end-seed`. An earlier lock has no owner any more.
      else if (type === 'compaction/end' || type === 'session/end-seed') this.#isLocked = false
      else if (type === 'turn/start') this.#openTurn = data.turn as number
      else if (type === 'turn/end') {
        this.#openTurn = null
        if ((data.reason as { kind?: string } | null)?.kind === 'error') this.#lastFailedTurnEndSeq = seq
      }
    }
  }
}
