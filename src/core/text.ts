import type { Measure } from './load.ts'

export const splitsSurrogatePair = (text: string, index: number): boolean => (text.codePointAt(index - 1) ?? 0) > 0xffff

/** Returns at most the first `length` code units, without splitting a surrogate pair. */
export const sliceStart = (text: string, length: number): string =>
  text.slice(0, splitsSurrogatePair(text, length) ? length - 1 : length)

/** Returns at most the last `length` code units, without splitting a surrogate pair. */
export function sliceEnd(text: string, length: number): string {
  const start = Math.max(0, text.length - length)
  return text.slice(splitsSurrogatePair(text, start) ? start + 1 : start)
}

// Not `toLocaleString`: its first call loads locale data, which takes longer than fitting a large request.
export const formatInteger = (value: number): string => String(Math.round(value)).replace(/\B(?=(\d{3})+$)/g, ',')

/** For example "1 turn" or "2,047 turns". `noun` is singular and has a regular plural. */
export const formatCount = (count: number, noun: string): string =>
  `${formatInteger(count)} ${noun}${Math.round(count) === 1 ? '' : 's'}`

/** Formats a value with its unit, such as "2,047 messages" or "1 image". */
export const formatQuantity = (value: number, measure: Measure): string => formatCount(value, measure.slice(0, -1))

/** Makes `text` safe to print in a terminal: escapes bidirectional overrides, and control characters other than tab and newline. */
export const escapeControlCharacters = (text: string): string =>
  text
    .replaceAll('\r\n', '\n')
    .replace(
      /[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu,
      (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, '0')}`,
    )

/** Formats a Unix time in milliseconds, for example "2026-03-01 14:05 UTC". */
export const formatUtcTime = (time: number): string =>
  `${new Date(time).toISOString().slice(0, 16).replace('T', ' ')} UTC`
