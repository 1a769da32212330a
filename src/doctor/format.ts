import { formatInteger } from '../core/text.ts'

const MAX_NAME_LENGTH = 80

/** Formats the lowest and highest of `values`, for example "4" or "4 to 9". */
export function formatRange(values: readonly number[]): string {
  const sorted = values.toSorted((a, b) => a - b)
  return [...new Set([sorted[0] ?? 0, sorted.at(-1) ?? 0])].map(formatInteger).join(' to ')
}

/** For example "turn 4" or "turns 4 to 9". */
export function formatTurnRange(items: readonly { readonly turn: number }[]): string {
  const turns = items.map(({ turn }) => turn)
  return `${new Set(turns).size > 1 ? 'turns' : 'turn'} ${formatRange(turns)}`
}

/** Replaces control, bidirectional and line-separator characters, so that `text` prints as one inert line. */
export const sanitizeLine = (text: string): string => text.replaceAll(/[\p{C}\p{Zl}\p{Zp}]/gu, '\uFFFD')

/** Truncates and sanitizes an id, provider or model name from a log. */
export const sanitizeName = (name: string): string => sanitizeLine(name.slice(0, MAX_NAME_LENGTH))
