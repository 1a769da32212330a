// Turns records into candidates for the allocator: how each is rendered, and how much it is worth.
import { createExcerpter, scoreError, splitSegments, type ExcerptOptions } from '../excerpt.ts'
import { formatHandle } from '../history.ts'
import type { Candidate } from './allocator.ts'
import { IN_PROGRESS, INSTRUCTION_LABELS, RESULT_OF, TEXT_LABELS } from './format.ts'
import { formatToolName } from './omissions.ts'
import { fenceInjectedText, fenceText, quoteLines } from './quote.ts'
import type { HistoryRecord, InstructionKind, InstructionRecord, TextKind, TextRecord } from './records.ts'
import type { RenderCache } from './render-cache.ts'
import { scoreInstructionSegment, scoreByPosition, containsRule } from './salience.ts'

export interface RecordCandidate extends Candidate {
  readonly record: HistoryRecord | InstructionRecord
}

const HEADER_TOKENS = 6
/** A shorter excerpt is omitted, because it has too little context to be useful. */
export const MIN_EXCERPT_TOKENS = 40
/** A record this many records before the end of the range has half the weight of the newest. */
const HALF_WEIGHT_AGE = 200
/** The task often follows a greeting or a command, so this many user messages count as the opening. */
const OPENING_MESSAGE_COUNT = 3
const FIRST_MESSAGE_WEIGHT = 8
const NEWEST_MESSAGE_WEIGHT = 2
/** For a user message that contains a rule. */
const RULE_FACTOR = 3
/** Omitting fewer characters would save little more than the marker costs. */
const MIN_OMITTED_LENGTH = 40
/** A longer message is not searched for a rule to rank it, or compared with earlier ones: it is a paste. */
const MAX_SCANNED_LENGTH = 30_000
const MIN_TEMPLATE_LENGTH = 300
const MIN_TEMPLATE_LINE_LENGTH = 20

const INSTRUCTION_WEIGHTS: Record<InstructionKind, number> = {
  projectFile: 12,
  system: 6,
  skill: 4,
  environment: 3,
  catalog: 1,
}

const TEXT_WEIGHTS: Record<TextKind, number> = {
  user: 1,
  relayed: 1,
  agentSummary: 8,
  assistant: 1,
  report: 40,
  output: 4,
  reasoning: 4,
  notice: 1.5,
}

/** Any other kind of text holds instructions. Prose is read in order, so it keeps its start and its end. */
const SEGMENT_SCORERS: Partial<Record<TextKind | InstructionKind, (segment: string) => number>> = {
  assistant: scoreByPosition,
  reasoning: scoreByPosition,
  agentSummary: scoreByPosition,
  report: scoreByPosition,
  output: scoreError,
  notice: scoreError,
}

export const getAgeFactor = (age: number): number => 1 / (1 + age / HALF_WEIGHT_AGE)

/** Returns a function that shortens the text from `getText` to a ratio of its length. The text is read on first use. */
export function createShortener(
  getText: () => string,
  scoreSegment: ExcerptOptions['scoreSegment'],
): (ratio: number) => string {
  let text: string | undefined
  let excerpt: ((maxLength: number) => string) | undefined
  return (ratio) => {
    text ??= getText()
    excerpt ??= createExcerpter(text, {
      formatOmission: ({ segmentCount }) => `[…${segmentCount} lines]\n`,
      scoreSegment,
    })
    return text.length * (1 - ratio) < MIN_OMITTED_LENGTH ? text : excerpt(Math.floor(text.length * ratio))
  }
}

function formatHeader({ origin, tool }: InstructionRecord | TextRecord, label: string, qualifier?: string): string {
  const note = tool === undefined ? qualifier : RESULT_OF + formatToolName(tool)
  return `\n${formatHandle(origin)} ${label}${note === undefined ? '' : ` (${note})`}:`
}

