import { writeFileSync } from 'node:fs'
import zlib from 'node:zlib'
import * as fc from 'fast-check'
import { expect, test } from 'vitest'
import { InputError } from '../../src/core/errors.ts'
import type { Damage } from '../../src/dsh/log/lines.ts'
import { isDshLog, readLog } from '../../src/dsh/log/reader.ts'
import { decodeFrames, encodeFrame } from '../../src/dsh/log/zstd.ts'
import { LogWriter } from './log-writer.ts'
import { createTemporaryPath, analyzeFile } from './harness.ts'

const writer = new LogWriter().completeTurns(3).startTurn('héllo 世界 🚢'.repeat(30_000))
writer
  .completeStep({ stream: () => writer.appendChunks(5) })
  .endTurn()
  .completeTurns(3)
const texts = writer.serializeBatches()
const frames = texts.map(encodeFrame)

function saveLog(content: string | Buffer, path = createTemporaryPath('log')): string {
  writeFileSync(path, content)
  return path
}

function readEvents(content: string | Buffer, path?: string) {
  const damage: Damage[] = []
  const events = [...readLog(saveLog(content, path), { onDamage: (part) => damage.push(part) }).events]
  return { events, damage }
}

const readWithoutBatch = (index: number) => readEvents(texts.toSpliced(index, 1).join('')).events

test('a packed row counts as the events that it represents', () => {
  const { events, damage } = readEvents(texts.join(''))
  expect(events.reduce((sum, { packedCount }) => sum + (packedCount ?? 1), 0)).toBe(writer.seq)
  expect(events.length).toBe(writer.seq - 4)
  expect(damage).toEqual([])
})

test.each([
  ['a frame for each write', Buffer.concat(frames)],
  ['one frame', encodeFrame(texts.join(''))],
  [
    'a frame with no size or checksum',
    zlib.zstdCompressSync(texts.join(''), { params: { [zlib.constants.ZSTD_c_contentSizeFlag]: 0 } }),
  ],
  ['a byte order mark, CRLF and blank lines', `\uFEFF\r\n${texts.join('\n').replaceAll('\n', '\r\n')}`],
  ['no last newline', texts.join('').trimEnd()],
])('a log with %s reads the same', (_, content) => {
  expect(readEvents(content)).toEqual(readEvents(texts.join('')))
})

test('frames may end anywhere, even inside a character', () => {
  const bytes = Buffer.from(
    new LogWriter()
      .startTurn(`世界${'='.repeat(300_000)}`)
      .endTurn()
      .serializeBatches()
      .join(''),
  )
  const offsets = [0, 3, bytes.indexOf('世') + 1, bytes.indexOf('世') + 2, bytes.length]
  const framed = offsets.slice(1).map((end, index) => encodeFrame(bytes.subarray(offsets[index], end)))
  expect(readEvents(Buffer.concat(framed))).toEqual(readEvents(bytes))
})

test('a last frame truncated at any byte is reported, and loses at most that frame', () => {
  const intact = Buffer.concat(frames.slice(0, 4))
  const possibleEvents = [readEvents(intact).events, readEvents(Buffer.concat(frames.slice(0, 5))).events]
  const path = createTemporaryPath('log')
  for (let length = 1; length < frames[4]!.length; length++) {
    const { events, damage } = readEvents(Buffer.concat([intact, frames[4]!.subarray(0, length)]), path)
    expect(damage).toEqual([{ kind: 'torn-frame', at: intact.length }])
    expect(possibleEvents).toContainEqual(events)
  }
})

test('a large truncated frame keeps the events of its complete blocks', () => {
  const [header, ...batches] = new LogWriter().completeTurns(600).serializeBatches()
  const frame = encodeFrame(batches.join(''))
  const { events, damage } = readEvents(Buffer.concat([encodeFrame(header!), frame.subarray(0, -100)]))
  expect(events.length).toBeGreaterThan(3000)
  expect(damage).toMatchObject([{ kind: 'torn-frame' }])
})

test('each single-bit flip in a frame is reported, or leaves its content unchanged', () => {
  const text = new LogWriter().completeTurns(1).serializeBatches()[1]!
  const frame = encodeFrame(text)
  const nextFrame = encodeFrame('next')
  const undetectedBits = Array.from({ length: 8 * frame.length }, (_, bit) => bit).filter((bit) => {
    const bytes = Buffer.concat([frame, nextFrame])
    bytes[bit >> 3]! ^= 1 << (bit & 7)
    const file = { size: bytes.length, read: (offset, length) => bytes.subarray(offset, offset + length) }
    const output = [...decodeFrames(file as never)]
      .map((chunk) => ('damage' in chunk ? chunk.damage : chunk.bytes))
      .join('|')
    return ![`${text}|next`, 'bad-frame|next', `${text}|bad-frame|next`].includes(output)
  })
  expect(undetectedBits).toEqual([])
})

