// The keys by which a newer version of a standing instruction replaces an older one.
import { containsRule } from './salience.ts'

const TIMESTAMP = /\d{4}-\d\d-\d\d|\d\d?:\d\d(?::\d\d(?:\.\d+)?)?/g
export const REMINDER_TAG = '<system-reminder>'

/** Versions of one instruction have the same opening tag or, inside a generic reminder, the same first line. */
export function getInstructionKey(text: string): string {
  const opening = text.slice(0, 500).replace(REMINDER_TAG, '').trimStart()
  const path = /\binstructions from: (.+)|\bContents of (\S+)|^<skill>\s*<name>([^<]+)/i.exec(opening)
  return path?.slice(1).join('') ?? /^<[^<>]+>|^.*/.exec(opening)![0]
}

export const removeTimestamps = (text: string): string => text.replace(TIMESTAMP, '')

/** System messages that differ only in numbers are versions of one notice, unless they state rules. */
export const getSystemMessageKey = (text: string): string =>
  containsRule(text) ? removeTimestamps(text) : text.replace(/\d+/g, '')
