// Version 0 logs each stream chunk as an event, and packs consecutive chunks into one row.
import { isRecord } from '../../../core/json.ts'
import { EVENT_ROWS, readSeq } from './event-rows.ts'
import type { LogFormat } from './log-format.ts'

const PACKED_TYPES = new Set<unknown>(['text-chunks', 'reasoning-chunks', 'tool-call-chunks'])

export const PACKED_ROWS: LogFormat = {
  decodeRow(row) {
    if (!PACKED_TYPES.has(row.type)) return EVENT_ROWS.decodeRow(row)
    const { type, data } = row
    const seq = readSeq(row.seq0)
    if (seq === undefined || !isRecord(data) || !Array.isArray(data.dt)) return undefined
    return { type: type as string, seq, time: row.time0, data, packedCount: data.dt.length + 1 }
  },
  encodeRow: (event) =>
    event.packedCount === undefined
      ? event
      : { type: event.type, seq0: event.seq, time0: event.time, data: event.data },
}
