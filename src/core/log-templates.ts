// Recognizes repetitive text, such as a log or an array of records, and finds its rare records.

const SAMPLE_SEGMENT_COUNT = 30
/** A longer text may have too many templates for a sample to show them repeated. */
const MAX_SAMPLED_SEGMENTS = 1000
/** A template with fewer segments is rare. */
export const MIN_TEMPLATE_REPEATS = 5
const MIN_REPETITIVE_RATIO = 0.6
const WILDCARD = 1
const FIRST_UNSPACED_CHARACTER = 0x3040

/** Calls `visit` with the hash of each word of `segment`. In scripts without spaces, each character is a word. */
function forEachWord(segment: string, visit: (hash: number, hasDigit: boolean) => void): void {
  let hash = 0
  let hasDigit = false
  for (let index = 0; index <= segment.length; index++) {
    const code = index < segment.length ? segment.charCodeAt(index) : 0
    const isDigit = code >= 48 && code <= 57
    const isWordCharacter = isDigit || code >= 0xc0 || ((code | 32) >= 97 && (code | 32) <= 122)
    // The hash has 30 bits, so that it stays a small integer in V8.
    if (isWordCharacter) hash = (Math.imul(hash, 31) + code) & 0x3fff_ffff
    hasDigit ||= isDigit
    if (hash === 0 || (isWordCharacter && code < FIRST_UNSPACED_CHARACTER)) continue
    visit(hash, hasDigit)
    hash = 0
    hasDigit = false
  }
}

/** Returns the hashes of the words that are frequent in a sample of `segments`. */
function findFixedWords(segments: readonly string[]): Set<number> {
  // Blocks of consecutive segments, because a fixed stride could hit the same line of every record.
  const blockStride = Math.ceil(segments.length / MAX_SAMPLED_SEGMENTS)
  const sample = segments.filter((_, index) => Math.floor(index / SAMPLE_SEGMENT_COUNT) % blockStride === 0)
  const minCount = Math.max(MIN_TEMPLATE_REPEATS, sample.length / 100)
  // Timestamps and counters repeat too, so a number must be far more frequent to be part of a template.
  const minNumberCount = Math.max(minCount, sample.length / 16)
  const counts = new Map<number, number>()
  const fixedWords = new Set<number>()
  const countWord = (hash: number, hasDigit: boolean): void => {
    const count = (counts.get(hash) ?? 0) + 1
    counts.set(hash, count)
    if (count >= (hasDigit ? minNumberCount : minCount)) fixedWords.add(hash)
  }
  for (const segment of sample) forEachWord(segment, countWord)
  return fixedWords
}

/**
 * Groups segments by template: their frequent words, with a wildcard for each other word. Returns the indices of each
 * group, or undefined unless most of the text repeats a few templates, as a log or an array of records does.
 */
function groupAll(segments: readonly string[]): number[][] | undefined {
  const fixedWords = findFixedWords(segments)
  const groups = new Map<number, { indices: number[]; length: number; hasOnlyWildcards: boolean }>()
  let template = 0
  let hasFixedWord = false
  const addWord = (hash: number): void => {
    const isFixed = fixedWords.has(hash)
    hasFixedWord ||= isFixed
    template = (Math.imul(template, 16_777_619) + (isFixed ? hash : WILDCARD)) & 0x3fff_ffff
  }
  segments.forEach((segment, index) => {
    template = 0
    hasFixedWord = false
    forEachWord(segment, addWord)
    let group = groups.get(template)
    if (group === undefined)
      groups.set(template, (group = { indices: [], length: 0, hasOnlyWildcards: template !== 0 && !hasFixedWord }))
    group.indices.push(index)
    group.length += segment.length
  })

  let totalLength = 0
  let repeatedLength = 0
  for (const { indices, length, hasOnlyWildcards } of groups.values()) {
    totalLength += length
    if (indices.length >= MIN_TEMPLATE_REPEATS && !hasOnlyWildcards) repeatedLength += length
  }
  return repeatedLength >= totalLength * MIN_REPETITIVE_RATIO
    ? Array.from(groups.values(), ({ indices }) => indices)
    : undefined
}

/** Like `groupAll`. Grouping reads every word, so a sample of consecutive segments first decides whether to. */
export function groupByTemplate(segments: readonly string[]): number[][] | undefined {
  if (segments.length < 2 * SAMPLE_SEGMENT_COUNT) return undefined
  const start = (segments.length - SAMPLE_SEGMENT_COUNT) >> 1
  const mayRepeat =
    segments.length > MAX_SAMPLED_SEGMENTS || groupAll(segments.slice(start, start + SAMPLE_SEGMENT_COUNT))
  return mayRepeat ? groupAll(segments) : undefined
}
