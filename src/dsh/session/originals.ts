// Reads the unedited messages behind stubs and checkpoints.
import type { CheckpointOptions, SessionFacts } from '../../core/checkpoint/build.ts'
import type { HistoryMessage } from '../../core/history.ts'
import { cleanSummaryText } from '../../summary/validation.ts'
import {
  findOriginalEvent,
  findSummaryEvent,
  getReplacedEvents,
  isPlimsollCheckpointEvent,
  isReplacement,
  readSummaryOutput,
} from '../log/checkpoints.ts'
import { getEventMessage, type EventAt, type SessionEvent } from '../log/events.ts'
import { createHandleResolver, hasHandle } from '../log/handles.ts'
import { isRestoredByHost, MessageReader } from './read-message.ts'
import type { SessionLog } from './session-log.ts'

/** The inputs of the last checkpoint. With them, the next fold does not read its originals again. */
export interface CheckpointCache {
  readonly seq: number
  readonly facts: SessionFacts
  readonly summary: string | undefined
}

/** Whether `event` has content of its own. Stock's checkpoints have; Plimsoll's are derived from other messages. */
export const isRecallable = (event: SessionEvent): boolean => hasHandle(event) && !isPlimsollCheckpointEvent(event)

/**
 * Reads the recallable messages of a stored log, with the handles that the plugin gives them.
 * @param onDamage Called for each message event that is malformed, and skipped.
 */
export function readOriginalMessages(events: Iterable<SessionEvent>, onDamage: () => void): HistoryMessage[] {
  const eventsBySeq = new Map<number, SessionEvent>()
  let eventCount = 0
  for (const event of events) {
    eventsBySeq.set(event.seq, event)
    eventCount = Math.max(eventCount, event.seq + 1)
  }
  const eventAt: EventAt = (seq) => eventsBySeq.get(seq)
  const reader = new MessageReader({ eventAt, getHandle: createHandleResolver(eventAt, eventCount) })
  const originals: HistoryMessage[] = []
  for (const event of eventsBySeq.values()) {
    try {
      if (isRecallable(event)) originals.push(reader.readOriginal(event))
    } catch {
      onDamage()
    }
  }
  return originals
}

/**
 * Returns the originals of a range of the surface, and the last summary in it. Each checkpoint is expanded to the
 * messages that it replaced, which restores what an earlier summary dropped.
 */
export function collectOriginals(
  { eventAt, reader }: SessionLog,
  range: readonly HistoryMessage[],
  cache: CheckpointCache | undefined,
): Pick<CheckpointOptions, 'originals' | 'previousFacts' | 'summary'> {
  const previous = range[0]?.id === cache?.seq ? cache : undefined
  let summary = previous?.summary
  const originals: HistoryMessage[] = []
  // An explicit stack, because a long session nests thousands of checkpoints.
  const stack = range
    .slice(previous ? 1 : 0)
    .map(({ id }) => ({ event: eventAt(id)!, isExpanded: false }))
    .reverse()
  while (stack.length > 0) {
    const { event, isExpanded } = stack.pop()!
    if (event.type !== 'user/message' || !isReplacement(event)) {
      if (!isRestoredByHost(getEventMessage(event)))
        originals.push(reader.readOriginal(findOriginalEvent(event, eventAt)))
    } else if (!isExpanded) {
      stack.push({ event, isExpanded: true })
      for (const replaced of getReplacedEvents(event, eventAt).reverse())
        stack.push({ event: replaced, isExpanded: false })
    } else if (isPlimsollCheckpointEvent(event)) {
      const summaryEvent = findSummaryEvent(event, eventAt)
      const output = summaryEvent && readSummaryOutput(summaryEvent)
      if (output !== undefined) summary = cleanSummaryText(output)
    } else {
      // Another engine's checkpoint is the newer summary.
      summary = undefined
      originals.push(reader.readOriginal(event))
    }
  }
  return { originals, previousFacts: previous?.facts, summary }
}
