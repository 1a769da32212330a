import { createHash } from 'node:crypto'
import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import * as fc from 'fast-check'
import { countTokens } from 'gpt-tokenizer/encoding/o200k_base'
import { expect, test } from 'vitest'
import { measureText } from '../../src/core/tokens/estimate.ts'
import { findSharedData } from '../kit/shared-data.ts'

const measureRatio = (text) => measureText(text).tokens / countTokens(text, { disallowedSpecial: new Set() })
const createRandomBytes = (seed) => createHash('sha512').update(String(seed)).digest()
const generateLines = (createLine) =>
  Array.from({ length: 200 }, (_, index) => createLine(createRandomBytes(index), index)).join('\n')
const generateCharacters = (first, count) =>
  generateLines((bytes) =>
    String.fromCodePoint(...[0, 2, 4, 6, 8, 10].map((index) => first + (bytes.readUInt16LE(index) % count))),
  )
const readText = (path) => readFileSync(new URL(path, import.meta.url), 'utf8')

const BOUNDARY_CODES = [
  0, 8, 10, 31, 34, 92, 127, 128, 0x7ff, 0x800, 0x2028, 0xd7ff, 0xd800, 0xdbff, 0xdc00, 0xdfff, 0xe000,
]
const textArbitrary = fc.string({
  unit: fc
    .oneof(fc.constantFrom(...BOUNDARY_CODES), fc.nat(127), fc.nat(0xffff))
    .map((code) => String.fromCharCode(code)),
})
const countJsonBytes = (text) => Buffer.byteLength(JSON.stringify(text)) - 2

test('an empty text has no load, and each character has at least one token and its exact bytes', () => {
  expect(measureText('')).toEqual({ tokens: 0, messages: 0, bytes: 0, images: 0 })
  const characters = Array.from({ length: 0x10000 }, (_, code) => String.fromCharCode(code))
  expect(
    characters.filter(
      (character) => measureText(character).tokens < 1 || measureText(character).bytes !== countJsonBytes(character),
    ),
  ).toEqual([])
})

test('bytes are those of the JSON string, whether surrogates are paired or not', async () => {
  await fc.assert(
    fc.property(textArbitrary, (text) => void expect(measureText(text).bytes).toBe(countJsonBytes(text))),
    { seed: 1, numRuns: 5000 },
  )
})

test('a text longer than the scan buffer has exact bytes, with a surrogate pair across the boundary', () => {
  const text = `${'a'.repeat(2 ** 15 - 1)}😀${'"é'.repeat(40_000)}`
  expect(measureText(text).bytes).toBe(countJsonBytes(text))
})

test('extending a text never lowers its tokens', async () => {
  await fc.assert(
    fc.property(textArbitrary, textArbitrary, (head, tail) => {
      expect(measureText(head + tail).tokens).toBeGreaterThanOrEqual(measureText(head).tokens)
    }),
    { seed: 1, numRuns: 2000 },
  )
})

test.each([
  ['prose', readText('../../LICENSE')],
  ['code', readText('../../src/core/load.ts') + readText('../../src/core/tokens/tables.ts')],
  ['a lockfile', readText('../../package-lock.json').slice(0, 40_000)],
  [
    'logs',
    generateLines(
      (bytes, index) => `2026-03-01T10:${bytes[0] % 60}:07Z INFO worker-${index} finished in ${bytes[1]}ms`,
    ),
  ],
  ['hashes', generateLines((bytes) => bytes.toString('hex'))],
  ['base64', generateLines((bytes) => bytes.toString('base64'))],
  ['numbers', generateLines((bytes) => bytes.join(','))],
  ['random ASCII', generateCharacters(32, 95)],
  ['a tree', generateLines((bytes, index) => `${'│   '.repeat(bytes[0] % 4)}├── page${index}.ts`)],
  ['emoji', generateCharacters(0x1f400, 0x250)],
  ['rare Han', generateCharacters(0x4e00, 0x5000)],
  ['rare Hangul', generateCharacters(0xac00, 11_000)],
  ['Chinese', '请先阅读配置文件，然后修复登录页面上的错误。测试通过以后，把修改的原因写在提交说明里。'],
  [
    'Japanese',
    '設定ファイルを読んでから、ログイン画面の不具合を直してください。テストが通ったら理由を書いてください。',
  ],
  ['Korean', '설정 파일을 먼저 읽고 로그인 화면의 오류를 고쳐 주세요. 테스트가 통과하면 변경한 이유를 적어 주세요.'],
  ['Russian', 'Сначала прочитай файл настроек, затем исправь ошибку на странице входа и запусти все проверки.'],
  ['Arabic', 'اقرأ ملف الإعدادات أولا، ثم أصلح الخطأ في صفحة تسجيل الدخول وشغل جميع الاختبارات.'],
  ['Thai', 'กรุณาอ่านไฟล์การตั้งค่าก่อน แล้วแก้ไขข้อผิดพลาดในหน้าเข้าสู่ระบบ จากนั้นเรียกใช้การทดสอบทั้งหมด'],
  ['Hindi', 'पहले सेटिंग फ़ाइल पढ़ें, फिर लॉगिन पेज की गलती ठीक करें और सभी परीक्षण दोबारा चलाएँ।'],
])('%s is estimated at 1 to 1.6 times its o200k count', (_, text) => {
  expect(measureRatio(text)).toBeGreaterThanOrEqual(1)
  expect(measureRatio(text)).toBeLessThan(1.6)
})

test('a long run of any one ASCII character, or of CRLF, is not underestimated', () => {
  const units = ['\r\n', ...Array.from({ length: 128 }, (_, code) => String.fromCharCode(code))]
  expect(units.filter((unit) => measureRatio(unit.repeat(1200)) < 1)).toEqual([])
})

test('a line of box-drawing characters is not counted per character', () => {
  expect(measureRatio('─'.repeat(800))).toBeGreaterThanOrEqual(1)
  expect(measureText('─'.repeat(800)).tokens).toBeLessThan(200)
})

test('Han text has at least 0.8 tokens per character', () => {
  expect(measureText('的是'.repeat(500)).tokens).toBeGreaterThanOrEqual(800)
})

const transcriptDirectory = findSharedData('transcripts/openai')
test.skipIf(!transcriptDirectory)('recorded requests are overestimated, by at most 8% on average', () => {
  const ratios = readdirSync(transcriptDirectory!)
    .map((name) => JSON.parse(readFileSync(join(transcriptDirectory!, name), 'utf8')).messages)
    .map((messages) => messages.map(({ content }) => (typeof content === 'string' ? content : '')).join('\n'))
    .filter((text) => text.length > 40_000)
    .map((text) => measureRatio(text.slice(0, 60_000)))
  expect(Math.min(...ratios)).toBeGreaterThanOrEqual(1)
  expect(ratios.reduce((sum, ratio) => sum + ratio) / ratios.length).toBeLessThan(1.08)
})
