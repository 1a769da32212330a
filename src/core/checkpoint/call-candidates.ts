// Candidates for tool calls: one line for each call, and excerpts of its input and its output.
import { formatHandle } from '../history.ts'
import { describeCall, getCallKey, hasSideEffects, type CallKind } from '../tool-calls/describe.ts'
import { changesDirectory } from '../tool-calls/shell.ts'
import { analyzeCall, MAX_SUBJECT_LENGTH, type CallAnalysis, type ExcerptSource } from './call-analysis.ts'
import { createSubjectFormatter } from './call-subject.ts'
import { createShortener, getAgeFactor, MIN_EXCERPT_TOKENS, type RecordCandidate } from './candidates.ts'
import type { SessionFacts } from './facts.ts'
import { CALL_LABEL, INPUT_LABEL, QUERY_LABEL } from './format.ts'
import { formatToolName } from './omissions.ts'
import { formatInline, quoteLines } from './quote.ts'
import type { CallRecord, StoredCallRecord } from './records.ts'
import { RenderCache } from './render-cache.ts'
import { findIdentifiers } from './salience.ts'

interface ExcerptCandidate extends RecordCandidate {
  readonly isFileContent: boolean
}

export interface CallCandidate extends RecordCandidate {
  /** Returns the candidates for its input and its output. Called only for a call that has a line. */
  createExcerpts(): ExcerptCandidate[]
}

const LINE_OVERHEAD_TOKENS = 10
const CHARACTERS_PER_TOKEN = 3.3
/** A line of a result counts as used if one of this many following records mentions an identifier in it. */
const FOLLOWING_RECORD_COUNT = 8
const MAX_SCANNED_LENGTH = 1500
const SCANNED_USER_RECORD_COUNT = 20

const LINE_WEIGHTS: Record<CallKind, number> = {
  plan: 50,
  subagent: 8,
  question: 8,
  write: 4,
  action: 4,
  skill: 2,
  query: 1,
  read: 1,
}
/** For a call that is repeated later. */
const REPEATED_CALL_FACTOR = 0.3
/** For the result of a call on something that the user named, such as an issue. */
const USER_REFERENCE_FACTOR = 2
/** A longer text gets more budget, but less than in proportion: short results have a higher information density. */
const SIZE_EXPONENT = 1 / 3
/** Avoids fragments: an excerpt has at least this fraction of its text, or `MAX_REQUIRED_TOKENS`. */
const MIN_EXCERPT_RATIO = 0.25
const MAX_REQUIRED_TOKENS = 300

const formatCallHeader = (origin: number, isMutating: boolean, tool: string | undefined): string =>
  `\n${formatHandle(origin)} ${isMutating ? CALL_LABEL : QUERY_LABEL} ${formatToolName(tool)}: `

