import { isMedia, type Part } from '../core/history.ts'
import { isSharedValue } from './json.ts'
import { checkRequestLimit } from './request-limits.ts'

/**
 * A JSON value, flattened for change detection and byte counting. It shares the value's strings, and detects any edit,
 * also one made in place. Cache breakpoints are omitted, because clients move them on every request.
 */
export interface Snapshot {
  /** Keys, leaves and structure markers, in document order. */
  readonly elements: readonly unknown[]
  /** The value itself if it is never mutated, so that identity implies a match. */
  readonly sharedValue: object | undefined
}

const ARRAY_START = Symbol('array start')
const OBJECT_START = Symbol('object start')
const END = Symbol('end')
/** Precedes the source text of a number that `parseBody` kept as raw JSON. */
const RAW_NUMBER = Symbol('raw number')

type Fields = Record<string, unknown>

const isOmitted = (object: Fields, key: string): boolean =>
  object[key] === undefined || (key === 'cache_control' && ('type' in object || 'role' in object))

/** Throws a `RequestLimitError` if `value` is nested too deeply, or is cyclic. */
export function createSnapshot(value: unknown): Snapshot {
  const elements: unknown[] = []
  appendElements(value, elements, 1)
  return { elements, sharedValue: isSharedValue(value) ? value : undefined }
}

function appendElements(value: unknown, elements: unknown[], depth: number): void {
  if (typeof value !== 'object' || value === null) return void elements.push(value)
  if (JSON.isRawJSON(value)) return void elements.push(RAW_NUMBER, value.rawJSON)
  checkRequestLimit('levels of nesting', depth)
  if (Array.isArray(value)) {
    elements.push(ARRAY_START)
    for (const item of value) appendElements(item, elements, depth + 1)
  } else {
    elements.push(OBJECT_START)
    for (const key in value) {
      if (isOmitted(value as Fields, key)) continue
      elements.push(key)
      appendElements((value as Fields)[key], elements, depth + 1)
    }
  }
  elements.push(END)
}

export const matchesSnapshot = (value: unknown, { elements, sharedValue }: Snapshot): boolean =>
  (sharedValue !== undefined && value === sharedValue) || matchElements(value, elements, 0) === elements.length

/** Returns the index after the elements of `value`, or -1 if the elements from `start` differ. */
function matchElements(value: unknown, elements: readonly unknown[], start: number): number {
  if (typeof value !== 'object' || value === null) return elements[start] === value ? start + 1 : -1
  let index = start + 1
  if (elements[start] === RAW_NUMBER) return JSON.isRawJSON(value) && elements[index] === value.rawJSON ? index + 1 : -1
  if (Array.isArray(value)) {
    if (elements[start] !== ARRAY_START) return -1
    for (let itemIndex = 0; itemIndex < value.length && index >= 0; itemIndex++)
      index = matchElements(value[itemIndex], elements, index)
  } else {
    if (elements[start] !== OBJECT_START) return -1
    for (const key in value) {
      if (isOmitted(value as Fields, key)) continue
      if (elements[index] !== key) return -1
      index = matchElements((value as Fields)[key], elements, index + 1)
      if (index < 0) return -1
    }
  }
  return index >= 0 && elements[index] === END ? index + 1 : -1
}

/** Returns the size of the value as compact JSON. The texts of `parts` are already measured, and are not read again. */
export function countSnapshotBytes({ elements }: Snapshot, parts: readonly Part[] = []): number {
  const partsByLength = parts.length > 1 ? new Map(parts.map((part) => [part.text.length, part])) : undefined
  // One colon, comma or closing bracket follows each key and value, except the outermost value.
  let bytes = -1
  for (let index = 0; index < elements.length; index++) {
    const element = elements[index]
    if (typeof element === 'string') {
      const part = partsByLength?.get(element.length) ?? parts[0]
      bytes +=
        3 + (part?.text === element && !part.locked && !isMedia(part) ? part.load.bytes : countStringBytes(element))
    } else if (element === END)
      bytes += elements[index - 1] === ARRAY_START || elements[index - 1] === OBJECT_START ? 1 : 0
    else if (element === RAW_NUMBER) bytes += (elements[++index] as string).length + 1
    else bytes += typeof element === 'symbol' ? 2 : String(element ?? null).length + 1
  }
  return bytes
}

export const countJsonBytes = (value: unknown): number => countSnapshotBytes(createSnapshot(value))

// Most strings outside parts are keys, ids and base64, which need no escapes: the pattern checks that faster.
const countStringBytes = (text: string): number =>
  /[^ !#-[\]-~]/.test(text) ? Buffer.byteLength(JSON.stringify(text)) - 2 : text.length
