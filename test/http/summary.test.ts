import { expect, test } from 'vitest'
import { echoingSummarizer } from '../kit/gateway-script.ts'
import { ADAPTER_MATRIX, openAdapter, startStrictGateway } from './adapters.ts'
import { createSessionBody } from './histories.ts'

const SETTINGS = { maxMessages: 60, contextWindow: 32_000, summary: 'model' }
const caps = [
  { measure: 'messages', limit: 60 },
  { measure: 'tokens', limit: 32_000 },
]
const getSentText = (gateway) => JSON.stringify(gateway.last.step.body)

test.each(ADAPTER_MATRIX)(
  'a summary is used only with the API key that requested it: $kind, $api, stream $stream',
  async (variant) => {
    const { kind, api, stream } = variant
    const summarizer = ({ headers }) => `The store was kept as it is, as decided under ${headers['x-api-key']}.`
    const gateway = await startStrictGateway({ caps, summarizer })
    const adapter = await openAdapter(kind, gateway.origin, SETTINGS)
    for (const key of ['alpha', 'beta', 'alpha']) {
      await adapter.postAndRead(api, createSessionBody(api, 100, { lines: 30, stream }), { 'x-api-key': key })
      expect(getSentText(gateway).match(/decided under \w+/g)).toEqual([`decided under ${key}`])
    }
    expect([gateway.listAccepted('summary').length, gateway.listRejected()]).toEqual([2, []])
  },
)

test('no summary is requested by default', async () => {
  const gateway = await startStrictGateway({ caps })
  await (
    await openAdapter('proxy', gateway.origin, { maxMessages: 60 })
  ).postAndRead('chat', createSessionBody('chat', 100))
  expect(gateway.requests.map(({ kind }) => kind)).toEqual(['step'])
})

const PARTIAL_SUMMARY = 'Half of a summary, which must never reach a checkpoint'

test.each([
  ['hangs', () => ({ fault: 'hang' })],
  ['closes the connection', () => ({ text: PARTIAL_SUMMARY, fault: 'break' })],
  ['reaches the output limit', () => ({ text: PARTIAL_SUMMARY, reachesOutputLimit: true })],
  ['calls a tool', () => ({ text: PARTIAL_SUMMARY, calls: [{ name: 'read', arguments: {} }] })],
  ['only reasons', () => ({ reasoning: PARTIAL_SUMMARY })],
  ['is rate limited', () => ({ errorResponse: { status: 429, body: PARTIAL_SUMMARY } })],
  ['echoes', echoingSummarizer],
])('if the summarizer %s, every step is answered and few calls are wasted', async (_, summarizer) => {
  const gateway = await startStrictGateway({ caps, summarizer })
  const adapter = await openAdapter('proxy', gateway.origin, { ...SETTINGS, summaryTimeoutMs: 100 })
  for (let step = 20; step < 90; step++) {
    expect((await adapter.postAndRead('chat', createSessionBody('chat', step, { stream: true }))).text).toContain(
      'Done.',
    )
    expect(getSentText(gateway)).not.toContain(PARTIAL_SUMMARY)
  }
  expect([1, 2, 3]).toContain(gateway.requests.filter(({ kind }) => kind === 'summary').length)
})
