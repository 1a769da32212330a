import * as fc from 'fast-check'
import { expect, test } from 'vitest'
import { InputError } from '../../src/core/errors.ts'
import { createBodyParser, encodeBody, parseBody } from '../../src/formats/json.ts'
import { countJsonBytes, createSnapshot, matchesSnapshot } from '../../src/formats/snapshot.ts'

const PARSERS = { parseBody, createBodyParser: (json) => createBodyParser()(Buffer.from(json), '') }
/** Makes a list long enough to be cached. */
const LARGE_MESSAGE = JSON.stringify({ content: 'a'.repeat(20_000) })

const stringSource = fc
  .string({ unit: fc.constantFrom('"', '\\', '[', ']', '{', '}', ',', ':', '1', 'é', '😀', 'x'.repeat(31)) })
  .map((text) => JSON.stringify(text))
const numberSource = fc.constantFrom(
  ...'0 -0 12 123 1.0 1e400 1E2 0.5 12345678901234567890 123456789012345678.5'.split(' '),
)
const keySource = fc.oneof(stringSource, fc.constantFrom('"2"', '"1"', '"__proto__"', '"rawJSON"'))
const { value: valueSource, object: objectSource } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    numberSource,
    stringSource,
    fc.constantFrom('null', 'true'),
    tie('array'),
    tie('object'),
  ),
  array: fc.array(tie('value'), { maxLength: 4 }).map((items) => `[${items}]`),
  object: fc
    .uniqueArray(fc.tuple(keySource, tie('value')), { maxLength: 4, selector: ([key]) => key })
    .map((members) => `{${members.map((member) => member.join(':'))}}`),
}))

function tryParse(parse) {
  try {
    return JSON.parse(JSON.stringify(parse()))
  } catch (error) {
    if (error instanceof InputError || error instanceof SyntaxError) return 'invalid'
    throw error
  }
}

test.each(Object.keys(PARSERS))('%s preserves numbers and key order, and their size is counted exactly', (name) => {
  const property = fc.property(valueSource, (json) => {
    const value = PARSERS[name](json)
    expect(encodeBody(value).toString()).toBe(json)
    expect(countJsonBytes(value)).toBe(Buffer.byteLength(json))
    expect(matchesSnapshot(PARSERS[name](json), createSnapshot(value))).toBe(true)
  })
  return fc.assert(property, { seed: 1, numRuns: 500 })
})

test.each(Object.keys(PARSERS))('%s accepts exactly what JSON.parse accepts', (name) => {
  const replacement = fc.constantFrom('', ' ', '\n', ',', '"', '\\', ']', '}', '{', ':', '0', '-', 'e')
  const property = fc.property(valueSource, fc.nat(), replacement, (source, position, character) => {
    const characters = Array.from(source)
    const json = characters.with(position % characters.length, character).join('')
    const normalize = (value) => JSON.parse(JSON.stringify(value))
    expect(normalize(tryParse(() => PARSERS[name](json)))).toEqual(tryParse(() => JSON.parse(json)))
  })
  return fc.assert(property, { seed: 2, numRuns: 1500 })
})

test('the result does not depend on the bodies that were parsed before', () => {
  const step = fc.record({
    prefix: valueSource,
    droppedCount: fc.constantFrom(0, 0, 1, 5),
    editedIndex: fc.option(fc.nat()),
    added: fc.array(fc.oneof({ weight: 5, arbitrary: objectSource }, { weight: 1, arbitrary: numberSource }), {
      minLength: 1,
    }),
  })
  const property = fc.property(fc.constantFrom(',', ' ,\n'), fc.array(step), (separator, steps) => {
    const parse = createBodyParser()
    let messages = []
    for (const { prefix, droppedCount, editedIndex, added } of steps) {
      messages = [...messages.slice(0, Math.max(0, messages.length - droppedCount)), ...added]
      if (editedIndex !== null) messages[editedIndex % messages.length] = added[0]
      const printBody = (comma) =>
        `{"id":${prefix},"request":{"contents":[${[LARGE_MESSAGE, ...messages].join(comma)}]}}`
      expect(encodeBody(parse(Buffer.from(printBody(separator)), '')).toString()).toBe(printBody(','))
    }
  })
  return fc.assert(property, { seed: 5, numRuns: 150 })
})

test("repeated messages are reused, also after an edited one, but another owner's are not", () => {
  const parse = createBodyParser()
  const parseList = (owner, prefix, rest) =>
    parse(Buffer.from(`{"id":"${prefix}","input":[${LARGE_MESSAGE},${rest}]}`), owner).input
  const first = parseList('one', 'a', '{"cache_control":{}},{"b":2}')
  const findReused = (list) => list.map((message) => first.includes(message))
  expect(findReused(parseList('two', 'a', '{"cache_control":{}},{"b":2}'))).toEqual([false, false, false])
  expect(findReused(parseList('one', 'longer', '{},{"b":2},{"c":3}'))).toEqual([true, false, true, false])
})

test('a byte order mark and whitespace are skipped', () => {
  expect(parseBody('\uFEFF {\r\n "a" : [ 1 , { } ] }\r\n')).toEqual({ a: [1, {}] })
})

test.each([
  [Buffer.from(' '), 'it is empty'],
  [Buffer.from('{}', 'utf16le'), 'UTF-16'],
  [Buffer.from('{"a":"é"}', 'latin1'), 'it is not UTF-8'],
  [Buffer.from('{"a":[1 2]}'), 'position 8'],
  [Buffer.from('{"key":secret}'), /Unexpected token 's'$/],
])('invalid JSON gets an error that names the cause and quotes no text (%#)', (bytes, cause) => {
  expect(() => createBodyParser()(bytes, '')).toThrow(cause)
})