test('ranges in sourceEventSeqs are expanded, and an impossible range or seq is a bad line', () => {
  const log = new LogWriter({ header: { version: 4 } }).completeTurns(1)
  const createRow = (seq: number, sourceEventSeqs: unknown[]) =>
    JSON.stringify({ type: 'x', seq, data: {}, sourceEventSeqs })
  const rows = [createRow(log.seq, [0, [2, 5], 7]), createRow(log.seq + 1, [[0, 1e15]]), createRow(1e15, [])]
  const { events, damage } = readEvents(log.serializeBatches().join('') + rows.join('\n'))
  expect(events.at(-1)!.sourceEventSeqs).toEqual([0, 2, 3, 4, 5, 7])
  expect(damage).toMatchObject([{ kind: 'bad-line' }, { kind: 'bad-line' }])
})

test.each([
  ['has lost its start', (frame: Buffer) => frame.subarray(9)],
  ['is zeroed', (frame: Buffer) => Buffer.alloc(frame.length)],
  ['has lost its end', (frame: Buffer) => frame.subarray(0, 30)],
  ['asks for a window of 2 GB', () => Buffer.from([0x28, 0xb5, 0x2f, 0xfd, 0, 0xa7, 1, 0, 0])],
])('a frame in the middle that %s loses only that frame', (_, corrupt) => {
  const { events, damage } = readEvents(Buffer.concat(frames.with(3, corrupt(frames[3]!))))
  expect(events).toEqual(readWithoutBatch(3))
  expect(damage.map(({ kind }) => kind)).toContain('bad-frame')
})

test('a bad line loses only that line, and is reported by number', () => {
  const lines = texts.join('').split('\n')
  const { events, damage } = readEvents(lines.with(5, '{"type":"step/st').with(9, '[1]').join('\n'))
  expect(damage).toEqual([
    { kind: 'bad-line', at: 6 },
    { kind: 'bad-line', at: 10 },
  ])
  expect(events.length).toBe(readEvents(texts.join('')).events.length - 2)
})

test('lines that were removed are reported', () => {
  expect(readEvents(texts.join('').split('\n').toSpliced(5, 2).join('\n')).damage).toEqual([
    { kind: 'missing-events', at: 4 },
  ])
})

test('no flipped byte after the header stops the diagnosis', () => {
  const bytes = Buffer.concat(
    new LogWriter()
      .completeTurns(3)
      .compact(4, 20)
      .failCompactionAsNotSmaller(20)
      .completeTurns(2)
      .serializeBatches()
      .map(encodeFrame),
  )
  const path = createTemporaryPath('log')
  const flips = fc.array(fc.tuple(fc.integer({ min: frames[0]!.length, max: bytes.length - 1 }), fc.nat(255)), {
    maxLength: 4,
  })
  const property = fc.property(flips, (changes) => {
    const corrupted = Buffer.from(bytes)
    for (const [offset, byte] of changes) corrupted[offset] = byte
    expect(analyzeFile(saveLog(corrupted, path)).events).toBeGreaterThan(0)
  })
  return fc.assert(property, { seed: 6, numRuns: 400 })
})

test('no field of the wrong type stops the diagnosis', () => {
  const failure = { code: 'INVALID_REQUEST', message: '400: too many messages' }
  const lines = new LogWriter()
    .completeTurns(2)
    .compact(4, 20)
    .failCompactionAsNotSmaller(20)
    .failTurns(2, failure)
    .serializeBatches()
    .join('')
    .trim()
    .split('\n')
  const path = createTemporaryPath('log')
  const property = fc.property(
    fc.integer({ min: 1, max: lines.length - 1 }),
    fc.nat(15),
    fc.jsonValue(),
    (line, field, value) => {
      let fieldIndex = 0
      const corrupted = JSON.stringify(JSON.parse(lines[line]!), (_, old) => (fieldIndex++ === field ? value : old))
      expect(analyzeFile(saveLog(lines.with(line, corrupted).join('\n'), path)).events).toBeGreaterThan(0)
    },
  )
  return fc.assert(property, { seed: 6, numRuns: 500 })
})

test('a message nested too deeply to measure loses only itself', () => {
  const log = new LogWriter().startTurn('NEST').endTurn().completeTurns(2).serializeBatches().join('')
  const session = analyzeFile(
    saveLog(
      log.replace(
        '"text","text":"NEST"',
        `${'"tool-result","content":[{"type":'.repeat(1e5)}"text"${'}]'.repeat(1e5)}`,
      ),
    ),
  )
  expect(session).toMatchObject({ status: 'healthy', turns: { completed: 3 }, damage: [{ at: 3 }] })
})

test.each([1, 2, 5])('a log of version %i is recognized and refused', (version) => {
  const path = new LogWriter({ header: { version } }).save(createTemporaryPath('session.jsonl.zstd'))
  expect(isDshLog(path)).toBe(true)
  expect(() => readLog(path)).toThrow(`version ${version}; the supported versions are 0, 3, 4`)
})

test.each(['', '{"model":"m","messages":[]}', 'x'.repeat(200_000), encodeFrame('hello\n')])(
  'other files are not logs (%#)',
  (content) => {
    const path = saveLog(content)
    expect(isDshLog(path)).toBe(false)
    expect(() => readLog(path)).toThrow(InputError)
  },
)

test('a directory or a missing file is not a log', () => {
  expect([isDshLog(createTemporaryPath()), isDshLog(createTemporaryPath('none'))]).toEqual([false, false])
})
