// Shortens a text by content. Clipping and the checkpoint both use it.
import { groupByTemplate, MIN_TEMPLATE_REPEATS } from './log-templates.ts'
import { sliceEnd, sliceStart, splitsSurrogatePair } from './text.ts'

/** A run of text that an excerpt leaves out. */
export interface Omission {
  /** The number of lines, or of the records and sentences that a long line is divided into. */
  readonly segmentCount: number
  readonly characterCount: number
}

export interface ExcerptOptions {
  /** Returns the marker that replaces an omission. */
  readonly formatOmission: (omission: Omission) => string
  /** Segments with a positive score are selected first, highest first. Default: `scoreError`. */
  readonly scoreSegment?: ((segment: string) => number) | undefined
}

const MAX_SEGMENT_LENGTH = 320
const SEGMENT_END = /[}\]], ?(?=[{[])|\\n|\r(?!\n)|<\/[\w:-]{1,40}>(?=<\w)|[.!?;] |[。！？；]/g

/** The part of an excerpt that scored and rare segments may take. The start and the end of the text get the rest. */
const SALIENT_RATIO = 0.7
const START_RATIO = 0.6
/** A shorter segment, such as a line of indented JSON, is selected together with its neighbors. */
const MIN_CONTEXT_LENGTH = 100

const FATAL = /\b(?:fatal|panic|critical|segmentation fault)\b/i
const ERROR = /\b(?:errors?|fail(?:ed|ure)?|exception|denied|refused|timed out)\b|\w(?:Error|Exception)\b|错误|失败/i

/** Returns 2 for a segment that reports a fatal error, 1 for another error, and otherwise 0. */
export const scoreError = (segment: string): number => (FATAL.test(segment) ? 2 : Number(ERROR.test(segment)))

/** Divides `text` into lines, and long lines into records or sentences. The segments concatenate to `text`. */
export function splitSegments(text: string): string[] {
  const segments: string[] = []
  for (let start = 0; start < text.length;) {
    const end = text.indexOf('\n', start) + 1 || text.length
    if (end - start <= MAX_SEGMENT_LENGTH) segments.push(text.slice(start, end))
    else splitLongLine(text.slice(start, end), segments)
    start = end
  }
  return segments
}

function splitLongLine(line: string, segments: string[]): void {
  let start = 0
  const cutAt = (end: number): void => {
    while (end - start > MAX_SEGMENT_LENGTH) {
      const piece = line.slice(start, start + MAX_SEGMENT_LENGTH)
      const separatorEnd = Math.max(piece.lastIndexOf(' '), piece.lastIndexOf(',')) + 1
      let length = separatorEnd > MAX_SEGMENT_LENGTH / 2 ? separatorEnd : piece.length
      if (splitsSurrogatePair(line, start + length)) length--
      segments.push(line.slice(start, (start += length)))
    }
    if (end > start) segments.push(line.slice(start, (start = end)))
  }
  // Inside an array of records, only the end of a record is a boundary.
  const boundary = /\}, ?\{"/.test(line) && !line.includes('\\n') ? /\}, ?(?=\{)/g : SEGMENT_END
  for (const match of line.matchAll(boundary)) cutAt(match.index + match[0].length)
  cutAt(line.length)
}

/** Returns the indices of the segments to select before the start and the end of the text, best first. */
function rankSegments(segments: readonly string[], scoreSegment: (segment: string) => number): number[] {
  const ranks = new Map<number, number>()
  const groups = groupByTemplate(segments)
  if (groups === undefined) {
    const seen = new Set<string>()
    segments.forEach((segment, index) => {
      const score = scoreSegment(segment)
      if (score > 0 && !seen.has(segment)) ranks.set(index, score)
      if (score > 0) seen.add(segment)
    })
  }
  for (const indices of groups ?? []) {
    // A group with more members is represented by its first one, and by each whose score differs.
    const isRare = indices.length < MIN_TEMPLATE_REPEATS
    const firstScore = scoreSegment(segments[indices[0]!]!)
    for (const index of indices) {
      const score = scoreSegment(segments[index]!)
      if (isRare || index === indices[0] || score > firstScore) ranks.set(index, score + 1 / indices.length)
    }
  }
  return [...ranks.keys()].sort((a, b) => ranks.get(b)! - ranks.get(a)! || a - b)
}

/**
 * Returns a function that shortens `text` to at most `maxLength` characters, markers included, or to one marker if that
 * is longer. It keeps the segments with the best scores and the rare records of a repetitive text, then the start and
 * the end. The text is analyzed once, on the first call that has to shorten it.
 */
export function createExcerpter(
  text: string,
  { formatOmission, scoreSegment = scoreError }: ExcerptOptions,
): (maxLength: number) => string {
  let segments: string[] | undefined
  let ranking: number[] | undefined
  return (maxLength) => {
    if (text.length <= maxLength) return text
    const markerLength = formatOmission({ segmentCount: text.length, characterCount: text.length }).length
    if (maxLength <= markerLength + 1) return formatOmission({ segmentCount: 1, characterCount: text.length })
    segments ??= splitSegments(text)
    ranking ??= rankSegments(segments, scoreSegment)
    const { indices, length } = selectSegments(
      segments,
      ranking,
      maxLength,
      formatOmission({ segmentCount: segments.length, characterCount: text.length }).length,
    )
    if (length >= (maxLength - markerLength) / 3) return joinSegments(segments, indices, formatOmission)

    // The segments are too long for `maxLength`, so the text is cut inside them.
    const segmentCount = Math.max(1, segments.length - 2)
    return cutMiddle(text, maxLength - markerLength, (characterCount) =>
      formatOmission({ segmentCount, characterCount }),
    )
  }
}

/** Keeps `keptLength` characters from the start and the end of `text`, with a marker for the others between them. */
export function cutMiddle(text: string, keptLength: number, formatMarker: (characterCount: number) => string): string {
  const start = sliceStart(text, Math.floor(keptLength * START_RATIO))
  const end = sliceEnd(text, keptLength - start.length)
  return start + formatMarker(text.length - start.length - end.length) + end
}

function selectSegments(
  segments: readonly string[],
  ranking: readonly number[],
  maxLength: number,
  markerLength: number,
): { indices: number[]; length: number } {
  const selected = new Set<number>()
  let length = 0
  let omissionCount = 1
  const isOmitted = (index: number): number => Number(index >= 0 && index < segments.length && !selected.has(index))
  const select = (index: number, limit: number): boolean => {
    if (!isOmitted(index)) return selected.has(index)
    const nextOmissionCount = omissionCount + isOmitted(index - 1) + isOmitted(index + 1) - 1
    if (length + segments[index]!.length + nextOmissionCount * markerLength > limit) return false
    selected.add(index)
    length += segments[index]!.length
    omissionCount = nextOmissionCount
    return true
  }

  // The first line usually says what the text is.
  select(0, maxLength / 2)
  ranking.forEach((index, rank) => {
    const limit = rank === 0 ? maxLength : maxLength * SALIENT_RATIO
    if (!select(index, limit)) return
    let contextLength = segments[index]!.length
    for (const neighbor of [index + 1, index - 1, index + 2, index - 2])
      if (contextLength < MIN_CONTEXT_LENGTH && select(neighbor, limit)) contextLength += segments[neighbor]!.length
  })
  const usedLength = length + omissionCount * markerLength
  let startIndex = 0
  while (select(startIndex, usedLength + (maxLength - usedLength) * START_RATIO)) startIndex++
  for (let index = segments.length - 1; select(index, maxLength);) index--
  while (select(startIndex, maxLength)) startIndex++
  return { indices: [...selected].sort((a, b) => a - b), length }
}

function joinSegments(
  segments: readonly string[],
  indices: readonly number[],
  formatOmission: ExcerptOptions['formatOmission'],
): string {
  let excerpt = ''
  let nextIndex = 0
  for (const index of [...indices, segments.length]) {
    const segmentCount = index - nextIndex
    let characterCount = 0
    while (nextIndex < index) characterCount += segments[nextIndex++]!.length
    if (segmentCount > 0) excerpt += formatOmission({ segmentCount, characterCount })
    excerpt += segments[nextIndex++] ?? ''
  }
  return excerpt
}
