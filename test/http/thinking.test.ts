// A provider that binds each thinking block to the messages before it.
import { createHash } from 'node:crypto'
import { describe, expect, test } from 'vitest'
import { readRequest } from '../../src/formats/registry.ts'
import { applyRepair } from '../../src/formats/repair.ts'
import { openAdapter, startRawServer } from './adapters.ts'

const BINDING_BETA = 'thinking-binding-controls-2026-08-01'
const STALE_MESSAGE =
  'messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation.'
const DROP_HINT = ' Remove the block, or set `thinking.block_binding.prefix_mismatch_behavior` to "drop_block".'

const signPrefix = (messages) => createHash('sha256').update(JSON.stringify(messages)).digest('hex')
const getSignature = (message) => (message.thinking_blocks ?? message.content)?.[0]?.signature
const createBody = (messages) => ({ model: 'mock-1', max_tokens: 900, thinking: { type: 'adaptive' }, messages })

const ROUND_BUILDERS = {
  anthropic: (thinking, id) => [
    { role: 'assistant', content: [thinking, { type: 'tool_use', id, name: 'read', input: {} }] },
    { role: 'user', content: [{ type: 'tool_result', tool_use_id: id, content: `Result of ${id}` }] },
  ],
  chat: (thinking, id) => [
    {
      role: 'assistant',
      thinking_blocks: [thinking],
      tool_calls: [{ id, type: 'function', function: { name: 'read', arguments: '{}' } }],
    },
    { role: 'tool', tool_call_id: id, content: `Result of ${id}` },
  ],
}

async function startBindingProvider({ hint, acceptsBeta }) {
  const rejections = []
  const server = await startRawServer((response, { request, bytes }) => {
    const reject = (message) => {
      rejections.push(message)
      response.writeHead(400).end(JSON.stringify({ type: 'error', error: { type: 'invalid_request_error', message } }))
    }
    const { messages, thinking } = JSON.parse(bytes)
    if (thinking.block_binding && !(acceptsBeta && request.headers['anthropic-beta'] === `client-beta,${BINDING_BETA}`))
      return reject('thinking.adaptive.block_binding: Extra inputs are not permitted')
    const isStale = (message, index) =>
      getSignature(message) && getSignature(message) !== signPrefix(messages.slice(0, index))
    if (thinking.block_binding?.prefix_mismatch_behavior !== 'drop_block' && messages.some(isStale))
      return reject(STALE_MESSAGE + hint)
    const block = { type: 'thinking', thinking: 'Hm.', signature: signPrefix(messages) }
    response.end(JSON.stringify({ content: [block], choices: [{ message: { thinking_blocks: [block] } }] }))
  })
  return { ...server, rejections }
}

describe.each(['anthropic', 'chat'])('%s', (api) => {
  test.each([
    { provider: 'offers to drop stale blocks', hint: DROP_HINT, acceptsBeta: true, rejectionCount: 1 },
    { provider: 'is behind a gateway that rejects the beta', hint: DROP_HINT, acceptsBeta: false, rejectionCount: 2 },
    { provider: 'offers no repair', hint: '', acceptsBeta: false, rejectionCount: 1 },
  ])('if the provider $provider, only the first compaction is rejected', async (options) => {
    const provider = await startBindingProvider(options)
    const adapter = await openAdapter('proxy', provider.origin, { maxMessages: 30 })
    const messages = [{ role: 'user', content: 'Tidy the store.' }]
    const sentBlockCounts = []
    for (let step = 0; step < 60; step++) {
      const { text } = await adapter.postAndRead(api, createBody(messages), { 'anthropic-beta': 'client-beta' })
      messages.push(...ROUND_BUILDERS[api](JSON.parse(text).content[0], `call_${step}`))
      sentBlockCounts.push(JSON.parse(provider.received.at(-1).bytes).messages.filter(getSignature).length)
    }
    expect(adapter.logLines.length).toBeGreaterThan(2)
    expect(provider.rejections).toHaveLength(options.rejectionCount)
    // Thinking that was produced after a compaction is valid, and is sent.
    expect(Math.max(...sentBlockCounts.slice(-20))).toBeGreaterThan(5)
  })

  test('the client gets the rejection of a stale signature in an unedited conversation', async () => {
    const provider = await startBindingProvider({ hint: DROP_HINT, acceptsBeta: true })
    const round = ROUND_BUILDERS[api]({ type: 'thinking', thinking: 'Hm.', signature: 'foreign' }, 'call_0')
    const adapter = await openAdapter('fetch', provider.origin)
    const { text } = await adapter.postAndRead(api, createBody([{ role: 'user', content: 'Go.' }, ...round]))
    expect([JSON.parse(text).error.message, provider.received.length]).toEqual([STALE_MESSAGE + DROP_HINT, 1])
  })
})

test('on Bedrock, the beta is added to the body', () => {
  const body = { ...createBody([]), anthropic_version: 'bedrock-2023-05-31', anthropic_beta: ['client-beta'] }
  const repaired = applyRepair(readRequest(body), 'drop', { headers: [], body, validMessageCount: 0 })
  expect([repaired.headers, repaired.body.anthropic_beta]).toEqual([[], ['client-beta', BINDING_BETA]])
})
