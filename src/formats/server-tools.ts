// Calls that the provider executes. Their blocks may be signed or encrypted, so they are kept or folded whole.
import type { Part } from '../core/history.ts'
import { createPart, type PartLocation } from '../core/parts.ts'
import { createOpaquePart } from './content.ts'

/** Fields that hold metadata or encoded data. */
const UNREADABLE_KEY = /^(?:type|cache_control|media_type|encrypted_\w+)$|signature$/i
const TEXT_KEY = /^(?:text|content|stdout|output|logs|message)$/
const ENCODED_DATA = /^(?:data:\S{1,100};base64,|[A-Za-z0-9+/]{256})/

/** Returns the readable values in a result of any shape, one a line. */
export function formatResult(value: unknown, key: string = ''): string {
  if (value === undefined || value === null || value === '' || UNREADABLE_KEY.test(key)) return ''
  if (typeof value === 'object')
    return Object.entries(value)
      .map(([name, item]) => formatResult(item, Array.isArray(value) ? key : name))
      .filter(Boolean)
      .join('\n')
  const text = String(value)
  if (ENCODED_DATA.test(text)) return ''
  return key === '' || TEXT_KEY.test(key) ? text : `${key}: ${text}`
}

/** Creates a locked part that has the load of `block`, and `text` for the checkpoint and for recall. */
export const createServerToolPart = (
  kind: 'call' | 'result',
  block: unknown,
  text: string,
  location: PartLocation,
): Part => createPart(kind, text, { ...location, locked: true }, createOpaquePart(block, location).load)
