import { createTranscriptScorer } from '../agent-summary-request.ts'
import { createExcerpter, cutMiddle, type Omission } from '../excerpt.ts'
import {
  formatReference,
  getOriginalPart,
  isBinaryMedia,
  isEditable,
  rewriteMessage,
  rewritePart,
  type HistoryMessage,
  type MixedText,
  type Part,
  type RecallAccess,
} from '../history.ts'
import { tryParseJson } from '../json.ts'
import { subtractLoads, sumLoads, type Load } from '../load.ts'
import { formatInteger } from '../text.ts'
import { maskMedia } from './mask.ts'
import type { UserInput } from './user-input.ts'

/** The approximate length of a marker. A text that would lose less than this is not clipped. */
const MARKER_LENGTH = 64
const MARKER_END = 'characters clipped'
/** The longest opening tag or first line of an injected block that is kept in full. */
const MAX_OPENING_LENGTH = 256
/** An excerpt that is denser than its draft is shortened by this factor more than the excess, per attempt. */
const EXCERPT_SHRINK_FACTOR = 0.97
/** Lowers the estimated clip length after an attempt that missed the target. */
const RETRY_SHRINK_FACTOR = 0.9

/** Returns a text with each clippable section reduced to about `maxLength` characters. A draft is only cut. */
type RenderText = (maxLength: number, isDraft: boolean) => string
type CreateSection = (text: string, isTranscript?: boolean) => RenderText

/**
 * Clips parts. Selecting by content reads the whole text, and most plans of a replay are never sent. So `clip` returns
 * a draft, the start and the end of the text, which fixes the load, and `selectExcerpts` selects the content.
 */
export class PartClipper {
  readonly #recall: RecallAccess
  readonly #userInput: UserInput
  readonly #renderers = new Map<Part, RenderText>()

  constructor(recall: RecallAccess, userInput: UserInput) {
    this.#recall = recall
    this.#userInput = userInput
  }

  canClip(part: Part): boolean {
    if (part.kind === 'userText') return part.mixedText !== undefined || this.#userInput.isReleased(part)
    return !this.#userInput.isProtected(part)
  }

  /** Keeps about `maxLength` characters of each long text in `part`. User text and JSON structure stay intact. */
  clip(part: Part, maxLength: number): Part {
    if (part.text.length <= maxLength + MARKER_LENGTH || !this.canClip(part)) return part
    const original = getOriginalPart(part)
    const keepsUserText = !this.#userInput.isReleased(part)
    const render = this.#renderers.get(original) ?? createRenderer(original, this.#recall, keepsUserText)
    this.#renderers.set(original, render)
    const text = render(maxLength, true)
    const draft = text.length < part.text.length ? rewritePart(part, 'clip', text) : part
    return draft === part || maxLength === 0 ? draft : addExcerptSelector(draft, render, maxLength)
  }
}

function addExcerptSelector(draft: Part, renderText: RenderText, maxLength: number): Part {
  let render: RenderText | undefined = renderText
  let excerpt = draft
  const selectExcerpt = (): Part => {
    for (let length = maxLength; render && length > 0;) {
      const part = rewritePart(getOriginalPart(draft), 'clip', render(length, false))
      const ratio = Math.min(draft.load.tokens / part.load.tokens, draft.load.bytes / part.load.bytes)
      if (ratio >= 1) excerpt = { ...draft, text: part.text, load: part.load }
      length = ratio >= 1 ? 0 : Math.floor(length * ratio * EXCERPT_SHRINK_FACTOR)
    }
    // Releases the analysis of the text.
    render = undefined
    return excerpt
  }
  return { ...draft, edit: { ...draft.edit!, selectExcerpt } }
}

const isDraftPart = (part: Part): boolean => part.edit?.selectExcerpt !== undefined

/** Replaces each draft with an excerpt of at most its load. The same draft always gives the same excerpt. */
export const selectExcerpts = (messages: readonly HistoryMessage[]): HistoryMessage[] =>
  messages.map((message) =>
    message.parts.some(isDraftPart) ? rewriteMessage(message, (part) => part.edit?.selectExcerpt?.() ?? part) : message,
  )

function formatOmission({ segmentCount, characterCount }: Omission): string {
  const records = segmentCount > 1 ? `${formatInteger(segmentCount)} lines or records, ` : ''
  return `\n[${records}${formatInteger(characterCount)} ${MARKER_END}]\n`
}

const formatDraftMarker = (characterCount: number): string => formatOmission({ segmentCount: 1, characterCount })

function createRenderer(part: Part, recall: RecallAccess, keepsUserText: boolean): RenderText {
  const reference = formatReference(part.origin, recall)
  const createSection: CreateSection = (text, isTranscript) => {
    let excerpter: ((maxLength: number) => string) | undefined
    const selectExcerpt = (maxLength: number): string => {
      excerpter ??= createExcerpter(text, {
        formatOmission,
        scoreSegment: isTranscript ? createTranscriptScorer(text) : undefined,
      })
      return excerpter(maxLength + MARKER_LENGTH / 2)
    }
    return (maxLength, isDraft) => {
      if (text.length <= maxLength + MARKER_LENGTH) return text
      const clipped = isDraft ? cutMiddle(text, maxLength, formatDraftMarker) : selectExcerpt(maxLength)
      // Only the first marker cites the original.
      return clipped.toWellFormed().replace(`${MARKER_END}]\n`, () => `${MARKER_END}; ${reference}]\n`)
    }
  }
  if (part.mixedText && keepsUserText) return concatenate(splitInjectedSections(part.mixedText, createSection))
  if (part.kind === 'call' && tryParseJson(part.text) !== undefined)
    return concatenate(splitJsonSections(part.text, createSection))
  return createSection(part.text)
}