/** Returns a candidate for each call, except a call without side effects that is repeated later, and a replaced plan. */
export function createCallCandidates(facts: SessionFacts): CallCandidate[] {
  const { records, userRecords, recordCount, cache } = facts
  const userText = userRecords.slice(-SCANNED_USER_RECORD_COUNT).map(({ text }) => text.slice(0, MAX_SCANNED_LENGTH))
  const userIdentifiers = new Set(findIdentifiers(userText.join('\n')))
  const laterCalls = new Set<string>()
  const formatSubject = createSubjectFormatter(records)
  const provisionalCache = new RenderCache()

  function getAnalysis(record: CallRecord, index: number): CallAnalysis {
    const analyze = (): CallAnalysis =>
      analyzeCall(record, () =>
        records
          .slice(index + 1, index + 1 + FOLLOWING_RECORD_COUNT)
          .map((next) =>
            (next.kind === 'call' ? next.call.text : 'text' in next ? next.text : '').slice(0, MAX_SCANNED_LENGTH),
          )
          .join('\n'),
      )
    // The analysis of one of the last records changes when further records follow.
    return (index + FOLLOWING_RECORD_COUNT < records.length ? cache : provisionalCache).getOrCreate(record, analyze)
  }

  function createCandidate(record: CallRecord, index: number, isRepeated: boolean): CallCandidate {
    const description = describeCall(record.call)
    const { kind, getContent } = description
    const factor =
      getAgeFactor(recordCount - record.sequence) * (isRepeated && kind !== 'write' ? REPEATED_CALL_FACTOR : 1)
    const shownSubject = formatSubject(description)
    const cost = Math.min(shownSubject.length, MAX_SUBJECT_LENGTH) / CHARACTERS_PER_TOKEN + LINE_OVERHEAD_TOKENS
    return {
      record,
      weight: LINE_WEIGHTS[kind] * factor * cost,
      fullCost: cost,
      minCost: cost,
      render() {
        // The handle leads to what is worth recalling: the content of a write, and otherwise the result.
        const origin = (getContent ? undefined : record.results[0]?.origin) ?? record.origin
        const header = formatCallHeader(origin, hasSideEffects(kind) || kind === 'plan', record.call.tool)
        // Three quotes after the header would open a fence.
        return (
          header +
          formatInline(
            shownSubject.slice(0, 2 * MAX_SUBJECT_LENGTH + 1).replace(/\s*\n\s*/g, ' \\n '),
            MAX_SUBJECT_LENGTH,
          ).replace(/^"(?="")/, "'") +
          getAnalysis(record, index).outcome
        )
      },
      createExcerpts() {
        const { input, output, identifiers } = getAnalysis(record, index)
        const outputFactor = identifiers.some((name) => userIdentifiers.has(name))
          ? factor * USER_REFERENCE_FACTOR
          : factor
        return createExcerpts(record, input, kind === 'plan' ? 1 : factor, output, outputFactor)
      },
    }
  }

  const candidates: CallCandidate[] = []
  let directoryChangeCount = 0
  for (let index = records.length - 1; index >= 0; index--) {
    const record = records[index]!
    if (record.kind === 'storedCall')
      candidates.push(createStoredCallCandidate(record, getAgeFactor(recordCount - record.sequence)))
    if (record.kind !== 'call') continue
    const { kind, subject } = describeCall(record.call)
    if (changesDirectory(subject)) directoryChangeCount++
    const key = kind === 'plan' ? `${record.call.tool}` : `${directoryChangeCount} ${getCallKey(record.call)}`
    const isRepeated = laterCalls.has(key)
    // A read with so short a result failed or refers to the earlier one, so it replaces nothing.
    if (kind !== 'read' || (record.results.at(-1)?.load.tokens ?? 0) > MIN_EXCERPT_TOKENS) laterCalls.add(key)
    if (!isRepeated || hasSideEffects(kind) || kind === 'question')
      candidates.push(createCandidate(record, index, isRepeated))
  }
  return candidates
}

function createStoredCallCandidate(record: StoredCallRecord, ageFactor: number): CallCandidate {
  const { origin, tool, line, input, output } = record
  const cost = line.length / CHARACTERS_PER_TOKEN + LINE_OVERHEAD_TOKENS
  const toSource = (text: string): ExcerptSource | undefined =>
    text === ''
      ? undefined
      : {
          tokens: text.length / CHARACTERS_PER_TOKEN,
          weight: 1,
          isFileContent: false,
          shorten: createShortener(() => text, undefined),
        }
  return {
    record,
    weight: LINE_WEIGHTS[record.hasSideEffects ? 'action' : 'query'] * ageFactor * cost,
    fullCost: cost,
    minCost: cost,
    render: () => formatCallHeader(origin, record.hasSideEffects, tool) + formatInline(line, line.length),
    createExcerpts: () => createExcerpts(record, toSource(input), ageFactor, toSource(output), ageFactor),
  }
}

function createExcerpts(
  record: CallRecord | StoredCallRecord,
  input: ExcerptSource | undefined,
  inputFactor: number,
  output: ExcerptSource | undefined,
  outputFactor: number,
): ExcerptCandidate[] {
  const createExcerpt = (
    { tokens, weight, isFileContent, shorten }: ExcerptSource,
    factor: number,
    label: string,
  ): ExcerptCandidate => ({
    record,
    isFileContent,
    weight: weight * factor * (Math.max(tokens, MIN_EXCERPT_TOKENS) / MIN_EXCERPT_TOKENS) ** SIZE_EXPONENT,
    fullCost: tokens,
    minCost: Math.min(Math.max(2 * MIN_EXCERPT_TOKENS, tokens * MIN_EXCERPT_RATIO), MAX_REQUIRED_TOKENS),
    render(ratio) {
      const quoted = quoteLines(shorten(ratio))
      return quoted && label + quoted
    },
  })
  return [
    ...(input ? [createExcerpt(input, inputFactor, `\n${INPUT_LABEL}`)] : []),
    ...(output ? [createExcerpt(output, outputFactor, '')] : []),
  ]
}
