// Reads one call and its result for the checkpoint. Only a call that gets a line is analyzed.
import { sumLoads } from '../load.ts'
import { describeCall, type CallKind } from '../tool-calls/describe.ts'
import { createShortener } from './candidates.ts'
import {
  findFailureCause,
  readOutcome,
  readResultText,
  readWriteStatus,
  reportsFailure,
  type CallOutcome,
} from './outcome.ts'
import { formatInline } from './quote.ts'
import type { CallRecord } from './records.ts'
import { createContentScorer, estimateProseRatio, findIdentifiers } from './salience.ts'

/** A text that the checkpoint may quote under a call's line. */
export interface ExcerptSource {
  readonly tokens: number
  /** The allocation weight, before it is scaled by age and size. */
  readonly weight: number
  readonly isFileContent: boolean
  shorten(ratio: number): string
}

export interface CallAnalysis {
  /** The end of the call's line, such as ` → failed, exit 1: cause`. */
  readonly outcome: string
  /** The identifiers in the call's subject. */
  readonly identifiers: readonly string[]
  readonly input: ExcerptSource | undefined
  readonly output: ExcerptSource | undefined
}

// The line is only an index: the excerpts show more as far as the budget allows.
export const MAX_SUBJECT_LENGTH = 160
const MAX_INLINE_RESULT_LENGTH = 100
const MAX_CAUSE_LENGTH = 160

const INPUT_WEIGHTS: Record<CallKind, number> = {
  plan: 12,
  subagent: 0.7,
  question: 3,
  write: 1.2,
  action: 1,
  skill: 1,
  query: 0.5,
  read: 0.5,
}
/** The result of a successful write or plan only confirms it. */
const OUTPUT_WEIGHTS: Record<CallKind, number> = {
  plan: 0,
  subagent: 6,
  question: 6,
  write: 0.05,
  action: 2,
  skill: 2,
  query: 1,
  read: 0.3,
}
const ERROR_WEIGHT = 3
const FAILED_WRITE_FACTOR = 0.3
/** Prose, such as an issue or a report, holds more facts than code or a listing of the same length. */
const PROSE_BONUS = 2

/** Unless the call `failed`, its error was only reported in its output. */
function formatErrorStatus({ failed, exitCode }: CallOutcome): string {
  if (!failed) return exitCode === undefined ? 'reported' : 'exit 0, reported'
  return exitCode === undefined || exitCode === '0' ? 'failed' : `failed, exit ${exitCode}`
}

/** `getFollowingText` returns what the agent wrote next. It is called only if an excerpt has to choose among lines. */
export function analyzeCall(
  { call, results, isResultRecorded }: CallRecord,
  getFollowingText: () => string,
): CallAnalysis {
  const { kind, subject, getContent } = describeCall(call)
  const { failed, exitCode } = readOutcome(results, { isFileContent: kind === 'read' })
  const hasError = failed || (kind === 'action' && reportsFailure(results))
  const writeStatus = kind === 'write' && !failed ? readWriteStatus(results) : undefined
  const resultTokens = sumLoads(results).tokens
  let resultText: string | undefined
  const getResultText = (): string => (resultText ??= readResultText(results))
  const isInline = resultTokens <= MAX_INLINE_RESULT_LENGTH && getResultText().length <= MAX_INLINE_RESULT_LENGTH
  let usedIdentifiers: Set<string> | undefined
  const isUsed = (identifier: string): boolean =>
    (usedIdentifiers ??= new Set(findIdentifiers(getFollowingText()))).has(identifier)

  function formatOutcome(): string {
    if (results.length === 0) return ' → no result'
    if (isResultRecorded || (kind === 'plan' && !failed)) return failed ? ' → failed' : ''
    if (hasError) {
      return ` → ${formatErrorStatus({ failed, exitCode })}: ${formatInline(findFailureCause(getResultText()), MAX_CAUSE_LENGTH)}`
    }
    if (writeStatus === 'confirmed') return ' → ok'
    if (isInline || writeStatus !== undefined)
      return ` → ${formatInline(getResultText(), MAX_INLINE_RESULT_LENGTH) || 'no output'}`
    return exitCode === '0' ? ' → ok' : ''
  }

  const inputText = getContent?.() || (subject.length > MAX_SUBJECT_LENGTH ? subject : '')
  const outputWeight =
    isResultRecorded || isInline ? 0 : hasError || writeStatus === 'negated' ? ERROR_WEIGHT : OUTPUT_WEIGHTS[kind]
  const isFileContent = kind === 'read' && !failed
  return {
    outcome: formatOutcome(),
    identifiers: findIdentifiers(subject.slice(0, MAX_SUBJECT_LENGTH)),
    input:
      inputText === ''
        ? undefined
        : {
            tokens: (call.load.tokens * inputText.length) / Math.max(call.text.length, inputText.length),
            weight: INPUT_WEIGHTS[kind] * (failed && kind === 'write' ? FAILED_WRITE_FACTOR : 1),
            isFileContent: false,
            shorten: createShortener(() => inputText, createContentScorer(isUsed, { isFileContent: true })),
          },
    output:
      outputWeight === 0
        ? undefined
        : {
            tokens: resultTokens,
            weight: outputWeight * (1 + PROSE_BONUS * estimateProseRatio(results.at(-1)!.text)),
            isFileContent,
            shorten: createShortener(getResultText, createContentScorer(isUsed, { isFileContent })),
          },
  }
}
