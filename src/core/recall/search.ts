import type { Part } from '../history.ts'
import { createFinder, foldCase, indexPart, type IndexedText } from './trigram-filter.ts'

const MAX_TERMS = 8
const MAX_HITS = 400
/** Above 1, because the first occurrences in a text may be inside longer names, which are listed too. */
const MAX_OCCURRENCES_PER_TEXT = 24
/** After this many occurrences only the first in each text is examined, which bounds the cost of a common word. */
const MAX_DETAILED_OCCURRENCES = 1000
const MAX_NAME_LENGTH = 200
/** A match inside a word ranks after the third whole-word match of the same name. */
const INSIDE_WORD_PENALTY = 2.5
const UNSPACED_SCRIPT_PATTERN = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]/u

const createAsciiTable = (pattern: RegExp): Uint8Array =>
  Uint8Array.from({ length: 128 }, (_, code) => Number(pattern.test(String.fromCharCode(code))))
const WORD_CHARACTERS = createAsciiTable(/\w/)
const PATH_CHARACTERS = createAsciiTable(/[\w./@~-]/)

function hasCharacterAt(table: Uint8Array, text: string, offset: number): boolean {
  const code = offset >= 0 && offset < text.length ? text.charCodeAt(offset) : 0
  return code < table.length && table[code] === 1
}

export interface SearchHit {
  readonly part: Part
  readonly offset: number
  readonly length: number
}

/** Returns exact matches of `query`, then the parts with the most of its rarer words. Ties go to the later part. */
export function searchParts(parts: readonly Part[], query: string): SearchHit[] {
  const texts = parts.map(indexPart).reverse()
  const phrase = foldCase(query.replace(/^(["'`])(.+)\1$/s, '$2'))
  // File names from macOS are often decomposed. Normalizing the texts instead would change their offsets.
  const phraseForms = new Set([phrase, phrase.normalize('NFC'), phrase.normalize('NFD')])
  const exactHits = [...phraseForms].flatMap((form) => searchPhrase(texts, form)).slice(0, MAX_HITS)
  const terms = splitTerms(phrase, { splitWords: exactHits.length === 0 })
  if (terms.length === 0 || exactHits.length === MAX_HITS) return exactHits
  const matchedParts = new Set(exactHits.map((hit) => hit.part))
  const otherTexts = texts.filter(({ part }) => !matchedParts.has(part))
  return [...exactHits, ...searchTerms(otherTexts, terms)].slice(0, MAX_HITS)
}

/** Lists each distinct name that contains `phrase` before repeating one, so `index.ts` lists every such file. */
function searchPhrase(texts: readonly IndexedText[], phrase: string): SearchHit[] {
  const names = new Map<string, { hitCount: number; lastPart: Part }>()
  const hits: (SearchHit & { rank: number })[] = []
  // A call's arguments are JSON, in which backslashes and quotes are escaped.
  const escapedPhrase = JSON.stringify(phrase).slice(1, -1)
  const findPhrase = createFinder(phrase)
  const findEscapedPhrase = createFinder(escapedPhrase)
  const isWord = !/[./]/.test(phrase)
  let occurrenceCount = 0
  let topRankCount = 0

  for (const indexed of texts) {
    const { part, text } = indexed
    const escapedOffset = part.kind === 'call' && escapedPhrase !== phrase ? findEscapedPhrase(indexed) : -1
    const term = escapedOffset >= 0 ? escapedPhrase : phrase
    let offset = escapedOffset >= 0 ? escapedOffset : findPhrase(indexed)
    const isDetailed = occurrenceCount < MAX_DETAILED_OCCURRENCES
    for (let remaining = isDetailed ? MAX_OCCURRENCES_PER_TEXT : 1; offset >= 0;) {
      const end = offset + term.length
      const name = extractName(part.text, offset, end)
      const { hitCount = 0, lastPart } = names.get(name) ?? {}
      if (lastPart !== part && hitCount < MAX_HITS) {
        const isInsideWord =
          hasCharacterAt(WORD_CHARACTERS, text, offset - 1) || hasCharacterAt(WORD_CHARACTERS, text, end)
        const rank = hitCount + (isInsideWord ? INSIDE_WORD_PENALTY : 0)
        names.set(name, { hitCount: hitCount + 1, lastPart: part })
        hits.push({ part, offset, length: term.length, rank })
        if (rank === 0) topRankCount += 1
      }
      occurrenceCount += 1
      offset = --remaining > 0 ? text.indexOf(term, end) : -1
    }
    // Older texts can only add names. That is worth a full scan for a path, but not for a common word.
    const isCommonWord = isWord && !isDetailed && hits.length >= MAX_HITS
    if (topRankCount >= MAX_HITS || (isCommonWord && names.has(phrase))) break
  }
  return hits.sort((a, b) => a.rank - b.rank).slice(0, MAX_HITS)
}

/** Extends the range from `start` to `end` over the path before it and the word after it. */
function extractName(text: string, start: number, end: number): string {
  let nameStart = start
  let nameEnd = end
  while (start - nameStart < MAX_NAME_LENGTH && hasCharacterAt(PATH_CHARACTERS, text, nameStart - 1)) nameStart--
  while (nameEnd - end < MAX_NAME_LENGTH && hasCharacterAt(WORD_CHARACTERS, text, nameEnd)) nameEnd++
  return text.slice(nameStart, nameEnd)
}

/** Returns the words of `phrase`, longest first. `splitWords` also segments unspaced scripts and takes a path's base name. */
function splitTerms(phrase: string, { splitWords }: { splitWords: boolean }): string[] {
  const words = phrase.split(/[\s,，、;；]+/)
  function splitWord(word: string): string[] {
    if (!UNSPACED_SCRIPT_PATTERN.test(word)) return words.length === 1 ? word.split(/[/\\:]/).slice(-1) : [word]
    const segments = [...new Intl.Segmenter('zh', { granularity: 'word' }).segment(word)]
    return segments.filter(({ isWordLike }) => isWordLike).map(({ segment }) => segment)
  }
  return [...new Set(splitWords ? words.flatMap(splitWord) : words)]
    .filter((term) => term !== '' && term !== phrase)
    .sort((a, b) => b.length - a.length)
    .slice(0, MAX_TERMS)
}

/** Scores each text by the inverse document frequency of the terms that it contains. */
function searchTerms(texts: readonly IndexedText[], terms: readonly string[]): SearchHit[] {
  const matches = terms.map((term) => {
    const offsets = texts.map(createFinder(term))
    const matchCount = offsets.filter((offset) => offset >= 0).length
    return { length: term.length, offsets, weight: Math.log(1 + texts.length / matchCount) }
  })
  const scores = texts.map((_, index) =>
    matches.reduce((score, { offsets, weight }) => (offsets[index]! < 0 ? score : score + weight), 0),
  )
  const rarestFirst = matches.toSorted((a, b) => b.weight - a.weight)
  return [...texts.keys()]
    .filter((index) => scores[index]! > 0)
    .sort((a, b) => scores[b]! - scores[a]!)
    .slice(0, MAX_HITS)
    .map((index) => {
      const { offsets, length } = rarestFirst.find((match) => match.offsets[index]! >= 0)!
      return { part: texts[index]!.part, offset: offsets[index]!, length }
    })
}
