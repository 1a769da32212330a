// Separates what the user typed from what a harness injected into the same user message.
import {
  INJECTED_CONTENT,
  INJECTED_OPENINGS,
  INJECTED_TAG,
  MID_TURN_USER_TEXT,
  OUTPUT_TAG,
  type InjectedKind,
} from './agent-markers.ts'

export interface TextSpan {
  readonly text: string
  /** Whether a harness inserted the text. */
  readonly isInjected: boolean
}

type Range = readonly [start: number, end: number]

const TAG = /<(\/?)([a-z][\w-]{1,48})( [^<>\n]{0,300})?>/gi
/** An injected block starts a line or directly follows another tag. */
const BLOCK_POSITION = /(?<=^[ \t]{0,16}|>)/my
/** A project file, under a heading that names it and inside a tag. */
const INJECTED_FILE = /^\s{0,16}#{0,3} ?[\w.-]{1,40}\.md instructions\b[^\n]{0,400}\s{1,8}<(\w{1,40})>/
/** A slash command is injected text, except for arguments that the user typed. */
const BARE_COMMAND = /^<command-name>[^<]{0,200}<\/command-name>|^<command-args>\s{0,16}<\/command-args>/
const OPENING_LENGTH = 500

const getOpening = (text: string): string => text.slice(0, OPENING_LENGTH).trimStart()

/** Returns the kind of one injected block, or undefined if no marker identifies it. */
export function classifyInjectedText(text: string): InjectedKind | undefined {
  const opening = getOpening(text)
  return [...INJECTED_OPENINGS, ...INJECTED_CONTENT].find(([, pattern]) => pattern.test(opening))?.[0]
}

/** Divides a user message's text into spans that concatenate to `text`, with one span for each injected block. */
export function splitUserText(text: string): TextSpan[] {
  const opening = getOpening(text)
  if (INJECTED_OPENINGS.some(([, pattern]) => pattern.test(opening))) return [{ text, isInjected: true }]
  const ranges = findInjectedRanges(text)
  const spans: TextSpan[] = []
  let offset = 0
  ranges.forEach(([start, end], index) => {
    // Whitespace between blocks belongs to the blocks.
    if (/\S/.test(text.slice(offset, start)))
      spans.push({ text: text.slice(offset, (offset = start)), isInjected: false })
    const spanEnd = index === ranges.length - 1 && !/\S/.test(text.slice(end)) ? text.length : end
    spans.push({ text: text.slice(offset, (offset = spanEnd)), isInjected: true })
  })
  if (offset < text.length || spans.length === 0) spans.push({ text: text.slice(offset), isInjected: false })
  return spans
}

function findInjectedRanges(text: string): Range[] {
  if (!text.includes('</')) return []
  let offset = findInjectedFileEnd(text)
  const ranges: Range[] = offset > 0 ? [[0, offset]] : []
  const isInCodeBlock = createCodeBlockTracker(text)
  for (const [start, end] of findTaggedBlocks(text)) {
    BLOCK_POSITION.lastIndex = start
    if (start < offset || !BLOCK_POSITION.test(text) || isInCodeBlock(offset, start)) continue
    if (!MID_TURN_USER_TEXT.test(text.slice(start, start + OPENING_LENGTH))) ranges.push([start, end])
    offset = end
  }
  return ranges
}

/**
 * Returns each closed block of an injected tag, in order. A block extends over unmatched closing tags, up to the next
 * opening tag of its name, so that a file quoted inside it cannot end it early.
 */
function findTaggedBlocks(text: string): Range[] {
  const blocks: Range[] = []
  const closingTags = new Map<string, { end: number; isMatched: boolean }>()
  for (const { 0: tag, 1: slash, 2: word = '', 3: rest = '', index } of [...text.matchAll(TAG)].toReversed()) {
    const name = INJECTED_TAG.test(word + rest) ? word + rest : word
    if (!INJECTED_TAG.test(name) && !name.startsWith('command-')) continue
    const closingTag = closingTags.get(name)
    if (slash) {
      if (!closingTag || (closingTag.isMatched && !OUTPUT_TAG.test(name)))
        closingTags.set(name, { end: index + tag.length, isMatched: false })
    } else if (
      closingTag &&
      (INJECTED_TAG.test(name) || BARE_COMMAND.test(text.slice(index, index + OPENING_LENGTH)))
    ) {
      blocks.push([index, closingTag.end])
      closingTag.isMatched ||= text[index - 1] !== '`'
    }
  }
  return blocks.toReversed()
}

function findInjectedFileEnd(text: string): number {
  const name = INJECTED_FILE.exec(text)?.[1]
  const index = name === undefined ? -1 : text.lastIndexOf(`</${name}>`)
  return index < 0 ? 0 : index + `</${name}>`.length
}

/** Returns a test for whether `position` is inside a code block opened after `userTextStart`. Positions must ascend. */
function createCodeBlockTracker(text: string): (userTextStart: number, position: number) => boolean {
  const fences = Array.from(text.matchAll(/^```/gm), (match) => match.index)
  let fenceIndex = 0
  let isOpen = false
  return (userTextStart, position) => {
    for (; (fences[fenceIndex] ?? Infinity) < position; fenceIndex++)
      if (fences[fenceIndex]! >= userTextStart) isOpen = !isOpen
    return isOpen && fenceIndex < fences.length
  }
}
