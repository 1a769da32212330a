// Substring search finds any fragment of a path and needs no word boundaries. A Bloom filter of each text's trigrams
// skips most texts that cannot match.
import type { Part } from '../history.ts'

export interface IndexedText {
  readonly part: Part
  /** `part.text` after `foldCase`. */
  readonly text: string
  /** A bit set of trigram hashes. Its length is a power of two. */
  readonly filter: Int32Array
}

const MAX_FILTER_LENGTH = 1 << 12
const CHARACTERS_PER_FILTER_ELEMENT = 16

const indexCache = new WeakMap<Part, IndexedText>()

/** Converts to lowercase and preserves every offset: İ is the only letter whose lowercase form is longer. */
export const foldCase = (text: string): string => text.replaceAll('İ', 'i').toLowerCase()

function hashTrigram(text: string, offset: number): number {
  const packed = (text.charCodeAt(offset) << 14) ^ (text.charCodeAt(offset + 1) << 7) ^ text.charCodeAt(offset + 2)
  return Math.imul(packed, 0x9e37_79b1) >>> 15
}

export function indexPart(part: Part): IndexedText {
  const cached = indexCache.get(part)
  if (cached !== undefined) return cached
  const text = foldCase(part.text)
  const length = Math.min(MAX_FILTER_LENGTH, 2 ** Math.ceil(Math.log2(1 + text.length / CHARACTERS_PER_FILTER_ELEMENT)))
  const filter = new Int32Array(length)
  for (let offset = 0; offset < text.length - 2; offset++) {
    const hash = hashTrigram(text, offset)
    filter[(hash >> 5) & (length - 1)]! |= 1 << hash
  }
  const indexed = { part, text, filter }
  indexCache.set(part, indexed)
  return indexed
}

/** Returns a function that gives the first offset of the lowercase `term` in a text, or -1. */
export function createFinder(term: string): (indexed: IndexedText) => number {
  const hashes = Array.from({ length: Math.max(0, term.length - 2) }, (_, offset) => hashTrigram(term, offset))
  return ({ text, filter }) => {
    for (const hash of hashes) if ((filter[(hash >> 5) & (filter.length - 1)]! & (1 << hash)) === 0) return -1
    return text.indexOf(term)
  }
}
