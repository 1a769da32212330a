import { escapeControlCharacters } from '../core/text.ts'

/** Writes one line to standard error, with control characters escaped. */
export function logNotice(line: string): void {
  process.stderr.write(`plimsoll: ${escapeControlCharacters(line).replaceAll('\n', ' ')}\n`)
}
