// Scores the segments of a text, to choose what an excerpt keeps. A score of 0 leaves a segment to its position.
import { scoreError } from '../excerpt.ts'

/** Affects only the ranking of sentences that do not all fit, so text in an unlisted language is still retained. */
const RULE_KEYWORD =
  /\b(?:never|always|must|do not|don'?t|don’t|only|avoid|make sure|remember|important|rules?|from now on|no longer|forbidden|should(?:n't| not)|nunca|siempre|sempre|jamais|toujours|nie(?:mals)?|immer)\b|不要|不得|不能|不准|不许|禁止|必须|务必|始终|永远|一律|记住|只能|只用|别|絶対|必ず|ないで|절대|반드시|항상|никогда|всегда|нельзя/i
const SYNTAX_CHARACTERS = new Uint8Array(128)
for (const character of '0123456789=|{}<>[]\\/_":;()') SYNTAX_CHARACTERS[character.charCodeAt(0)] = 1
const SPACE = 32
const MAX_PROSE_SYNTAX_RATIO = 0.14
const MIN_SCORED_LENGTH = 8
const MIN_PROSE_LENGTH = 24
/** A longer segment that is not prose is pasted data, whatever keywords it contains. */
const MAX_RULE_LENGTH = 120
/** Matches the distinctive suffix of an identifier, which starts at an inner capital, an underscore or a digit. */
const IDENTIFIER = /[a-z][A-Z]\w+|[_\d]\w{2,}/g
const DECLARATION =
  /^[+\s]*(?:export |pub |public |func |def |class |type |interface |fn |function |async function |#{1,4} )/
const SAMPLE_LENGTH = 300

export const containsRule = (text: string): boolean => RULE_KEYWORD.test(text)

/** Whether `text` reads as sentences rather than as code, data or a log. */
function isProse(text: string, start: number = 0, end: number = text.length): boolean {
  let syntaxCount = 0
  let visibleCount = 0
  for (let index = start; index < end; index++) {
    const code = text.charCodeAt(index)
    if (code > SPACE) visibleCount++
    if (code < SYNTAX_CHARACTERS.length) syntaxCount += SYNTAX_CHARACTERS[code]!
  }
  return syntaxCount < visibleCount * MAX_PROSE_SYNTAX_RATIO
}

/** Returns the fraction of three samples from `text` that are prose. */
export const estimateProseRatio = (text: string): number =>
  [0.2, 0.5, 0.8].filter((position) => {
    const start = Math.floor(Math.max(0, text.length - SAMPLE_LENGTH) * position)
    return isProse(text, start, Math.min(text.length, start + SAMPLE_LENGTH))
  }).length / 3

export const findIdentifiers = (text: string): string[] => text.match(IDENTIFIER) ?? []

/** For the user's text and standing instructions: rules first, then sentences, then pasted errors. */
export function scoreInstructionSegment(segment: string): number {
  if (!isProse(segment)) return containsRule(segment) && segment.length < MAX_RULE_LENGTH ? 2 : scoreError(segment) / 4
  return containsRule(segment) ? 3 : 1
}

/** Scores no segment, so an excerpt keeps the start and the end. For text that is read in order. */
export const scoreByPosition = (): number => 0

/** For results and edits: the lines that later messages use, errors in a program's output, declarations and sentences. */
export function createContentScorer(
  isUsedLater: (identifier: string) => boolean,
  { isFileContent }: { isFileContent: boolean },
): (segment: string) => number {
  return (segment) => {
    if (segment.length < MIN_SCORED_LENGTH) return 0
    let score = isFileContent ? Number(DECLARATION.test(segment)) : scoreError(segment) * 2
    if (segment.length >= MIN_PROSE_LENGTH && isProse(segment)) score += containsRule(segment) ? 1.5 : 1
    return score + Math.min(2, findIdentifiers(segment).filter(isUsedLater).length)
  }
}
