import { PAGE_BYTES, PagedFile } from './paged-file.ts'
import { decodeFrames, isFrameStart, type DecodedChunk } from './zstd.ts'

const NEWLINE = 0x0a

/** A part of a log that could not be read. */
export interface Damage {
  readonly kind: 'torn-frame' | 'bad-frame' | 'bad-line' | 'long-line' | 'missing-events'
  /** A frame's byte offset, a line number, or the seq of the first missing event. */
  readonly at: number
}

export interface LogLine {
  readonly text: string
  readonly lineNumber: number
  /** The fraction of the file read so far. */
  readonly progress: number
}

export function isCompressed(path: string): boolean {
  using file = new PagedFile(path)
  return isFrameStart(file, 0)
}

/** Yields the non-blank lines of a plain or zstd file, and the damage between them, in file order. */
export function* readLines(path: string, maxLineBytes: number): Generator<LogLine | Damage, undefined> {
  using file = new PagedFile(path)
  let fragments: Buffer[] = []
  let lineBytes = 0
  let lineNumber = 1
  for (const chunk of readChunks(file)) {
    if ('damage' in chunk) {
      fragments = []
      lineBytes = 0
      yield { kind: chunk.damage, at: chunk.offset }
      continue
    }
    for (let start = 0; start < chunk.bytes.length;) {
      const newlineIndex = chunk.bytes.indexOf(NEWLINE, start)
      const fragment = chunk.bytes.subarray(start, newlineIndex < 0 ? undefined : newlineIndex)
      const wasWithinLimit = lineBytes <= maxLineBytes
      lineBytes += fragment.length
      if (lineBytes <= maxLineBytes) fragments.push(fragment)
      else if (wasWithinLimit) {
        fragments = []
        yield { kind: 'long-line', at: lineNumber }
      }
      if (newlineIndex < 0) break
      // `trim` also removes a byte order mark and a carriage return.
      const text = (fragments.length === 1 ? fragment : Buffer.concat(fragments)).toString().trim()
      if (text !== '') yield { text, lineNumber, progress: chunk.endOffset / file.size }
      fragments = []
      lineBytes = 0
      lineNumber += 1
      start = newlineIndex + 1
    }
  }
}

/** Ends with a newline, which terminates a last line that has none. */
function* readChunks(file: PagedFile): Generator<DecodedChunk> {
  if (isFrameStart(file, 0)) yield* decodeFrames(file)
  else {
    for (let offset = 0; offset < file.size; offset += PAGE_BYTES) {
      const bytes = file.read(offset, PAGE_BYTES)
      yield { bytes, endOffset: offset + bytes.length }
    }
  }
  yield { bytes: Buffer.of(NEWLINE), endOffset: file.size }
}
