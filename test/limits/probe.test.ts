import { afterAll, expect, test } from 'vitest'
import { getLimitsDirectory, readStoredLimits } from '../../src/limits/store.ts'
import { bisectMessageLimit } from '../../src/http/probe/bisection.ts'
import { FIXED_PATH_APIS, openAdapter, startRawServer, startStrictGateway } from '../http/adapters.ts'
import { buildCommand } from '../http/command.ts'
import { createSessionBody } from '../http/histories.ts'
import { OPAQUE_400 } from '../kit/gateway-caps.ts'

const command = buildCommand()
afterAll(command.remove)

const createOpaqueCap = (limit, measure = 'messages') => ({ measure, limit, reply: 'opaque' })
const readLimits = () => readStoredLimits(getLimitsDirectory(), Date.now()).map(({ fact, value }) => [fact, value])

async function runProbe({ url }, flags = [], env = {}) {
  const result = await command.run(['probe', url, '--model', 'mock-1', ...flags], env)
  return { ...result, report: flags.includes('--json') && result.stdout && JSON.parse(result.stdout) }
}

test('every cap is found exactly in 16 requests, and one near 2,000 for at most 20,000 accepted messages', async () => {
  for (let cap = 1; cap < 8192; cap++) {
    let [requests, accepted] = [0, 0]
    const { passed, failed } = await bisectMessageLimit(async (count) => {
      requests++
      if (count > cap) return { kind: 'opaque' }
      accepted += count
    })
    expect([passed, failed.size, requests <= 16, cap > 2200 || accepted <= 20_000]).toEqual([cap, cap + 1, true, true])
  }
})

test.each(FIXED_PATH_APIS.flatMap((api) => [2047, 2000].map((cap) => [cap, api])))(
  'an opaque cap of %i is found over %s in 20 requests and 150,000 tokens',
  async (cap, api) => {
    const gateway = await startStrictGateway({ caps: [createOpaqueCap(cap)] })
    const { status, report } = await runProbe(gateway, ['--json', '--api', api])
    expect([status, report]).toMatchObject([0, { messages: cap, tokens: null, bytes: null }])
    expect(gateway.requests.length).toBeLessThanOrEqual(20)
    expect(gateway.listAccepted().reduce((sum, { load }) => sum + load.tokens, 0)).toBeLessThanOrEqual(150_000)
    expect(gateway.requests.every((request) => request.kind === 'probe' && request.api === api)).toBe(true)
  },
)

test('it prints the setting, and the proxy applies the stored limit', async () => {
  const gateway = await startStrictGateway({ caps: [createOpaqueCap(64)] })
  expect((await runProbe({ url: `${gateway.url}/chat/completions` })).stdout).toBe('maxMessages: 64\n')
  expect(
    (await (await openAdapter('proxy', gateway.origin)).postAndRead('chat', createSessionBody('chat', 90))).status,
  ).toBe(200)
  expect(gateway.listRejected('step')).toEqual([])
})

test('a stated cap is only verified, and is deleted once the provider removes it', async () => {
  const gateway = await startStrictGateway({ caps: [{ measure: 'messages', limit: 1000 }] })
  expect([(await runProbe(gateway, ['--json'])).report.messages, gateway.requests.length]).toEqual([1000, 4])
  gateway.options.caps = []
  const { status, report, stderr } = await runProbe(gateway, ['--json'])
  expect([status, report.messages, readLimits()]).toEqual([0, null, []])
  expect(stderr).toContain('no cap on messages up to 8,192')
  expect(gateway.last.probe.load.messages).toBe(8192)
})

test.each([{ measure: 'tokens', limit: 8000 }, createOpaqueCap(8000, 'tokens'), createOpaqueCap(50_000, 'bytes')])(
  'a limit of $limit $measure is not misclassified as a message cap',
  async (cap) => {
    const { status, report } = await runProbe(await startStrictGateway({ caps: [cap] }), ['--json'])
    expect([status, report.messages, readLimits()]).toEqual([0, null, []])
  },
)

test('a route that reports no usage has its window found, and not misclassified as a message cap', async () => {
  const gateway = await startStrictGateway({
    caps: [createOpaqueCap(8000, 'tokens')],
    probe: () => ({ text: 'OK', usage: { input: 0 } }),
  })
  const { report } = await runProbe(gateway, ['--json', '--tokens', '20000'])
  expect(report.messages).toBe(null)
  expect(report.tokens > 7000 && report.tokens <= 8000).toBe(true)
})

