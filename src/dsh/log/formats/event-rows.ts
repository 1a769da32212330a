// Versions 3 and 4 store one event per row. They differ only in their messages, which events.ts reads.
import { isRecord } from '../../../core/json.ts'
import { asCount } from '../fields.ts'
import type { LogEvent, LogFormat } from './log-format.ts'

// These bound the time and memory that a corrupt seq or `[first, last]` pair can cost.
const MAX_SEQ = 1 << 26
const MAX_SOURCE_SEQS = 1 << 22

export const readSeq = (value: unknown): number | undefined =>
  typeof value === 'number' && value <= MAX_SEQ ? asCount(value) : undefined

export const EVENT_ROWS: LogFormat = {
  decodeRow(row) {
    const isValid = typeof row.type === 'string' && isRecord(row.data) && readSeq(row.seq) !== undefined
    if (!isValid || 'packedCount' in row) return undefined
    const event = row as unknown as LogEvent
    if (row.sourceEventSeqs === undefined) return event
    const sourceEventSeqs = expandSeqRanges(row.sourceEventSeqs, Math.min(event.seq, MAX_SOURCE_SEQS))
    return sourceEventSeqs && { ...event, sourceEventSeqs }
  },
  encodeRow: (event) => event,
}

/** Expands a list of seqs and inclusive `[first, last]` pairs. Returns undefined if it is malformed. */
function expandSeqRanges(entries: unknown, maxCount: number): number[] | undefined {
  if (!Array.isArray(entries)) return undefined
  const seqs: number[] = []
  for (const entry of entries) {
    const [first, last] = (Array.isArray(entry) ? entry : [entry, entry]).map(asCount)
    if (first === undefined || last === undefined || seqs.length + last - first >= maxCount) return undefined
    for (let seq = first; seq <= last; seq++) seqs.push(seq)
  }
  return seqs
}
