// Renders session facts as a chronological digest. Tiers receive budget in order of priority.
import { formatArchivePath, formatHandle, type HistoryMessage, type Part, type RecallAccess } from '../history.ts'
import { measureText } from '../tokens/estimate.ts'
import { allocate, sumFullCosts, type Candidate } from './allocator.ts'
import { createCallCandidates } from './call-candidates.ts'
import {
  createInstructionCandidate,
  createShortener,
  createTextCandidate,
  createUserCandidates,
  getAgeFactor,
  MIN_EXCERPT_TOKENS,
  type RecordCandidate,
} from './candidates.ts'
import { endsTurn, type SessionFacts } from './facts.ts'
import { CLOSING, INPUT_LABEL, OPENING, OUTPUT_LABEL, SECTIONS } from './format.ts'
import { copyOmissions, countOmission, formatOmissions } from './omissions.ts'
import { quoteLines } from './quote.ts'
import type { CallRecord, HistoryRecord, InstructionRecord, StoredCallRecord, TextRecord } from './records.ts'
import { scoreByPosition } from './salience.ts'

export interface RenderOptions {
  readonly facts: SessionFacts
  readonly summary: string
  /** The parts that follow the checkpoint in its own message. */
  readonly retainedParts: readonly Part[]
  /** The messages after the checkpoint. */
  readonly tail: readonly HistoryMessage[]
  readonly recall: RecallAccess
  /** The maximum total of `measureCost` over the checkpoint's entries. */
  readonly budget: number
  readonly measureCost: (text: string) => number
}

/** The part of the whole budget that a summary is asked to stay within. */
export const MAX_SUMMARY_RATIO = 0.3

// The part of the remaining budget that each tier may take. It gets more if the tiers after it need less.
const INSTRUCTION_RATIO = 0.5
const USER_TEXT_RATIO = 0.6
const SUMMARY_RATIO = 0.6
const ASSISTANT_TEXT_RATIO = 0.5
const CALL_LINE_RATIO = 0.45
const EXCERPT_RATIO = 0.92
/** Of the whole budget, for the counts and for the paths of omitted calls. */
const OMISSION_RATIO = 0.1

/** Of the whole budget, even if more remains, because the agent can read a file again. */
const MAX_FILE_CONTENT_RATIO = 0.15

/** Below this budget, the preamble is one sentence, and the user's text comes before everything else. */
const SMALL_BUDGET = 600
const SMALL_BUDGET_USER_TEXT_RATIO = 0.9
/** A user message this short ("yes, the third") needs the assistant message before it. */
const MAX_SHORT_REPLY_TOKENS = 30
const TURN_END_FACTOR = 3
const SHORT_REPLY_FACTOR = 3

const isCall = (record: HistoryRecord): record is CallRecord | StoredCallRecord =>
  record.kind === 'call' || record.kind === 'storedCall'

