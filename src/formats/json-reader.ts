import { REQUEST_LIMITS, RequestLimitError } from './request-limits.ts'

const QUOTE = 0x22
const COMMA = 0x2c
const MINUS = 0x2d
const COLON = 0x3a
const OPEN_BRACKET = 0x5b
const BACKSLASH = 0x5c
const CLOSE_BRACKET = 0x5d
const OPEN_BRACE = 0x7b
const CLOSE_BRACE = 0x7d

/** A native search costs about as much as reading this many bytes in a loop. */
const MIN_SEARCH_BYTES = 32
/** An integer with more digits may not be representable. */
const MAX_EXACT_DIGITS = 15

const MAX_DEPTH = REQUEST_LIMITS['levels of nesting']
const MAX_VALUES = REQUEST_LIMITS['JSON values']
const UTF8_DECODER = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true })

const isDigit = (byte: number): boolean => byte >= 0x30 && byte <= 0x39
const isWhitespace = (byte: number | undefined): boolean =>
  byte === 0x20 || byte === 0x0a || byte === 0x0d || byte === 0x09
const isDelimiter = (byte: number): boolean =>
  byte === COMMA || byte === CLOSE_BRACKET || byte === CLOSE_BRACE || isWhitespace(byte)

/**
 * A cursor over JSON bytes. `JSON.stringify` prints what it reads with the source's numbers and key order, which
 * `JSON.parse` does not ensure. Its methods throw a `SyntaxError` or `TypeError` for invalid JSON or UTF-8, and a
 * `RequestLimitError` before they allocate a value that is too large or too deep.
 */
export class JsonReader {
  readonly bytes: Buffer
  offset: number
  /** The number of array elements and object members before `offset`. */
  valueCount = 0
  #depth = 0

  constructor(bytes: Buffer, offset: number) {
    this.bytes = bytes
    this.offset = offset
  }

  /** Skips whitespace, and returns the next character. Empty at the end. */
  peek(): string {
    while (isWhitespace(this.bytes[this.offset])) this.offset++
    return this.offset < this.bytes.length ? String.fromCharCode(this.bytes[this.offset]!) : ''
  }

  countValues(count: number): void {
    this.valueCount += count
    if (this.valueCount > MAX_VALUES) throw new RequestLimitError('JSON values')
  }

  /** Reads the next value. Nearly all take one scan and one native parse. */
  readValue(): unknown {
    this.peek()
    const { offset: start, valueCount } = this
    if (this.#skipValue()) return JSON.parse(this.#decodeFrom(start))
    this.offset = start
    this.valueCount = valueCount
    return this.#readExactValue()
  }

  /** Reads an object. `readMember` must consume the value of `key`. */
  readObject(readMember: (key: string) => unknown): object {
    const members = new Map<string, unknown>()
    this.readItems('}', () => {
      if (this.peek() !== '"') throw new SyntaxError('expected a key')
      const key = this.#readExactValue() as string
      this.#consume(':')
      members.set(key, readMember(key))
    })
    const object = Object.fromEntries(members)
    // An ordinary object lists integer keys first, in ascending order.
    const keys = [...members.keys()]
    return Object.keys(object).every((key, index) => key === keys[index])
      ? object
      : new Proxy(object, { ownKeys: () => keys })
  }

  /** Reads an array or object up to `closer`. `readItem` must consume at least one item. */
  readItems(closer: ']' | '}', readItem: () => void): void {
    if (++this.#depth > MAX_DEPTH) throw new RequestLimitError('levels of nesting')
    this.offset++
    for (let isFirst = true; this.peek() !== closer; isFirst = false) {
      if (!isFirst) this.#consume(',')
      this.countValues(1)
      readItem()
    }
    this.offset++
    this.#depth--
  }

  #consume(character: string): void {
    if (this.peek() !== character) throw new SyntaxError(`expected ${character}`)
    this.offset++
  }

  #decodeFrom(start: number): string {
    return UTF8_DECODER.decode(this.bytes.subarray(start, this.offset))
  }

  #readExactValue(): unknown {
    const character = this.peek()
    if (character === '{') return this.readObject(() => this.#readExactValue())
    if (character === '[') {
      const items: unknown[] = []
      this.readItems(']', () => items.push(this.#readExactValue()))
      return items
    }
    const start = this.offset
    this.offset = character === '"' ? this.#findStringEnd(start) : this.#findLiteralEnd(start)
    const source = this.#decodeFrom(start)
    const value: unknown = JSON.parse(source)
    return typeof value === 'number' && JSON.stringify(value) !== source ? JSON.rawJSON(source) : value
  }

  /** Moves past the next value without validating it. Returns false if `JSON.parse` may change a number or key order. */
  #skipValue(): boolean {
    const { bytes } = this
    let { offset } = this
    let depth = 0
    let isLossless = true
    let stringStart = 0
    do {
      const byte = bytes[offset]
      if (byte === undefined) throw new SyntaxError('unexpected end')
      if (byte === QUOTE) offset = this.#findStringEnd((stringStart = offset))
      else if (byte === MINUS || isDigit(byte) || (depth === 0 && byte !== OPEN_BRACE && byte !== OPEN_BRACKET)) {
        const start = offset
        offset = this.#findLiteralEnd(start)
        isLossless &&= this.#isCanonicalNumber(start, offset)
      } else {
        offset++
        if (byte === COMMA) this.countValues(1)
        else if (byte === COLON)
          isLossless &&= !isDigit(bytes[stringStart + 1]!) && bytes[stringStart + 1] !== BACKSLASH
        else if (byte === CLOSE_BRACE || byte === CLOSE_BRACKET) depth--
        else if (byte === OPEN_BRACE || byte === OPEN_BRACKET) {
          this.countValues(1)
          if (++depth + this.#depth > MAX_DEPTH) throw new RequestLimitError('levels of nesting')
        }
      }
    } while (depth > 0)
    this.offset = offset
    return isLossless
  }

  #isCanonicalNumber(start: number, end: number): boolean {
    let digitsEnd = start
    while (isDigit(this.bytes[digitsEnd]!)) digitsEnd++
    if (digitsEnd === end && end - start <= MAX_EXACT_DIGITS) return true
    const source = this.bytes.toString('latin1', start, end)
    return String(Number(source)) === source
  }

  #findLiteralEnd(start: number): number {
    let end = start + 1
    while (end < this.bytes.length && !isDelimiter(this.bytes[end]!)) end++
    return end
  }

  /** Returns the offset after the string whose opening quote is at `start`. */
  #findStringEnd(start: number): number {
    const { bytes } = this
    let offset = start + 1
    for (;;) {
      for (const end = offset + MIN_SEARCH_BYTES; offset < end; offset += bytes[offset] === BACKSLASH ? 2 : 1)
        if (bytes[offset] === QUOTE) return offset + 1
      const quoteOffset = bytes.indexOf(QUOTE, offset)
      if (quoteOffset < 0) throw new SyntaxError('unterminated string')
      let backslashCount = 0
      while (bytes[quoteOffset - backslashCount - 1] === BACKSLASH) backslashCount++
      offset = quoteOffset + 1
      if (backslashCount % 2 === 0) return offset
    }
  }
}
