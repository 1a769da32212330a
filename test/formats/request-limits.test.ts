import { expect, test } from 'vitest'
import { createBodyParser, parseBody } from '../../src/formats/json.ts'
import { readRequest } from '../../src/formats/registry.ts'
import { createCompactor, InputError } from '../../src/index.ts'

const block = { type: 'text', text: 'a' }
const createMessages = (count, content = 'a') => Array(count).fill({ role: 'user', content })
const createLimitError = (limit) =>
  expect.objectContaining({
    name: InputError.name,
    message: `the request has more than ${limit}, which is Plimsoll's limit`,
  })
const cyclicBlock = { type: 'note' }
cyclicBlock.self = cyclicBlock

test.each([
  ['100,000 messages', createMessages(100_001)],
  ['250,000 parts', createMessages(251, Array(1000).fill(block))],
  ['50,000 parts in one message', createMessages(1, [{ type: 'tool_result', content: Array(50_001).fill(block) }])],
  ['50,000 parts in one message', [{ role: 'assistant', tool_calls: Array(50_001).fill({ id: 'a' }) }]],
  ['500 levels of nesting', createMessages(1, [cyclicBlock])],
])('fit rejects more than %s', async (limit, messages) => {
  await expect(createCompactor().fit({ messages })).rejects.toEqual(createLimitError(limit))
})

test('a request at the limits is read', () => {
  expect(readRequest({ messages: createMessages(100_000) }).messages).toHaveLength(100_000)
  expect(readRequest({ messages: createMessages(250, Array(1000).fill(block)) }).messages).toHaveLength(250)
  expect(JSON.stringify(parseBody('['.repeat(500) + ']'.repeat(500)))).toHaveLength(1000)
})

// The JSON is unterminated, so a parse before the check would give a syntax error instead.
test.each([
  ['5,000,000 JSON values', `{"messages":[[${'{},'.repeat(2_500_001)}`],
  ['100,000 messages', `{"messages":[${'{},'.repeat(100_001)}`],
  ['500 levels of nesting', `{"messages":${'['.repeat(500)}`],
])('the parser rejects more than %s before it reaches the end', (limit, json) => {
  expect(() => createBodyParser()(Buffer.from(json), '')).toThrow(createLimitError(limit))
})