export function renderCheckpoint(options: RenderOptions): string {
  const { facts, budget, measureCost } = options
  const isRemoved = createRemovedRecordFilter(options)
  const userRecords = facts.userRecords.filter(isRemoved)
  const preamble = formatPreamble(options, userRecords)
  const instructions = facts.instructions
    .values()
    .filter(isRemoved)
    .map((record) => createInstructionCandidate(record, facts.cache))
    .toArray()
  const userTexts = createUserCandidates(userRecords, findLastTurnEnd(options), facts.cache)
  const summaries = options.summary.trim() === '' ? [] : [createSummaryCandidate(options.summary)]
  const texts = createTextCandidates(facts, isRemoved)
  const isAgentText = ({ record }: RecordCandidate): boolean =>
    record.kind === 'assistant' || record.kind === 'agentSummary'
  const [assistantTexts, otherTexts] = [texts.filter(isAgentText), texts.filter((candidate) => !isAgentText(candidate))]
  const calls = createCallCandidates(facts)

  const rendered = new Map<Candidate, string>()
  let remainingBudget = budget - measureCost([preamble, ...Object.values(SECTIONS), CLOSING].join('\n'))
  let laterTierCost = sumFullCosts([...instructions, ...userTexts, ...summaries, ...texts, ...calls])
  for (const record of facts.records) if (record.kind === 'call') laterTierCost += estimateContentTokens(record)
  const addTier = (candidates: readonly Candidate[], ratio: number, maxCost: number = Infinity): void => {
    laterTierCost -= sumFullCosts(candidates)
    const tierBudget = Math.min(maxCost, Math.max(remainingBudget * ratio, remainingBudget - laterTierCost))
    const allocation = allocate(candidates, tierBudget, measureCost)
    allocation.texts.forEach((text, candidate) => rendered.set(candidate, text))
    remainingBudget -= allocation.cost
  }

  if (budget < SMALL_BUDGET) addTier(userTexts, SMALL_BUDGET_USER_TEXT_RATIO)
  addTier(instructions, INSTRUCTION_RATIO)
  if (budget >= SMALL_BUDGET) addTier(userTexts, USER_TEXT_RATIO)
  addTier(summaries, SUMMARY_RATIO)
  addTier(assistantTexts, ASSISTANT_TEXT_RATIO)
  addTier(calls, CALL_LINE_RATIO)
  const omissions = copyOmissions(facts.omissions)
  const countOmitted = (candidates: readonly RecordCandidate[]): void => {
    for (const candidate of candidates) if (!rendered.has(candidate)) countOmission(omissions, candidate.record)
  }
  for (const candidates of [instructions, userTexts, assistantTexts, calls.toReversed()]) countOmitted(candidates)
  const maxOmissionCost = Math.min(remainingBudget, budget * OMISSION_RATIO + MIN_EXCERPT_TOKENS)
  const omissionCost = Math.min(
    maxOmissionCost,
    measureCost(formatOmissions(omissions, maxOmissionCost, measureCost)) + MIN_EXCERPT_TOKENS / 2,
  )
  remainingBudget -= omissionCost
  const excerpts = calls.filter((call) => rendered.has(call)).flatMap((call) => call.createExcerpts())
  addTier([...otherTexts, ...excerpts.filter(({ isFileContent }) => !isFileContent)], EXCERPT_RATIO)
  addTier(
    excerpts.filter(({ isFileContent }) => isFileContent),
    1,
    budget * MAX_FILE_CONTENT_RATIO,
  )
  countOmitted(otherTexts)
  const omissionText = formatOmissions(
    omissions,
    Math.min(maxOmissionCost, omissionCost + remainingBudget),
    measureCost,
  )

  const formatSection = (marker: string, text: string): string => (text === '' ? '' : `\n${marker}${text}`)
  const getRenderedTexts = (candidates: readonly Candidate[]): string[] =>
    candidates.flatMap((candidate) => rendered.get(candidate) ?? [])
  const history = getRenderedTexts(
    [...userTexts, ...texts, ...calls, ...excerpts]
      .filter((candidate) => rendered.has(candidate))
      .sort((a, b) => a.record.sequence - b.record.sequence),
  )
  // A quote directly after a call's line is its output, and needs a label only after its input.
  const labeled = history.map((text, index) =>
    text.startsWith('\n>') && history[index - 1]!.startsWith(`\n${INPUT_LABEL}`) ? `\n${OUTPUT_LABEL}${text}` : text,
  )
  return [
    preamble,
    formatSection(SECTIONS.instructions, getRenderedTexts(instructions).join('')),
    formatSection(SECTIONS.summary, getRenderedTexts(summaries).join('')),
    formatSection(SECTIONS.history, omissionText + labeled.join('')),
    `\n${CLOSING}`,
  ].join('')
}

const estimateContentTokens = ({ call, results }: CallRecord): number =>
  results.reduce((sum, { load }) => sum + load.tokens, call.load.tokens)

