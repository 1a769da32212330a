// Rejections that resemble a limit but are none, and limits that a naive probe would miss.
import { expect, test } from 'vitest'
import { getLimitsDirectory, readStoredLimits } from '../../src/limits/store.ts'
import { OPAQUE_400 } from '../kit/gateway-caps.ts'
import { createCharacterCounter } from '../kit/gateway.ts'
import { openAdapter, startStrictGateway } from './adapters.ts'
import { createSessionBody } from './histories.ts'

const readLimits = () => readStoredLimits(getLimitsDirectory(), Date.now())
const createLongBody = (parameters = {}) => createSessionBody('chat', 40, { lines: 20, ...parameters })
const rejectAtIndices = (...indices) => {
  let requestCount = 0
  return () => (indices.includes(requestCount++) ? OPAQUE_400 : undefined)
}

test('a request and its resend that are both rejected at random store no limit, and the request is sent unedited', async () => {
  const gateway = await startStrictGateway({ interceptRequest: rejectAtIndices(0, 1) })
  expect((await (await openAdapter('fetch', gateway.origin)).postAndRead('chat', createLongBody())).status).toBe(200)
  expect(gateway.last.step.load.messages).toBe(81)
  expect(readLimits()).toEqual([])
})

test('a random rejection is not attributed to an output that the provider does not count', async () => {
  const gateway = await startStrictGateway({
    caps: [{ measure: 'tokens', limit: 32_000 }],
    interceptRequest: rejectAtIndices(1),
  })
  const adapter = await openAdapter('fetch', gateway.origin, { contextWindow: 32_000 })
  await adapter.postAndRead('chat', createSessionBody('chat', 1))
  await adapter.postAndRead('chat', createSessionBody('chat', 30, { lines: 20, max_tokens: 30_000 }))
  expect(gateway.last.step.load.messages).toBe(61)
  expect(readLimits()).toEqual([])
})

test.each([
  ['undeclared', {}, 12_000],
  ['declared', { contextWindow: 30_000 }, 22_000],
])('recovers from an opaque window, %s, that counts characters and the output', async (_, settings, output) => {
  const caps = [{ measure: 'tokens', limit: 30_000, reply: 'opaque', countsOutput: true }]
  const gateway = await startStrictGateway({ caps, count: createCharacterCounter(1) })
  const adapter = await openAdapter('fetch', gateway.origin, settings)
  for (let rounds = 1; rounds < 60; rounds++) {
    expect(
      (await adapter.postAndRead('chat', createSessionBody('chat', rounds, { lines: 40, max_tokens: output }))).status,
    ).toBe(200)
  }
  expect(gateway.listRejected().length).toBeLessThanOrEqual(4)
})

test.each([
  "Invalid 'instructions': string too long. Expected a string with maximum length 4096.",
  'The request body exceeds the maximum size of 10 MB.',
  "This model's maximum context length is 4096 tokens.",
])('if every request gets %j, nothing is stored', async (message) => {
  const gateway = await startStrictGateway({ interceptRequest: () => ({ status: 400, body: { error: { message } } }) })
  expect((await (await openAdapter('fetch', gateway.origin)).postAndRead('chat', createLongBody())).text).toContain(
    message.slice(0, 7),
  )
  expect(gateway.listRejected().length).toBeLessThanOrEqual(5)
  expect(readLimits()).toEqual([])
})

test.each([
  ['a small request', createSessionBody('anthropic', 1)],
  [
    'a server tool',
    createSessionBody('anthropic', 50, { lines: 20, tools: [{ type: 'web_search_20250305', name: 'web_search' }] }),
  ],
])("usage that is far over the estimate for %s does not change the route's scale", async (_, body) => {
  const gateway = await startStrictGateway({ script: () => ({ text: 'Done.', usage: { input: 60_000 } }) })
  expect(
    (await (await openAdapter('fetch', gateway.origin, { contextWindow: 200_000 })).postAndRead('anthropic', body))
      .status,
  ).toBe(200)
  expect(readLimits()).toEqual([])
})

test.each([
  ['every second request', (index) => index % 2 === 1],
  ['requests in pairs, after one was accepted on a retry', (index) => [1, 3, 5, 7, 8].includes(index)],
])('a gateway that rejects %s stores no limit', async (_, shouldReject) => {
  const gateway = await startStrictGateway({
    interceptRequest: () => (shouldReject(gateway.requests.length - 1) ? OPAQUE_400 : undefined),
  })
  const adapter = await openAdapter('fetch', gateway.origin)
  for (let rounds = 40; rounds < 44; rounds++)
    expect((await adapter.postAndRead('chat', createSessionBody('chat', rounds))).status).toBe(200)
  expect(readLimits()).toEqual([])
})

test('a limit that random rejections suggest is stored for 15 minutes at most', async () => {
  const gateway = await startStrictGateway({ interceptRequest: rejectAtIndices(1, 2, 3, 5) })
  const adapter = await openAdapter('fetch', gateway.origin)
  for (const rounds of [40, 41])
    expect((await adapter.postAndRead('chat', createSessionBody('chat', rounds))).status).toBe(200)
  expect(readLimits()).toHaveLength(1)
  expect(readStoredLimits(getLimitsDirectory(), Date.now() + 900_000)).toEqual([])
})

test.each(['stated', 'opaque'])(
  'a content filter just below a window that is %s stores no lower limit',
  async (reply) => {
    const gateway = await startStrictGateway()
    const adapter = await openAdapter('fetch', gateway.origin)
    await adapter.postAndRead('chat', createLongBody())
    gateway.options.caps = [{ measure: 'tokens', limit: Math.round(gateway.last.step.load.tokens * 1.1), reply }]
    gateway.options.interceptRequest = ({ body }) =>
      JSON.stringify(body).includes('"call_33"') ? OPAQUE_400 : undefined
    expect((await adapter.postAndRead('chat', createSessionBody('chat', 41, { lines: 20 }))).status).toBe(400)
    expect(readLimits().filter(({ source }) => source !== 'stated')).toEqual([])
  },
)

test.each([
  ['by a tokenizer', undefined],
  ['in characters', createCharacterCounter(1)],
])('a session ten times an opaque window, counted %s, stores no byte cap', async (_, count) => {
  const gateway = await startStrictGateway({ caps: [{ measure: 'tokens', limit: 12_000, reply: 'opaque' }], count })
  expect(
    (await (await openAdapter('fetch', gateway.origin)).postAndRead('chat', createLongBody({ lines: 200 }))).status,
  ).toBe(200)
  expect(readLimits().map(({ fact }) => fact)).toEqual(['tokens'])
})
