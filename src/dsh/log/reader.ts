import { InputError } from '../../core/errors.ts'
import { asRecord, tryParseJson } from '../../core/json.ts'
import { EVENT_ROWS } from './formats/event-rows.ts'
import type { LogEvent, LogFormat } from './formats/log-format.ts'
import { PACKED_ROWS } from './formats/packed-rows.ts'
import { readLines, type Damage } from './lines.ts'

/** Written by DSH 0.1.0, 0.1.5 and 0.2.1. Other versions may give the same fields other meanings. */
const FORMAT_BY_VERSION = new Map([
  [0, PACKED_ROWS],
  [3, EVENT_ROWS],
  [4, EVENT_ROWS],
])
const MAX_HEADER_BYTES = 1 << 16
const MAX_LINE_BYTES = 1 << 27

export interface LogHeader {
  readonly version: number
  readonly id: string
  readonly createdAt?: unknown
  readonly origin?: unknown
  readonly agentPreset?: unknown
  /** In version 0, the number of events that a fork inherited. */
  readonly seedLength?: unknown
}

export interface LogListeners {
  readonly onDamage?: ((damage: Damage) => void) | undefined
  /** Called for each event with the fraction of the file read so far. */
  readonly onProgress?: ((fraction: number) => void) | undefined
}

export interface Log {
  readonly header: LogHeader
  readonly format: LogFormat
  /** In file order. Each iteration reads the file again, one frame or page at a time. */
  readonly events: Iterable<LogEvent>
}

/**
 * Opens a plain or zstd DSH log.
 * @throws {InputError} If the file is not a log, or its version is not supported.
 */
export function readLog(path: string, listeners: LogListeners = {}): Log {
  const header = readHeader(path)
  if (header === undefined) throw new InputError(`${path} is not a DSH session log: it has no session header`)
  const format = FORMAT_BY_VERSION.get(header.version)
  if (format === undefined) {
    const versions = [...FORMAT_BY_VERSION.keys()].join(', ')
    throw new InputError(`${path} is a DSH log of version ${header.version}; the supported versions are ${versions}`)
  }
  return { header, format, events: { [Symbol.iterator]: () => readEvents(path, format, listeners) } }
}

/** Whether the file starts with a session header of any version. False if it is missing or unreadable. */
export function isDshLog(path: string): boolean {
  try {
    return readHeader(path) !== undefined
  } catch (error) {
    if (error instanceof InputError) return false
    throw error
  }
}

function readHeader(path: string): LogHeader | undefined {
  const [line] = readLines(path, MAX_HEADER_BYTES)
  const row = asRecord(line !== undefined && 'text' in line && tryParseJson(line.text))
  if (row.type !== 'session' || typeof row.version !== 'number' || typeof row.id !== 'string') return undefined
  return { ...row, version: row.version, id: row.id }
}

function* readEvents(path: string, format: LogFormat, { onDamage, onProgress }: LogListeners): Generator<LogEvent> {
  let expectedSeq = 0
  let previousSeq = -1
  let isGapReported = false
  for (const line of readLines(path, MAX_LINE_BYTES).drop(1)) {
    const event = 'text' in line ? format.decodeRow(asRecord(tryParseJson(line.text))) : undefined
    // Only a duplicate seq is dropped. Requiring ascending seqs would lose every event after one corrupt high seq.
    if (event === undefined || event.seq === previousSeq) {
      onDamage?.('text' in line ? { kind: 'bad-line', at: line.lineNumber } : line)
      isGapReported = true
      continue
    }
    if (event.seq !== expectedSeq && !isGapReported) onDamage?.({ kind: 'missing-events', at: expectedSeq })
    if ('text' in line) onProgress?.(line.progress)
    isGapReported = false
    previousSeq = event.seq
    expectedSeq = event.seq + (event.packedCount ?? 1)
    yield event
  }
}
