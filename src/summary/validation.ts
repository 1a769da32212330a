import type { HistoryMessage } from '../core/history.ts'
import { INSTRUCTION_PREFIX } from './prompt.ts'

export interface SummaryResponse {
  readonly text: string
  /** Whether the model ended the response itself: not at the output limit, with a tool call, or with an error. */
  readonly complete: boolean
}

const ECHO_PREFIX_LENGTH = 200
const MAX_ERROR_LENGTH = 400
const SAMPLE_LENGTH = 4000
const MIN_LETTER_COUNT = 3
const MIN_LETTER_RATIO = 0.25
const LEADING_REASONING_PATTERN = /^\s*<think>[^]*?(?:<\/think>|$)/
const INLINE_CODE_PATTERN = /(?<!`)`[^`\n]{1,200}`/g
const ERROR_OR_REFUSAL_PATTERN =
  /^(?:\{\s*"(?:error|type|code|message)"|<!doctype|<html|\[?(?:\w+ )?error\b|[45]\d\d\b|rate limit|(?:i'm|i am) (?:sorry|unable)|sorry\b|i (?:can't|cannot)|抱歉|对不起|错误)/i

/** A tool call that the server does not parse arrives as text, in the markup of the model's chat template. */
const TOOL_CALL_PATTERNS = [
  // Tags and special tokens, with or without a vendor's namespace.
  /<\/?[|｜]?(?:\w{1,20}[:_|｜])?(?:DSML|tool[_▁ -]?(?:calls?|use|code)|function[_ -]?calls?|invoke name=|function=|python_(?:tag|start)|channel\||(?:START_)?ACTION\|)/i,
  /\[(?:TOOL_CALLS?|TOOL_REQUEST)\]|\bto=functions\.\w|\bfunctools\[|✿FUNCTION✿|^```tool_(?:code|calls?|use)\b/m,
  // A call as JSON, at the start of a line.
  /^\[?\s?\{\s{0,8}"(?:(?:name|tool|function)"\s?:[^]{0,200}?"(?:arguments|parameters|args|input)|tool_calls|function_call|functionCall)"\s?:/m,
  // The whole response is one XML element or one Python call.
  /^<([a-z]+_\w+)>\s*<\w+>[^]*<\/\1>$|^\[?[\w.]+\(\w+=[^]*\)\]?$/,
]

/** Returns a response's text without leading reasoning and surrounding whitespace. */
export const cleanSummaryText = (text: string): string => text.replace(LEADING_REASONING_PATTERN, '').trim()

/** Returns the summary in a response to `request`, or undefined if it is incomplete, blank, an error, a call or an echo. */
export function extractValidSummary(
  { text, complete }: SummaryResponse,
  request: readonly HistoryMessage[],
): string | undefined {
  if (!complete) return undefined
  const summary = cleanSummaryText(text)
  const sample = summary.slice(0, SAMPLE_LENGTH)
  const letterCount = sample.match(/[\p{L}\p{N}]/gu)?.length ?? 0
  if (letterCount < Math.max(MIN_LETTER_COUNT, MIN_LETTER_RATIO * sample.length)) return undefined
  if (summary.length < MAX_ERROR_LENGTH && ERROR_OR_REFUSAL_PATTERN.test(summary)) return undefined
  // A summary of work on tool calling may quote such markup as code.
  const prose = summary.replace(INLINE_CODE_PATTERN, '')
  return TOOL_CALL_PATTERNS.some((pattern) => pattern.test(prose)) || isEcho(summary, request) ? undefined : summary
}

function isEcho(summary: string, request: readonly HistoryMessage[]): boolean {
  if (summary.includes(INSTRUCTION_PREFIX)) return true
  const prefix = summary.slice(0, ECHO_PREFIX_LENGTH)
  return (
    prefix.length === ECHO_PREFIX_LENGTH &&
    request.some(({ parts }) => parts.some(({ text }) => text.startsWith(prefix)))
  )
}