function shortenRecord(record: InstructionRecord | TextRecord, ratio: number, cache: RenderCache): string {
  if (ratio >= 1) return record.text
  const scoreSegment = SEGMENT_SCORERS[record.kind] ?? scoreInstructionSegment
  return cache.getOrCreate(record, () => createShortener(() => record.text, scoreSegment))(ratio)
}

export function createInstructionCandidate(record: InstructionRecord, cache: RenderCache): RecordCandidate {
  return {
    record,
    // An agent can read a file again, but cannot ask for what its harness injected.
    weight: INSTRUCTION_WEIGHTS[record.kind] / (record.tool === undefined ? 1 : 2),
    fullCost: record.tokens + HEADER_TOKENS,
    minCost: MIN_EXCERPT_TOKENS,
    render: (ratio) =>
      formatHeader(record, INSTRUCTION_LABELS[record.kind]) + fenceInjectedText(shortenRecord(record, ratio, cache)),
  }
}

/** A candidate for any text but the user's. `factor` multiplies the weight of its kind. */
export function createTextCandidate(record: TextRecord, factor: number, cache: RenderCache): RecordCandidate {
  const { kind } = record
  return {
    record,
    weight: TEXT_WEIGHTS[kind] * factor,
    fullCost: record.tokens + HEADER_TOKENS,
    minCost: MIN_EXCERPT_TOKENS,
    render: (ratio) => formatHeader(record, TEXT_LABELS[kind]) + quoteLines(shortenRecord(record, ratio, cache)),
  }
}

/** Returns a function that replaces the lines that a message shares with an earlier one, if they are most of it. */
function createTemplateRemover(): (record: TextRecord) => string {
  const origins = new Map<string, number>()
  return ({ text, origin }) => {
    if (text.length < MIN_TEMPLATE_LENGTH || text.length > MAX_SCANNED_LENGTH) return text
    const lines = splitSegments(text)
    const earlierOrigins = lines.map((line) => origins.get(line.trim()))
    for (const line of lines)
      if (line.length >= MIN_TEMPLATE_LINE_LENGTH) origins.set(line.trim(), origins.get(line.trim()) ?? origin)
    const repeatedLength = lines.reduce(
      (sum, line, index) => sum + (earlierOrigins[index] === undefined ? 0 : line.length),
      0,
    )
    if (repeatedLength < text.length / 2) return text
    let isInRepeat = false
    return lines
      .map((line, index) => {
        const earlier = earlierOrigins[index]
        if (isInRepeat && (earlier !== undefined || !/\w/.test(line))) return ''
        isInRepeat = earlier !== undefined
        return earlier === undefined ? line : `[…as in ${formatHandle(earlier)}]\n`
      })
      .join('')
      .trimEnd()
  }
}

/** Candidates for user text and relayed replies. Records after `lastTurnEnd` are marked as in progress. */
export function createUserCandidates(
  records: readonly TextRecord[],
  lastTurnEnd: number,
  cache: RenderCache,
): RecordCandidate[] {
  const removeTemplate = createTemplateRemover()
  return records.map((record, index): RecordCandidate => {
    const positionWeight =
      index < OPENING_MESSAGE_COUNT
        ? FIRST_MESSAGE_WEIGHT / (index + 1)
        : NEWEST_MESSAGE_WEIGHT / Math.sqrt(records.length - index)
    const weight = containsRule(record.text.slice(0, MAX_SCANNED_LENGTH))
      ? positionWeight * RULE_FACTOR
      : positionWeight
    if (record.kind === 'relayed') return createTextCandidate(record, weight, cache)
    const text = removeTemplate(record)
    const shownRecord = text === record.text ? record : { ...record, text }
    const isInProgress = !record.isPast && record.sequence > lastTurnEnd
    const header = formatHeader(record, TEXT_LABELS.user, isInProgress ? IN_PROGRESS : undefined)
    return {
      record,
      weight,
      fullCost: (record.tokens * text.length) / record.text.length + HEADER_TOKENS,
      minCost: MIN_EXCERPT_TOKENS,
      render: (ratio) => header + fenceText(shortenRecord(shownRecord, ratio, cache)),
    }
  })
}
