import { expect, test } from 'vitest'
import { createCompactor } from '../../src/index.ts'
import { createChatSession } from './chat-session.ts'

const { recall } = createCompactor()
const createSessionWithResults = (...texts) => {
  const request = createChatSession(texts.length)
  for (const [index, text] of texts.entries()) request.messages[3 + 2 * index].content = text
  return request
}

test('the pages of a handle are bounded, and concatenate to the original', () => {
  const original = `x${'😀 line\n'.repeat(3000)}`
  const request = createSessionWithResults(original)
  const pages = [1, 2, 3, 4, 5].map((page) => recall(request, { query: 'm3', page }))
  expect(pages.filter((page) => page.length > 6100 || !page.isWellFormed())).toEqual([])
  expect(pages.map((page) => page.replace(/\n\n\[page \d of 5.*\]$/, '')).join('')).toBe(
    `[m3 tool output]\n${original}`,
  )
  expect(recall(request, { query: 'm3', page: 6 })).toBe('The last page is 5.')
})

test('a name is found in any letter case, with its handle and its context', () => {
  expect(recall(createChatSession(50), 'MARKER_7_')).toMatch(/^\[m17 tool output\]\nmarker_7_ ./)
})

test('a base name lists each file that has it before it repeats one', () => {
  const request = createSessionWithResults('see lib/old/config.ts', ...Array(30).fill('see src/config.ts'))
  expect(recall(request, 'config.ts')).toContain('lib/old/config.ts')
})

test('the text with the most of the rarer words comes first', () => {
  const request = createSessionWithResults('the pool size is 40', 'the size of the file', 'the pool is warm', 'the end')
  expect(recall(request, 'size of pool 40')).toMatch(/^\[m3 /)
})

test('Chinese is found whole, and by its words', () => {
  const request = createSessionWithResults('数据库连接池的上限是四十', '今天的天气很好')
  expect(recall(request, '连接池')).toMatch(/^\[m3 /)
  expect(recall(request, '数据库上限')).toMatch(/^\[m3 /)
})

test('a Windows path is found inside the arguments of a call', () => {
  const request = createChatSession(1)
  request.messages[2].tool_calls[0].function.arguments = JSON.stringify({ path: 'C:\\work\\main.c' })
  expect(recall(request, 'C:\\work\\main.c')).toMatch(/^\[m2 call read\]/)
})

test('an earlier recall is not found again', () => {
  const request = createSessionWithResults('needle')
  request.messages[2].tool_calls[0].function = { name: 'recall', arguments: '{"query":"needle"}' }
  expect(recall(request, 'needle')).toMatch(/^Nothing matches/)
})

test.each([
  ['m999', /No message has that handle/],
  [' ', /Give a handle/],
  [{ query: 'm1', page: 0 }, /counted from 1/],
  ['(.*[', /Nothing matches/],
])('%j gets an actionable error message', (call, answer) => {
  expect(recall(createChatSession(1), call)).toMatch(answer)
})
