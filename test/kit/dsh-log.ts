// Reads DSH's events with none of the product's code.
import { globSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import zlib from 'node:zlib'

export interface StoredEvent {
  type: string
  seq: number
  data: any
  surfaceOp?: any
}

export const filterEvents = (events: readonly StoredEvent[], type: string): StoredEvent[] =>
  events.filter((event) => event.type === type)

export interface CompactionCounts {
  started: number
  committed: number
  failed: number
  unclosed: number
}

export function countCompactions(events: readonly StoredEvent[]): CompactionCounts {
  const started = filterEvents(events, 'compaction/start').length
  const committed = filterEvents(events, 'compaction/summary').length
  const ends = filterEvents(events, 'compaction/end')
  const failed = ends.filter((end) => end.data.error !== undefined).length
  return { started, committed, failed, unclosed: started - ends.length }
}

/** Returns the path of the session's newest log: `session.v4.jsonl.zstd` sorts after `session.jsonl.zstd`. */
export const findLogPath = (root: string, sessionId: string): string =>
  join(root, globSync(`**/${sessionId}/session*.jsonl.zstd`, { cwd: root }).toSorted().at(-1)!)

/** Returns every event in a stored session's complete lines, without packed stream chunks. */
export function readStoredEvents(root: string, sessionId: string): StoredEvent[] {
  let remaining = readFileSync(findLogPath(root, sessionId))
  const events: StoredEvent[] = []
  while (remaining.length > 0) {
    const { buffer, engine } = (zlib as any).zstdDecompressSync(remaining, { info: true })
    for (const line of buffer.toString().split('\n').slice(0, -1)) events.push(JSON.parse(line))
    remaining = remaining.subarray(engine.bytesWritten)
  }
  return events.filter((event) => event.seq !== undefined)
}

/** Compresses the text of a log as DSH does: the header is alone in the first frame. */
export function compressLog(text: string): Buffer {
  const headerEnd = text.indexOf('\n') + 1
  return Buffer.concat([text.slice(0, headerEnd), text.slice(headerEnd)].map((frame) => zlib.zstdCompressSync(frame)))
}