// Unlike `join`, `+` copies nothing until the text is read.
const concatenate =
  (sections: readonly (string | RenderText)[]): RenderText =>
  (...options) =>
    sections.reduce<string>((text, section) => text + (typeof section === 'string' ? section : section(...options)), '')

/** An injected block keeps its opening and its closing tag, by which it is recognized as injected. */
function splitInjectedSections({ spans }: MixedText, createSection: CreateSection): (string | RenderText)[] {
  return spans.flatMap(({ text, isInjected, isTranscript }) => {
    if (!isInjected) return [text]
    const start = text.search(/[>\n]/) + 1
    if (isTranscript || start > MAX_OPENING_LENGTH) return [createSection(text, isTranscript)]
    const closingIndex = text.lastIndexOf('</')
    const end = closingIndex >= start && text.length - closingIndex <= MARKER_LENGTH ? closingIndex : text.length
    return [text.slice(0, start), createSection(text.slice(start, end)), text.slice(end)]
  })
}

/** Only long string values are clippable. Scanning the text keeps numbers and whitespace as the model wrote them. */
function splitJsonSections(json: string, createSection: CreateSection): (string | RenderText)[] {
  const colon = /\s*:/y
  const sections: (string | RenderText)[] = []
  let sectionStart = 0
  for (let start = json.indexOf('"'), end = 0; start >= 0; start = json.indexOf('"', end)) {
    for (end = start + 1; json[end] !== '"';) end += json[end] === '\\' ? 2 : 1
    colon.lastIndex = ++end
    if (end - start <= MARKER_LENGTH || colon.test(json)) continue
    const literal = json.slice(start, end)
    const value = JSON.parse(literal) as string
    const renderValue = createSection(value)
    sections.push(json.slice(sectionStart, start), (...options) => {
      const clipped = renderValue(...options)
      return clipped === value ? literal : JSON.stringify(clipped)
    })
    sectionStart = end
  }
  return [...sections, json.slice(sectionStart)]
}

export interface ClipOptions {
  /** The load of the request without `messages`. */
  readonly base: Load
  /** Media are masked only if the request exceeds this with every text clipped to `minLength`. */
  readonly limit: Load
  readonly target: Load
  /** The fewest characters that a clipped text keeps. */
  readonly minLength: number
  readonly clipper: PartClipper
  readonly recall: RecallAccess
}

/** Clips the longest texts to one common length: the greatest that reaches `target`, or else `minLength`. */
export function clipToTarget(
  messages: readonly HistoryMessage[],
  { base, limit, target, minLength, clipper, recall }: ClipOptions,
): readonly HistoryMessage[] {
  const clipAll = (unclipped: readonly HistoryMessage[], maxLength: number): HistoryMessage[] =>
    unclipped.map((message) => rewriteMessage(message, (part) => clipper.clip(part, maxLength)))
  const canMask = (part: Part): boolean => isBinaryMedia(part) && clipper.canClip(part)

  const masked = messages.some(({ parts }) => parts.some(canMask))
    ? maskMedia(messages, { load: sumLoads(clipAll(messages, minLength), base), target: limit, recall, canMask })
    : messages
  let { tokens: excessTokens, bytes: excessBytes } = subtractLoads(sumLoads(masked, base), target)
  if (excessTokens <= 0 && excessBytes <= 0) return masked

  const parts = masked.flatMap((message) =>
    message.parts.filter((part) => part.text.length > minLength && isEditable(message, part) && clipper.canClip(part)),
  )
  // Token density varies along a text and markers add load, so each miss lowers the length further.
  for (let attempt = 0; ; attempt++) {
    const estimatedLength = estimateClipLength(parts, excessTokens, excessBytes)
    const maxLength = Math.max(minLength, Math.floor(estimatedLength * RETRY_SHRINK_FACTOR ** (attempt * attempt)))
    const clipped = clipAll(masked, maxLength)
    const { tokens, bytes } = subtractLoads(sumLoads(clipped, base), target)
    if (maxLength === minLength || (tokens <= 0 && bytes <= 0)) return clipped
    excessTokens += Math.max(0, tokens)
    excessBytes += Math.max(0, bytes)
  }
}

/** Bisects for the greatest length at which clipping removes the excess, assuming uniform density in each text. */
function estimateClipLength(parts: readonly Part[], excessTokens: number, excessBytes: number): number {
  let low = 0
  let high = parts.reduce((max, { text }) => Math.max(max, text.length), 0)
  while (high - low > 1) {
    const length = (low + high) >>> 1
    let savedTokens = 0
    let savedBytes = 0
    for (const { text, load } of parts) {
      const removedRatio = Math.max(0, 1 - length / text.length)
      savedTokens += load.tokens * removedRatio
      savedBytes += load.bytes * removedRatio
    }
    if (savedTokens >= excessTokens && savedBytes >= excessBytes) low = length
    else high = length
  }
  return low
}
