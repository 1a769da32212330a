import { expect, test } from 'vitest'
import { hashCredentials } from '../../src/http/credentials.ts'
import { ADAPTERS, openAdapter, startStrictGateway } from './adapters.ts'
import { createSessionBody } from './histories.ts'

const hashRequest = ({ query = '', ...headers }) =>
  hashCredentials(new URL(`https://api.example.com/v1${query}`), Object.entries(headers))

test.each([
  [true, { authorization: 'a', cookie: 'route=1' }, { cookie: 'route=2', Authorization: 'a' }],
  [true, { query: '?key=a', cookie: 'route=1' }, { query: '?alt=sse&key=a', cookie: 'route=2' }],
  [true, { 'x-api-key': 'a', 'idempotency-key': '1' }, { 'x-api-key': 'a', 'x-csrf-token': '2', 'user-agent': '3' }],
  [false, { cookie: 'session=1' }, { cookie: 'session=2' }],
  [false, { 'x-api-key': '', 'x-tenant': 'a', cookie: '1' }, { 'x-api-key': '', 'x-tenant': 'a', cookie: '2' }],
  [false, { authorization: 'a', 'openai-project': '1' }, { authorization: 'a', 'openai-project': '2' }],
  [false, { query: '?key=a' }, { query: '?key=b' }],
])('same sender: %s, for %o and %o', (isSameSender, first, second) => {
  expect(hashRequest(first) === hashRequest(second)).toBe(isSameSender)
})

test.each(ADAPTERS)('a rotating cookie causes no extra summary call or compaction through the %s', async (kind) => {
  async function runSession(getCookie) {
    const gateway = await startStrictGateway({ count: (text) => text.length / 4 })
    const adapter = await openAdapter(kind, gateway.origin, {
      maxMessages: 40,
      contextWindow: 32_000,
      summary: 'model',
    })
    for (let step = 1; step <= 50; step++)
      await adapter.postAndRead('chat', createSessionBody('chat', step, { lines: 20 }), { cookie: getCookie(step) })
    const compactionCount = adapter.logLines.filter((line) => line.includes('compacted')).length
    return { compactionCount, summaryCount: gateway.listAccepted('summary').length }
  }
  const stable = await runSession(() => 'route=1')
  const rotating = await runSession((step) => `route=${step}`)
  expect(stable.summaryCount).toBeGreaterThan(0)
  expect(rotating.compactionCount).toBe(stable.compactionCount)
  // A prefetch for the next compaction may still be in flight.
  expect(rotating.summaryCount).toBeLessThanOrEqual(stable.summaryCount + 1)
})
