// Embeds text in a checkpoint so that it cannot be read as the checkpoint's own structure.
import { sliceStart } from '../text.ts'

export const QUOTE_PREFIX = '> '
export const MIN_FENCE = '"""'

const FRAMING_TAG = /<(?=[\s/]{0,8}(?:checkpoint|compacted-summary))/gi
const AUTHORITY_TAG = /<(?=[\s/]{0,8}(?:checkpoint|compacted-summary|system|user))/gi
// oxlint-disable-next-line no-control-regex
const CONTROL_SEQUENCE = /\u001b\[[\d;?]{0,20}[A-Za-z]|[\u0000-\u0008\u000e-\u001f\u007f-\u0084\u0086-\u009f]/g
const LINE_BREAK = /[\n\r\v\f\u0085\u2028\u2029]/
const WHITESPACE_RUN = /[\s\u0085]{2,}|[^\S ]|\u0085/g

const sanitize = (text: string): string => text.replace(CONTROL_SEQUENCE, '').replace(AUTHORITY_TAG, '‹')

/** Returns untrusted `text` as one line of at most `maxLength` characters. */
export function formatInline(text: string, maxLength: number): string {
  const line = sanitize(sliceStart(text, maxLength * 2))
    .replace(WHITESPACE_RUN, ' ')
    .trim()
  return line.length <= maxLength && text.length <= maxLength * 2 ? line : `${sliceStart(line, maxLength - 1)}…`
}

/** Returns the lines of untrusted `text` that are not blank, each with `QUOTE_PREFIX`. */
export function quoteLines(text: string): string {
  let quoted = ''
  for (const line of sanitize(text).split(LINE_BREAK)) {
    const trimmed = line.trimEnd()
    if (trimmed !== '') quoted += `\n${QUOTE_PREFIX}${trimmed}`
  }
  return quoted
}

/** Returns `text` unchanged, between fences that it does not contain if it could otherwise be read as structure. */
export function fenceText(text: string): string {
  if (!LINE_BREAK.test(text) && !text.startsWith(MIN_FENCE) && !text.includes('</checkpoint')) return ` ${text}`
  const longestRun = (text.match(/"{3,}/g) ?? []).reduce((length, run) => Math.max(length, run.length), 2)
  const fence = '"'.repeat(longestRun + 1)
  return ` ${fence}\n${text}\n${fence}`
}

/** Like `fenceText`, for text that the user did not write and that therefore may not contain the checkpoint's tags. */
export const fenceInjectedText = (text: string): string => fenceText(text.replace(FRAMING_TAG, '‹'))
