// Parsing and printing of request bodies. Both preserve numbers and key order, and reuse the work on earlier requests.
import { isUtf8 } from 'node:buffer'
import { InputError } from '../core/errors.ts'
import { isRecord } from '../core/json.ts'
import { JsonReader } from './json-reader.ts'
import { checkRequestLimit } from './request-limits.ts'

/** Far above any provider's limit, and below the maximum length of a string in Node. */
export const MAX_BODY_BYTES = 400 << 20

/** Lists of messages and tools are members of the body, or of an object in it. */
const MAX_LIST_DEPTH = 2
/** A shorter list is parsed in a fraction of a millisecond. */
const MIN_CACHED_LIST_BYTES = 16 << 10
/** The total size of the cached bodies. The newest is cached whatever its size. */
const MAX_CACHED_BYTES = 32 << 20
const MAX_CACHED_LISTS = 256
const BYTE_ORDER_MARK = Buffer.from('\uFEFF')
const COMMA = Buffer.from(',')

/** The list elements that a body parser may return again, each with its printed form once it has been sent. */
const sharedValues = new WeakMap<object, Buffer | undefined>()

/** Whether `value` is a list element from `createBodyParser`, which is never mutated. */
export const isSharedValue = (value: unknown): value is object => sharedValues.has(value as object)

/** A parsed list, with the position of each element in the bytes of its body. */
interface ParsedList {
  readonly owner: string
  readonly key: string
  readonly bytes: Buffer
  readonly values: readonly unknown[]
  readonly starts: readonly number[]
  readonly ends: readonly number[]
  /** The number of JSON values in each element. */
  readonly valueCounts: readonly number[]
}

/** Parses `text`. Throws an `InputError` that quotes none of it, or a `RequestLimitError`. */
export const parseBody = (text: string): unknown => parseDocument(Buffer.from(text), (reader) => reader.readValue())

/**
 * Returns a function that parses as `parseBody` does. A request mostly repeats the previous one, so list elements whose
 * bytes are the same as in a recent body of the same `owner` are reused. Do not mutate `bytes` or the result.
 */
export function createBodyParser(): (bytes: Buffer, owner: string) => unknown {
  let recentLists: ParsedList[] = []

  function readList(reader: JsonReader, owner: string, key: string): unknown[] {
    const { bytes, offset: listStart } = reader
    const list = {
      owner,
      key,
      bytes,
      values: [] as unknown[],
      starts: [] as number[],
      ends: [] as number[],
      valueCounts: [] as number[],
    }
    const append = (value: unknown, start: number, end: number, valueCount: number): void => {
      list.values.push(value)
      list.starts.push(start)
      list.ends.push(end)
      list.valueCounts.push(valueCount)
    }
    let previous: ParsedList | undefined
    let reusedCount = 0
    reader.readItems(']', () => {
      reader.peek()
      const { offset: start, valueCount } = reader
      const index = list.values.length
      checkRequestLimit('messages', index + 1)
      if (index === 0)
        previous = findClosestList(
          recentLists.filter((other) => other.owner === owner && other.key === key),
          reader,
        )
      const count = previous ? countRepeatedElements(previous, index, reader) : 0
      if (previous === undefined || count === 0) {
        const value = reader.readValue()
        if (isRecord(value)) sharedValues.set(value, undefined)
        return append(value, start, reader.offset, reader.valueCount - valueCount)
      }
      const { values, starts, ends, valueCounts } = previous
      const shift = start - starts[index]!
      for (let next = index; next < index + count; next++) {
        append(values[next], starts[next]! + shift, ends[next]! + shift, valueCounts[next]!)
        reader.countValues(valueCounts[next]! + Number(next > index))
      }
      reader.offset = list.ends.at(-1)!
      reusedCount += count
    })
    if (reader.offset - listStart >= MIN_CACHED_LIST_BYTES)
      cacheList(list, previous && reusedCount > previous.values.length / 2 ? previous : undefined)
    return list.values
  }

  function cacheList(list: ParsedList, superseded: ParsedList | undefined): void {
    const bodies = new Set([list.bytes])
    let totalBytes = list.bytes.length
    const others = recentLists.slice(0, MAX_CACHED_LISTS - 1).filter((other) => {
      if (other === superseded) return false
      if (!bodies.has(other.bytes)) totalBytes += other.bytes.length
      bodies.add(other.bytes)
      return other.bytes === list.bytes || totalBytes <= MAX_CACHED_BYTES
    })
    recentLists = [list, ...others]
  }

  function readMember(reader: JsonReader, owner: string, key: string, depth: number): unknown {
    const character = reader.peek()
    if (character === '[') return readList(reader, owner, key)
    if (character !== '{' || depth === MAX_LIST_DEPTH) return reader.readValue()
    return reader.readObject((memberKey) => readMember(reader, owner, memberKey, depth + 1))
  }

  return (bytes, owner) => parseDocument(bytes, (reader) => readMember(reader, owner, '', 0))
}

