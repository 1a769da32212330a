import * as fc from 'fast-check'
import { expect, test } from 'vitest'
import { createExcerpter, splitSegments } from '../../src/core/excerpt.ts'

const formatOmission = ({ segmentCount, characterCount }) => `⟦${segmentCount}:${characterCount}⟧`
const shorten = (text, maxLength) => createExcerpter(text, { formatOmission })(maxLength)
const sumMarkers = (excerpt, group) =>
  [...excerpt.matchAll(/⟦(\d+):(\d+)⟧/g)].reduce((sum, match) => sum + Number(match[group]), 0)

const createRecords = (rareRecord) =>
  Array.from({ length: 3000 }, (_, id) => ({
    id,
    ...(id === 1717 ? rareRecord : { status: 200, message: `served /orders/${id * 7} in ${id % 40} ms` }),
  }))
const SERIALIZERS = {
  'log lines': (records) => records.map((record) => Object.values(record).join(' ')).join('\n'),
  'lines that end in CR': (records) => records.map((record) => Object.values(record).join(' ')).join('\r'),
  'XML on one line': (records) => records.map((record) => `<row>${Object.values(record).join(' ')}</row>`).join(''),
  'compact JSON': (records) => JSON.stringify(records),
  'indented JSON': (records) => JSON.stringify(records, undefined, 2),
}

test.each(Object.entries(SERIALIZERS))('a rare record without an error word survives in %s', (_, serialize) => {
  expect(shorten(serialize(createRecords({ status: 200, message: 'leader moved to zone b' })), 1500)).toContain(
    'leader moved to zone b',
  )
  expect(shorten(serialize(createRecords({ status: 503, message: 'served /orders/999331 in 3 ms' })), 1500)).toContain(
    '999331',
  )
})

test('a fatal line outranks many errors, and omitted lines are counted', () => {
  const lines = Array.from(
    { length: 2000 },
    (_, index) => `worker ${index} ${index % 3 ? 'is idle' : 'error: retrying'}`,
  )
  const excerpt = shorten(lines.with(901, 'FATAL disk is full').join('\n'), 600)
  expect(excerpt).toContain('FATAL disk is full')
  expect(sumMarkers(excerpt, 1) + excerpt.split('\n').length).toBe(2000)
})

test('text without salient lines keeps its start and its end', () => {
  const text = Array.from({ length: 300 }, (_, index) => `name${index} = value${index * 3}`).join('\n')
  expect(shorten(text, 400)).toMatch(/^name0 = [^⟦]+⟦\d+:\d+⟧[^⟦]+name299 = value897$/)
})

test('an excerpt is within maxLength and well-formed, and accounts for every character', async () => {
  const piece = fc.constantFrom(
    '\n',
    '\r\n',
    'error: x',
    '😀'.repeat(170),
    '中文。',
    '},{"a":1',
    'word ',
    'x'.repeat(400),
    '. ',
  )
  const text = fc.array(piece, { maxLength: 80, size: 'max' }).map((pieces) => pieces.join(''))
  await fc.assert(
    fc.property(text, fc.integer({ min: 20, max: 3000 }), (text, maxLength) => {
      const excerpt = shorten(text, maxLength)
      expect(splitSegments(text).join('')).toBe(text)
      expect(excerpt.length).toBeLessThanOrEqual(maxLength)
      expect(excerpt.isWellFormed()).toBe(true)
      expect(excerpt.replace(/⟦\d+:\d+⟧/g, '').length + sumMarkers(excerpt, 2)).toBe(text.length)
    }),
    { seed: 3, numRuns: 300 },
  )
})
