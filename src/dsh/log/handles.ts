// A handle such as m12 is stored in text, which DSH does not rewrite when a migration renumbers the events.
// So a handle is the message's ordinal in the conversation, which no migration changes.
//
// Release 0.1.0 cited seqs. Messages up to the last one that it cited keep that number, and later messages count on
// from it, so old and new handles share one ascending sequence.
import { asRecord } from '../../core/json.ts'
import { findOriginalEvent, getReplacedEvents, isReplacement, joinTextBlocks } from './checkpoints.ts'
import {
  countRepairEvents,
  getEventMessage,
  getToolResult,
  isRepairResult,
  type EventAt,
  type SessionEvent,
} from './events.ts'

/** Returns the handle number of the message at `seq`. An event without a handle gets that of the previous message. */
export type HandleResolver = (seq: number) => number

/** How far an event advances the numbering. The argument is undefined for an event that the reader skipped. */
type Increment = (event: SessionEvent | undefined, seq: number) => number

const CHECKPOINT_CITATION = /^<checkpoint>\nEarlier messages were folded[^(\n]*\(m\d+ to m(\d+)\)/g
const STUB_CITATION = /\b(?:recall|handle) m(\d+)\b/g

/** Migrations insert system messages and `doctor --repair` inserts tool results, so neither has a handle. */
export const hasHandle = (event: SessionEvent): boolean =>
  event.type === 'user/message' ||
  event.type === 'assistant/message' ||
  (event.type === 'tool/result' && !isReplacement(event) && !isRepairResult(event))

/** Reproduces the seqs from before `doctor --repair`, which inserts a result and, if it never started, its call. */
const countStoredEvents: Increment = (event) => 1 - (event ? countRepairEvents(event) : 0)

/** Reproduces the seqs of log version 0, in which each stream chunk was an event and the system prompt was not. */
const countVersion0Events: Increment = (event, seq) => {
  if (event?.type === 'system/message') return 0
  if (event?.type === 'assistant/attempt') return countChunks(event)
  return countStoredEvents(event, seq) + (event?.type === 'assistant/message' ? countChunks(event) : 0)
}

function countChunks({ data: { stream } }: SessionEvent): number {
  if (!Array.isArray(stream)) return 0
  // A record with `dt` is a run of chunks, and holds the time between each two.
  return stream.reduce<number>((count, record) => {
    const { dt } = asRecord(record)
    return count + 1 + (Array.isArray(dt) ? dt.length : 0)
  }, 0)
}

/** Numbers events from 0. It keeps one cursor instead of a table, so a call costs the distance from the last one. */
function createNumbering(eventAt: EventAt, getIncrement: Increment): HandleResolver {
  let cursor = -1
  let number = -1
  return (seq) => {
    for (; cursor < seq; cursor++) number += getIncrement(eventAt(cursor + 1), cursor + 1)
    for (; cursor > seq; cursor--) number -= getIncrement(eventAt(cursor), cursor)
    return number
  }
}

/** Returns the last original that a stub or checkpoint replaced, and the numbers that its text may give for it. */
function readCitation(event: SessionEvent, eventAt: EventAt): { seq: number; numbers: number[] } | undefined {
  const original = getReplacedEvents(event, eventAt)
    .map((replaced) => findOriginalEvent(replaced, eventAt))
    .findLast(hasHandle)
  if (original === undefined) return undefined
  const message = getEventMessage(event)
  // A stored log may be damaged.
  if (!Array.isArray(asRecord(message).content)) return undefined
  const result = getToolResult(message)
  const matches = joinTextBlocks(result?.blocks ?? message.content).matchAll(
    result ? STUB_CITATION : CHECKPOINT_CITATION,
  )
  return { seq: original.seq, numbers: Array.from(matches, (match) => Number(match[1])) }
}

/** Finds the messages that release 0.1.0 cited, and the log version whose seqs it used. */
function findSeqNumberedPrefix(eventAt: EventAt, eventCount: number): { lastSeq: number; getIncrement: Increment } {
  let candidates = [countVersion0Events, countStoredEvents].map((getIncrement) => ({
    getIncrement,
    getNumber: createNumbering(eventAt, getIncrement),
  }))
  let lastSeq = -1
  for (let seq = 0; seq < eventCount; seq++) {
    const event = eventAt(seq)
    const citation = event && isReplacement(event) ? readCitation(event, eventAt) : undefined
    if (citation === undefined) continue
    // An ordinal equals a candidate's number only if all earlier ones do too, so a newer citation changes no handle.
    const matching = candidates.filter(({ getNumber }) => citation.numbers.includes(getNumber(citation.seq)))
    if (matching.length === 0) continue
    candidates = matching
    lastSeq = Math.max(lastSeq, citation.seq)
  }
  return { lastSeq, getIncrement: candidates[0]!.getIncrement }
}

/** @param eventCount The current length of the log. The resolver also serves events that are appended later. */
export function createHandleResolver(eventAt: EventAt, eventCount: number): HandleResolver {
  const prefix = findSeqNumberedPrefix(eventAt, eventCount)
  return createNumbering(eventAt, (event, seq) =>
    seq <= prefix.lastSeq ? prefix.getIncrement(event, seq) : Number(event !== undefined && hasHandle(event)),
  )
}
