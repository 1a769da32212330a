import { RESULT_METADATA_LINE } from '../agent-markers.ts'
import type { Part } from '../history.ts'
import { decodeEscapes } from '../json.ts'
import { sliceEnd, sliceStart } from '../text.ts'

export interface CallOutcome {
  readonly failed: boolean
  readonly exitCode: string | undefined
}

const EXIT_CODE = /(?:\bexit(?:ed)?(?: with)?[ _]?(?:code|status)|\breturn_?code|退出码)["':=： >]{1,4}(-?\d{1,4})/i
const FAILURE_OPENING =
  /^\W{0,4}(?:(?:tool_use_)?error\b(?!"\s*:\s*(?:null|false|""))|fatal\b|failed\b|could not\b|cannot\b|traceback\b|exception\b|E[A-Z]{4,8}:|the user (?:doesn't want|denied|rejected)|[\w ]{1,30} failed:|错误|失败)/i
/** Harnesses report the exit code within this many characters of either end of the result. */
const STATUS_LENGTH = 200

/** From the most specific. A build tool's closing line ("npm ERR!", "make: ***") matches only the last. */
const CAUSE_PATTERNS = [
  /\w(?:Error|Exception)\b(?: \[\w+\])?: \S|\b(?:panic|fatal(?: error)?): |\berror(?:\[\w+\]| \w+\d)?: (?!script|command failed|could not compile|aborting)|\w\.\w{1,5}:\d+:(?:\d+:)? (?!warning|note|in )\S|错误[:：]/i,
  /\b(?:not found|no such|denied|refused|timed out|cannot|undefined|unable to|unknown|invalid|conflict|expected)\b/i,
  /\b(?:error|fail(?:ed|ure)?|fatal|exception)\b|错误|失败/i,
]
/** A pipe hides a command's exit code, so a failure may show only in its output. */
const REPORTED_FAILURE =
  /^(?:--- FAIL|FAIL(?:ED)?\b|panic: |Traceback \(|\w*Error\b(?: \[\w+\])?: |error(?:\[\w+\])?: |\S+ error TS\d)/m
const CONFIRMATION =
  /\b(?:success\w*|updated|created|wrote|written|edited|modified|applied|replaced|saved|done|ok)\b|成功|已/i
const NEGATION =
  /\b(?:no|not|never|false|unable|(?:fail|error|den[iy]|reject|cancel|abort|skip)\w*)\b|n't\b|[未无不]|失败/i
const PATH = /\S*[/\\]\S*/g
const TRAILING_REMINDER = /<system-reminder>(?:(?!<system-reminder>)[^]){0,1000}<\/system-reminder>\s*$/
const LINE_NUMBER = /^ {0,7}\d+(?:→|\t| ?\| )/gm

/** Determines whether a call failed. A file's content may begin like an error, so `isFileContent` disables that rule. */
export function readOutcome(results: readonly Part[], { isFileContent = false } = {}): CallOutcome {
  const lastText = results.at(-1)?.text ?? ''
  const start = sliceStart(results[0]?.text ?? '', STATUS_LENGTH)
  const statusText = `${start}\n${results.length > 1 ? sliceStart(lastText, STATUS_LENGTH) : ''}\n${sliceEnd(lastText, STATUS_LENGTH / 2)}`
  const exitCode = EXIT_CODE.exec(statusText)?.[1]
  const mayBeMessage = !isFileContent || lastText.length <= STATUS_LENGTH * 2
  const failed = exitCode === undefined ? mayBeMessage && FAILURE_OPENING.test(start) : exitCode !== '0'
  return { failed: failed || results.some((part) => part.failed), exitCode }
}

export const reportsFailure = (results: readonly Part[]): boolean =>
  results.some(({ text }) => REPORTED_FAILURE.test(text))

/** Harnesses report a rejected edit in many formats, so a write is confirmed only if its result's first line matches `CONFIRMATION`. */
export function readWriteStatus(results: readonly Part[]): 'confirmed' | 'negated' | 'unknown' {
  const start = readResultText(results.map((part) => ({ ...part, text: sliceStart(part.text, STATUS_LENGTH * 2) })))
  const line = /^[[{]/.test(start) ? start : start.split('\n', 1)[0]!.replace(PATH, '')
  return NEGATION.test(line) ? 'negated' : CONFIRMATION.test(line) ? 'confirmed' : 'unknown'
}

/** Returns the text of a call's results without line numbers, JSON escapes and the harness's metadata. */
export function readResultText(results: readonly Part[]): string {
  const text = results
    .map(({ kind, text }) => text || (kind === 'result' ? '' : `[${kind}]`))
    .join('\n')
    .replace(RESULT_METADATA_LINE, '')
    .replace(TRAILING_REMINDER, '')
    .trim()
  return /^[[{]+\s*"/.test(text) ? decodeEscapes(text) : text.replace(LINE_NUMBER, '')
}

/** Returns the text from the line that best states the cause of a failure, or else the whole text. */
export function findFailureCause(text: string): string {
  for (const pattern of CAUSE_PATTERNS) {
    const index = text.search(pattern)
    if (index < 0) continue
    const lineStart = text.lastIndexOf('\n', index) + 1
    // In a very long line, such as JSON, the start is unrelated to the match.
    return text.slice(
      index - lineStart > STATUS_LENGTH / 2 ? text.lastIndexOf(' ', index - 20) + 1 || index - 20 : lineStart,
    )
  }
  return text
}