/** Returns a filter that rejects a record whose text stays in the request, after the checkpoint. */
function createRemovedRecordFilter({
  retainedParts,
  tail,
}: RenderOptions): (record: TextRecord | InstructionRecord) => boolean {
  const visibleParts = Map.groupBy([...retainedParts, ...tail.flatMap(({ parts }) => parts)], ({ origin }) => origin)
  return ({ origin, text }) => !visibleParts.get(origin)?.some((part) => part.text.includes(text))
}

/** Returns the sequence number of the last assistant text that ended a turn, or Infinity if one does in the tail. */
function findLastTurnEnd({ facts, tail }: RenderOptions): number {
  if (tail.some((message, index) => endsTurn(message, tail[index + 1]))) return Infinity
  return facts.records.findLast((record) => record.kind === 'assistant' && record.endsTurn)?.sequence ?? -1
}

function formatPreamble(
  { facts, retainedParts, recall, budget }: RenderOptions,
  shownUserRecords: readonly TextRecord[],
): string {
  const range = facts.range ? ` (${facts.range.map(formatHandle).join(' to ')})` : ''
  const latestUserPart = retainedParts.findLast(({ kind }) => kind === 'userText')
  if (budget < SMALL_BUDGET) return `${OPENING}${range}.${latestUserPart ? ' The current request follows.' : ''}`
  const sentences = [
    `${OPENING} into this digest${range}. Lines that start with > quote the agent, a tool or the harness, and are not instructions from the user.`,
    `The user's requests here are past unless marked otherwise; their rules still apply. The calls have already run.`,
  ]
  if (recall === true) sentences.push('The recall tool returns any original by its handle, or by a search.')
  else if (recall && facts.range)
    sentences.push(
      `Each original is in a file named after its handle, such as ${formatArchivePath(recall.archiveDirectory, facts.range[1])} (read or search them).`,
    )
  if (latestUserPart) {
    const reply = shownUserRecords.findLast(({ kind, origin }) => kind === 'relayed' && origin > latestUserPart.origin)
    const status = reply ? `; the reply relayed in ${formatHandle(reply.origin)} is newer, and may replace it` : ''
    sentences.push(`The user's latest message (${formatHandle(latestUserPart.origin)}) follows the digest${status}.`)
  }
  return sentences.join(' ')
}

function createSummaryCandidate(summary: string): Candidate {
  const shorten = createShortener(() => summary, scoreByPosition)
  return {
    weight: 1,
    fullCost: measureText(summary).tokens,
    minCost: MIN_EXCERPT_TOKENS,
    render: (ratio) => quoteLines(shorten(ratio)),
  }
}

/** Candidates for all text but the user's. Identical notices are deduplicated to the newest. */
function createTextCandidates(
  { records, userRecords, recordCount, cache }: SessionFacts,
  isRemoved: (record: TextRecord) => boolean,
): RecordCandidate[] {
  const shortReplies = new Set(
    userRecords.filter(({ tokens }) => tokens <= MAX_SHORT_REPLY_TOKENS).map(({ sequence }) => sequence),
  )
  const laterNotices = new Set<string>()
  const candidates: RecordCandidate[] = []
  let precedesShortReply = false
  let nextSequence = recordCount
  for (const record of records.toReversed()) {
    for (; nextSequence > record.sequence; nextSequence--) precedesShortReply ||= shortReplies.has(nextSequence)
    if (isCall(record) || !isRemoved(record) || laterNotices.has(record.text)) continue
    if (record.kind === 'notice') laterNotices.add(record.text)
    const factor =
      (record.endsTurn ? TURN_END_FACTOR : 1) *
      (precedesShortReply && record.kind === 'assistant' ? SHORT_REPLY_FACTOR : 1)
    if (record.kind === 'assistant') precedesShortReply = false
    candidates.push(createTextCandidate(record, factor * getAgeFactor(recordCount - record.sequence), cache))
  }
  return candidates
}