/** Returns the list whose first elements match the most bytes at the reader's offset, if any matches. */
function findClosestList(lists: readonly ParsedList[], reader: JsonReader): ParsedList | undefined {
  let closest: ParsedList | undefined
  let maxCount = 0
  for (const list of lists) {
    const count = countRepeatedElements(list, 0, reader)
    if (count <= maxCount) continue
    closest = list
    maxCount = count
  }
  return closest
}

/** Counts the elements of `list`, from `firstIndex`, whose bytes are repeated at the reader's offset. */
function countRepeatedElements(list: ParsedList, firstIndex: number, { bytes, offset }: JsonReader): number {
  const { starts, ends } = list
  // A number can be the prefix of a longer one, so equal bytes identify only a run that ends with an object.
  const isRunEnd = (index: number): boolean => isSharedValue(list.values[index]) && !JSON.isRawJSON(list.values[index])
  const shift = offset - starts[firstIndex]!
  let index = firstIndex
  // Galloping search: a few native comparisons cover the whole run.
  for (let step = 1; step > 0 && index < ends.length;) {
    const lastIndex = Math.min(index + step, ends.length) - 1
    const start = index === firstIndex ? starts[index]! : ends[index - 1]!
    const end = ends[lastIndex]!
    const isEqual =
      isRunEnd(lastIndex) && list.bytes.subarray(start, end).equals(bytes.subarray(start + shift, end + shift))
    if (isEqual) index = lastIndex + 1
    step = isEqual ? step * 2 : step >> 1
  }
  return index - firstIndex
}

function parseDocument(bytes: Buffer, readRoot: (reader: JsonReader) => unknown): unknown {
  const hasByteOrderMark = BYTE_ORDER_MARK.equals(bytes.subarray(0, BYTE_ORDER_MARK.length))
  const reader = new JsonReader(bytes, hasByteOrderMark ? BYTE_ORDER_MARK.length : 0)
  try {
    const root = readRoot(reader)
    if (reader.peek() === '') return root
  } catch (error) {
    if (error instanceof InputError) throw error
  }
  throw new InputError(`the request is not valid JSON: ${describeSyntaxError(bytes)}`)
}

function describeSyntaxError(bytes: Buffer): string {
  if (bytes.subarray(0, 8).includes(0)) return 'it seems to be UTF-16; save it as UTF-8'
  if (!isUtf8(bytes)) return 'it is not UTF-8'
  const text = new TextDecoder().decode(bytes)
  if (!/\S/.test(text)) return 'it is empty'
  try {
    // This stops at the same error as the reader, so it allocates no more than the reader has counted.
    JSON.parse(text)
  } catch (error) {
    // V8's message either gives a position or quotes the text.
    const { message } = error as Error
    if (!message.startsWith('"')) return message.replace(/, (?:\.\.\.)?".*/s, '').replaceAll(/\p{Cc}/gu, '?')
  }
  return 'it is not a JSON value'
}

/** Returns `body` as compact JSON. A list element from `createBodyParser` is printed only once. */
export function encodeBody(body: unknown): Buffer {
  const chunks: Buffer[] = []
  let pendingText = ''

  function append(value: unknown, depth: number): void {
    if (isSharedValue(value)) {
      const printed = sharedValues.get(value) ?? Buffer.from(JSON.stringify(value))
      sharedValues.set(value, printed)
      chunks.push(pendingText === ',' ? COMMA : Buffer.from(pendingText), printed)
      pendingText = ''
    } else if (Array.isArray(value) && depth <= MAX_LIST_DEPTH) {
      pendingText += '['
      for (const [index, item] of value.entries()) {
        if (index > 0) pendingText += ','
        append(item, Infinity)
      }
      pendingText += ']'
    } else if (isRecord(value) && depth < MAX_LIST_DEPTH && !JSON.isRawJSON(value)) {
      pendingText += '{'
      for (const [index, [key, member]] of Object.entries(value)
        .filter(([, item]) => item !== undefined)
        .entries()) {
        pendingText += `${index > 0 ? ',' : ''}${JSON.stringify(key)}:`
        append(member, depth + 1)
      }
      pendingText += '}'
    } else pendingText += JSON.stringify(value) ?? 'null'
  }

  append(body, 0)
  return Buffer.concat([...chunks, Buffer.from(pendingText)])
}
