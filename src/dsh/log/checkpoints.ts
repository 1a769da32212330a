// Plimsoll stores nothing in the log but DSH's own fields: a migration refuses any other.
// These functions derive what it needs from them.
import { asRecord } from '../../core/json.ts'
import { getEventMessage, isCheckpoint, type Block, type EventAt, type Message, type SessionEvent } from './events.ts'

/** Whether Plimsoll wrote `message`. Its first block is then the checkpoint, and later blocks repeat retained input. */
export const isPlimsollCheckpoint = (message: Message): boolean =>
  isCheckpoint(message) && message.content[0]?.text?.startsWith('<checkpoint>') === true

/** Whether `event` replaced surface nodes. */
export const isReplacement = ({ surfaceOp }: SessionEvent): boolean => surfaceOp !== undefined && surfaceOp !== 'append'

/** Returns the message events that `event` replaced, in surface order. */
export const getReplacedEvents = (event: SessionEvent, eventAt: EventAt): SessionEvent[] =>
  (event.sourceEventSeqs ?? []).flatMap((seq) => {
    const source = seq < event.seq ? eventAt(seq) : undefined
    return source?.surfaceOp === undefined ? [] : [source]
  })

/** Returns the first version of a masked or clipped tool result. Any other event is its own original. */
export function findOriginalEvent(event: SessionEvent, eventAt: EventAt): SessionEvent {
  let original = event
  while (original.type === 'tool/result' && isReplacement(original)) {
    const [previous] = getReplacedEvents(original, eventAt)
    if (previous === undefined) break
    original = previous
  }
  return original
}

export const joinTextBlocks = (blocks: readonly Block[], separator: string = ''): string =>
  blocks.flatMap(({ type, text = '' }) => (type === 'text' ? [text] : [])).join(separator)

/** Returns the model output that a `compaction/summary` event records, or undefined if no model was called. */
export function readSummaryOutput({ data }: SessionEvent): string | undefined {
  // Release 0.1.0 stored the summary in a field of its own.
  const { narrative } = asRecord(data.plimsoll)
  if (typeof narrative === 'string') return narrative
  return Array.isArray(data.rawOutput) ? joinTextBlocks(data.rawOutput as Block[]) : undefined
}

/** Returns the `compaction/summary` event of a checkpoint. */
export const findSummaryEvent = (checkpoint: SessionEvent, eventAt: EventAt): SessionEvent | undefined =>
  (checkpoint.sourceEventSeqs ?? [])
    .values()
    .map((seq) => eventAt(seq))
    .find((event) => event?.type === 'compaction/summary')

export const isPlimsollCheckpointEvent = (event: SessionEvent): boolean =>
  event.type === 'user/message' && isPlimsollCheckpoint(getEventMessage(event))