test('a message cap below a stated window is still found', async () => {
  const gateway = await startStrictGateway({ caps: [{ measure: 'tokens', limit: 8000 }, createOpaqueCap(300)] })
  expect((await runProbe(gateway, ['--json'])).report.messages).toBe(300)
})

test.each(['opaque', 'stated'])('tokens and bytes are measured on request, after a cost warning: %s', async (reply) => {
  const caps = [
    createOpaqueCap(100),
    { measure: 'bytes', limit: 500_000, reply },
    { measure: 'tokens', limit: 30_000, reply },
  ]
  const gateway = await startStrictGateway({ caps })
  const { report, stderr } = await runProbe(gateway, ['--json', '--tokens', '100000', '--bytes', '2000000'])
  expect(stderr).toMatch(/^plimsoll: --tokens: .*800,000 tokens at worst\nplimsoll: --bytes: /)
  for (const ratio of [report.tokens / 30_000, report.bytes / 500_000]) expect(ratio > 0.985 && ratio <= 1).toBe(true)
  expect(Object.keys(report.settings)).toEqual(['maxMessages', 'contextWindow', 'maxBytes'])
  expect(readLimits()).toEqual([
    ['messages', 100],
    ['bytes', report.bytes],
    ['window', report.tokens],
  ])
})

test('a byte cap is not misclassified as a window', async () => {
  const gateway = await startStrictGateway({ caps: [createOpaqueCap(100), createOpaqueCap(50_000, 'bytes')] })
  expect((await runProbe(gateway, ['--json', '--tokens', '100000'])).report.tokens).toBe(null)
})

test('the key comes from PLIMSOLL_API_KEY or --key-env, and from no other variable', async () => {
  const gateway = await startStrictGateway({ caps: [{ measure: 'messages', limit: 9 }] })
  const getSentHeaders = async (...call) => (await runProbe(gateway, ...call), gateway.last.probe.headers)
  expect(await getSentHeaders([], { OPENAI_API_KEY: 'other' })).not.toHaveProperty('authorization')
  expect((await getSentHeaders([], { PLIMSOLL_API_KEY: 'one\r\n' })).authorization).toBe('Bearer one')
  const named = await getSentHeaders(['--key-env', 'MINE', '--api', 'anthropic'], {
    PLIMSOLL_API_KEY: 'one',
    MINE: 'two',
  })
  expect(named['x-api-key']).toBe('two')
  expect((await runProbe(gateway, ['--key-env', 'UNSET'])).status).toBe(2)
})

const RATE_LIMIT = { status: 429, body: 'Too many requests.', headers: { 'retry-after': '0' } }

test('a transient rate limit is retried', async () => {
  const interceptRequest = () => (gateway.requests.length % 3 === 0 ? RATE_LIMIT : undefined)
  const gateway = await startStrictGateway({ caps: [createOpaqueCap(777)], interceptRequest })
  expect((await runProbe(gateway, ['--json'])).report.messages).toBe(777)
})

test.each([
  ['a rate limit stopped the probe', ({ index }) => (index > 0 ? RATE_LIMIT : undefined)],
  ['the API key was rejected', () => ({ status: 401, body: { error: { message: 'Incorrect API key: sk-secret' } } })],
  ['size is not the cause', () => OPAQUE_400],
  ['not about size', () => ({ status: 404, body: 'The model does not exist.' })],
  ['without a model response', () => ({ status: 200, body: '<html>Sign in</html>' })],
])('it fails with "%s", and stores nothing', async (message, interceptRequest) => {
  const { status, stdout, stderr } = await runProbe(await startStrictGateway({ interceptRequest }), [], {
    PLIMSOLL_API_KEY: 'sk-secret',
  })
  expect([status, stdout, readLimits()]).toEqual([1, '', []])
  expect(stderr).toContain(message)
  expect(stderr).not.toContain('sk-secret')
})

test('it follows no redirect, and names a server that is down', async () => {
  const elsewhere = await startRawServer()
  const server = await startRawServer((response) => response.writeHead(307, { location: elsewhere.origin }).end())
  expect([(await runProbe({ url: server.origin })).status, elsewhere.received]).toEqual([1, []])
  server.close()
  expect((await runProbe({ url: server.origin })).stderr).toMatch(/no response from 127.*ECONNREFUSED/)
})
