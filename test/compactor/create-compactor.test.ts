import { expect, test } from 'vitest'
import { createCompactor, InputError } from '../../src/index.ts'
import { measureTrueLoad } from '../kit/true-load.ts'
import { findViolations } from '../kit/wire-rules.ts'
import { generateSourceText } from '../kit/workload.ts'
import { createChatSession } from './chat-session.ts'

const SMALL_WINDOW = { contextWindow: 16_000 }
const fit = (body, settings = SMALL_WINDOW) => createCompactor(settings).fit(body)

test('a request that fits is returned unchanged', async () => {
  const request = createChatSession(3)
  const { body, report } = await fit(request)
  expect(body).toBe(request)
  expect(report).toMatchObject({
    changed: false,
    before: { messages: 8, bytes: measureTrueLoad('chat', request).bytes },
  })
})

test('2,048 short messages are compacted in a window of 1M tokens', async () => {
  const { body } = await fit(createChatSession(1023, 1), { contextWindow: 1_000_000, minShadowedTokens: 500_000 })
  expect(body.messages.length).toBeLessThan(1600)
  expect(findViolations('chat', body)).toEqual([])
})

test.each([
  ['a text', ({ messages }) => (messages[1].content = 'Never push to main.')],
  ['a text of the same length', ({ messages }) => (messages[1].content = 'Port the lexers.')],
  ['a nested value', ({ messages }) => (messages[100].tool_calls[0].function.arguments = '{"path":"other.ts"}')],
  ['the order', ({ messages }) => messages.push(...messages.splice(2, 40))],
  ['the tools', (request) => (request.tools[0].function.description += generateSourceText(20_000))],
])('an in-place modification of %s is detected', async (_, modify) => {
  const request = {
    ...createChatSession(70),
    tools: [{ type: 'function', function: { name: 'read', description: '' } }],
  }
  const compactor = createCompactor(SMALL_WINDOW)
  const before = JSON.stringify((await compactor.fit(request)).body.messages)
  modify(request)
  const after = JSON.stringify((await compactor.fit(request)).body.messages)
  expect(after).not.toBe(before)
  expect(after).toBe(JSON.stringify((await fit(request)).body.messages))
})

test("the messages up to the provider's own compaction are neither edited nor counted", async () => {
  const createDialog = (length) =>
    Array.from({ length }, (_, index) => ({
      role: index % 2 ? 'assistant' : 'user',
      content: generateSourceText(3000),
    }))
  const head = [
    ...createDialog(41),
    { role: 'assistant', content: [{ type: 'compaction', content: 'The port is done.' }] },
  ]
  expect((await fit({ messages: [...head, ...createDialog(3)] })).report.changed).toBe(false)
  const { body, report } = await fit({ messages: [...head, ...createDialog(41)] })
  expect(report.folded).toBeGreaterThan(0)
  expect(body.messages.slice(0, 42)).toEqual(head)
})

test.each([
  [null, /unknown request shape/],
  [[], /unknown request shape/],
  [{ prompt: 'Hi' }, /unknown request shape/],
  [{ messages: [5] }, 'messages[0] is not an object'],
  [{ messages: [{ role: 'model', content: '' }] }, 'messages[0] has the unknown role "model"'],
  [{ messages: [{ role: 'assistant', content: [{ type: 'tool-call' }] }] }, /AI SDK/],
])('%j is rejected with its cause', async (body, message) => {
  await expect(fit(body)).rejects.toThrow(InputError)
  await expect(fit(body)).rejects.toThrow(message)
})

test('nesting beyond the limit is rejected', async () => {
  const nested = JSON.parse(`${'['.repeat(100_000)}${']'.repeat(100_000)}`)
  await expect(fit({ messages: [{ role: 'user', content: 'Hi', nested }] })).rejects.toThrow(/more than 500 levels/)
})

test('summary "model" requires a summarize function', () => {
  expect(() => createCompactor({ summary: 'model' })).toThrow(/summarize/)
})

test("a summarizer that modifies its request does not modify the caller's history", async () => {
  const request = createChatSession(40)
  let callCount = 0
  const summarize = async ({ messages }) => {
    for (const message of messages) message.cache_control = { type: 'ephemeral' }
    return `Summary ${++callCount}.`
  }
  await createCompactor({ ...SMALL_WINDOW, summary: 'model', summarize }).fit(request)
  expect([callCount, request]).toEqual([1, createChatSession(40)])
})

test('a summary reaches the checkpoint, and stays in later ones if the summarizer then fails', async () => {
  let callCount = 0
  const summarize = async () =>
    callCount++ === 0 ? 'We ruled out a rewrite.' : Promise.reject(new Error('unavailable'))
  const compactor = createCompactor({ ...SMALL_WINDOW, summary: 'model', summarize })
  const { messages } = createChatSession(100)
  let body
  for (let count = 4; count <= messages.length; count += 2)
    ({ body } = await compactor.fit({ messages: messages.slice(0, count) }))
  expect(callCount).toBeGreaterThan(1)
  expect(body.messages[1].content).toContain('We ruled out a rewrite.')
})
