import { setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, test } from 'vitest'
import { getLimitsDirectory, readStoredLimits } from '../../src/limits/store.ts'
import { PROBE_PROMPT } from '../../src/recovery/probe-requests.ts'
import { OPAQUE_400 } from '../kit/gateway-caps.ts'
import { countO200kTokens } from '../kit/true-load.ts'
import { generateSourceLines } from '../kit/workload.ts'
import {
  ADAPTER_MATRIX,
  ADAPTERS,
  FIXED_PATH_APIS,
  formatEvent,
  openAdapter,
  formatTextEvent,
  SSE_HEADERS,
  startRawServer,
  startStrictGateway,
} from './adapters.ts'
import { createSessionBody } from './histories.ts'

const readLimits = () =>
  Object.fromEntries(readStoredLimits(getLimitsDirectory(), Date.now()).map(({ fact, value }) => [fact, value]))
const OVERFLOW = { message: "This model's maximum context length is 8000 tokens.", code: 'context_length_exceeded' }
const createLongBody = (api, parameters = {}) => createSessionBody(api, 40, { lines: 20, ...parameters })

describe.each(ADAPTER_MATRIX)('$kind, $api, stream $stream', ({ kind, api, stream }) => {
  test.each(['stated', 'stream-error', 'opaque', 'silent'])(
    'recovers from an overflow whose reply is %s',
    async (reply) => {
      const gateway = await startStrictGateway({ caps: [{ measure: 'tokens', limit: 8000, reply }] })
      const adapter = await openAdapter(kind, gateway.origin)
      expect((await adapter.postAndRead(api, createLongBody(api, { stream }))).text).toContain('Done.')
      expect(gateway.listAccepted('step')).toHaveLength(1)
      expect(gateway.listRejected().length).toBeLessThanOrEqual(reply.startsWith('st') ? 1 : 6)

      const before = gateway.listRejected().length
      const restarted = await openAdapter(kind, gateway.origin)
      expect((await restarted.postAndRead(api, createLongBody(api, { stream }))).text).toContain('Done.')
      expect(gateway.listRejected()).toHaveLength(before)
    },
  )

  test('usage of a prompt that is 90% cached is read at its full size', async () => {
    const count = (text) => 1.5 * countO200kTokens(text)
    const gateway = await startStrictGateway({
      count,
      script: ({ load }) => ({ text: 'Done.', usage: { cached: Math.floor(0.9 * load.tokens) } }),
    })
    await (
      await openAdapter(kind, gateway.origin, { contextWindow: 32_000 })
    ).postAndRead(api, createLongBody(api, { stream }))
    expect(readLimits().scale).toBeGreaterThan(1.3)
    expect(readLimits().scale).toBeLessThan(1.7)
  })

  test('an irreducible request is sent anyway, and explained only when it is rejected', async () => {
    const gateway = await startStrictGateway()
    const adapter = await openAdapter(kind, gateway.origin, { contextWindow: 8000 })
    const body = createSessionBody(api, 3, { task: generateSourceLines(700), stream })
    expect((await adapter.postAndRead(api, body)).text).toContain('Done.')

    gateway.options.caps = [{ measure: 'tokens', limit: 8000, reply: stream ? 'stream-error' : 'stated' }]
    const { status, text } = await adapter.postAndRead(api, body)
    const { type, error } = JSON.parse(text)
    expect([status, type, error.code]).toEqual([400, api === 'anthropic' ? 'error' : undefined, OVERFLOW.code])
    expect(error.message).toMatch(/^plimsoll: cannot fit the request: the user's newest.*The provider said: .*8000/)
    expect(gateway.listRejected()).toHaveLength(1)
  })
})

describe.each(ADAPTERS)('%s', (kind) => {
  test.each([401, 429, 500])('an overflow under status %i and a quota code is still an overflow', async (status) => {
    const reply = () => ({ status, body: { error: { ...OVERFLOW, code: 'insufficient_quota' } } })
    const gateway = await startStrictGateway({ caps: [{ measure: 'tokens', limit: 8000, reply }] })
    expect((await (await openAdapter(kind, gateway.origin)).postAndRead('chat', createLongBody('chat'))).status).toBe(
      200,
    )
  })

  test.each([
    [429, 'Rate limit reached on tokens per min (TPM): Limit 30000, Used 25000, Requested 13000. Try again in 2s.'],
    [413, 'Rate limit reached on tokens per minute (TPM): Limit 30000, Used 25000, Requested 13000.'],
    [400, 'max_tokens is too large: 32000. This model supports at most 16384 completion tokens.'],
    [401, 'Incorrect API key provided.'],
  ])('%i "%s" is returned to the client, and stores no limit', async (status, message) => {
    const body = JSON.stringify({ error: { message } })
    const gateway = await startStrictGateway({
      interceptRequest: () => ({ status, body, headers: { 'retry-after': '2' } }),
    })
    const answer = await (await openAdapter(kind, gateway.origin)).postAndRead('chat', createLongBody('chat'))
    expect([answer.status, answer.text, answer.headers.get('retry-after')]).toEqual([status, body, '2'])
    expect([gateway.requests.length, readLimits()]).toEqual([1, {}])
  })

  test('an opaque 400 to everything is returned to the client, and its probe is not repeated at the next turn', async () => {
    const gateway = await startStrictGateway({ interceptRequest: () => OPAQUE_400 })
    const adapter = await openAdapter(kind, gateway.origin)
    for (const rounds of [40, 41, 42])
      expect(await adapter.postAndRead('chat', createSessionBody('chat', rounds))).toMatchObject({
        text: JSON.stringify(OPAQUE_400.body),
      })
    // The gateway counts the control with the request's own output limit as a step.
    expect([gateway.listRejected('step').length, gateway.listRejected('probe').length, readLimits()]).toEqual([
      5,
      3,
      {},
    ])
  })

  test('a content filter is not misclassified as a limit', async () => {
    const interceptRequest = ({ body }) => (JSON.stringify(body).includes('forbidden') ? OPAQUE_400 : undefined)
    const gateway = await startStrictGateway({ interceptRequest })
    const body = createLongBody('chat')
    body.messages[20].content = 'forbidden'
    expect((await (await openAdapter(kind, gateway.origin)).postAndRead('chat', body)).status).toBe(400)
    expect(readLimits()).toEqual({})
  })

  test('the output that a request asks for is reserved where the provider counts it', async () => {
    const gateway = await startStrictGateway({ caps: [{ measure: 'tokens', limit: 32_000, countsOutput: true }] })
    const adapter = await openAdapter(kind, gateway.origin)
    expect((await adapter.postAndRead('chat', createLongBody('chat', { max_tokens: 24_000 }))).status).toBe(200)
    expect([gateway.listRejected().length, gateway.last.step.body.max_tokens]).toEqual([1, 24_000])
  })

  test('a switch to a smaller model compacts for that model alone', async () => {
    const gateway = await startStrictGateway()
    const adapter = await openAdapter(kind, gateway.origin, {
      modelPolicies: [{ model: 'small', contextWindow: 8000 }],
    })
    for (const model of ['large', 'small', 'large'])
      await adapter.postAndRead('chat', createLongBody('chat', { model }))
    expect(gateway.requests.map(({ load }) => load.tokens < 8000)).toEqual([false, true, false])
  })

  test.each([
    { measure: 'bytes', limit: 1_000_000, reply: 'html-413' },
    { measure: 'images', limit: 5, reply: 'stated' },
    { measure: 'images', limit: 5, reply: 'opaque' },
  ])('screenshots over a cap on $measure ($reply) are masked, oldest first', async (cap) => {
    const gateway = await startStrictGateway({ caps: [cap] })
    const body = createSessionBody('anthropic', 8)
    const createImageData = (index) => String.fromCharCode(65 + index).repeat(200_000)
    for (const [index, { content }] of body.messages.entries())
      if (content[0].content)
        content[0].content = [{ type: 'image', source: { type: 'base64', data: createImageData(index) } }]
    expect((await (await openAdapter(kind, gateway.origin)).postAndRead('anthropic', body)).status).toBe(200)
    const sent = JSON.stringify(gateway.last.step.body)
    expect([sent.includes(createImageData(2)), sent.includes(createImageData(16))]).toEqual([false, true])
  })

  test.each(FIXED_PATH_APIS)(
    'a newest result of emoji that is over the window is clipped without splitting a character, in %s',
    async (api) => {
      const gateway = await startStrictGateway({ caps: [{ measure: 'tokens', limit: 16_000 }] })
      const body = JSON.stringify(createSessionBody(api, 1)).replace(
        generateSourceLines(1),
        `x${'😀🎉'.repeat(50_000)}`,
      )
      expect((await (await openAdapter(kind, gateway.origin)).postAndRead(api, body)).status).toBe(200)
    },
  )

  test('an empty reply to a small request, or to one that asks for one token, is returned to the client', async () => {
    const gateway = await startStrictGateway({ script: () => ({ reachesOutputLimit: true }) })
    const adapter = await openAdapter(kind, gateway.origin)
    await adapter.postAndRead('chat', createSessionBody('chat', 10))
    await adapter.postAndRead('chat', createLongBody('chat', { max_tokens: 1 }))
    expect(gateway.requests.map(({ kind }) => kind)).toEqual(['step', 'step'])
  })

  test('a failure after keep-alives and lifecycle events is retried before the client sees it', async () => {
    const upstream = await startRawServer(async (response, { bytes }) => {
      response.writeHead(200, SSE_HEADERS).write(`: keep-alive\n\n`)
      response.write(formatEvent({ type: 'response.created', response: { id: bytes.length, error: null, output: [] } }))
      await sleep(5)
      const failed = { type: 'response.failed', response: { instructions: 'Mind the rate limit.', error: OVERFLOW } }
      response.end(formatEvent(bytes.length > 30_000 ? failed : { type: 'response.output_text.delta', delta: 'Done.' }))
    })
    const { text } = await (
      await openAdapter(kind, upstream.origin)
    ).postAndRead('responses', createLongBody('responses', { stream: true }))
    expect(text).toMatch(new RegExp(`^: keep-alive\n\n.*"id":${upstream.received[1].bytes.length}.*\n\n.*Done.*\n\n$`))
  })

  test.each([OVERFLOW, { message: 'The input is too long for the context window.' }])(
    'a rejection after the first byte is not retried, and the next request is fitted: $message',
    async (error) => {
      const gate = Promise.withResolvers()
      const upstream = await startRawServer(async (response, { bytes }) => {
        response.writeHead(200, SSE_HEADERS).write(': keep-alive\n\n')
        await gate.promise
        response.end(bytes.length > 45_000 ? formatEvent({ error }) : formatTextEvent('Done.'))
      })
      const adapter = await openAdapter(kind, upstream.origin)
      const late = await adapter.post('chat', createLongBody('chat', { stream: true }))
      gate.resolve()
      expect(await late.text()).toBe(`: keep-alive\n\n${formatEvent({ error })}`)
      expect(upstream.received).toHaveLength(1)
      expect((await adapter.postAndRead('chat', createLongBody('chat', { stream: true }))).text).toContain('Done.')
      const oversized = upstream.received.filter(({ bytes }) => bytes.length > 45_000 && !bytes.includes(PROBE_PROMPT))
      expect(oversized).toHaveLength(1)
    },
  )

  test('no body is sent twice, and each body has its own Idempotency-Key', async () => {
    const upstream = await startRawServer((response) =>
      response.writeHead(400).end(JSON.stringify({ error: OVERFLOW })),
    )
    const adapter = await openAdapter(kind, upstream.origin)
    expect((await adapter.postAndRead('chat', createLongBody('chat'), { 'idempotency-key': 'mine' })).status).toBe(400)
    const keys = upstream.received.map(({ request }) => request.headers['idempotency-key'])
    expect(keys[0]).toBe('mine')
    expect(keys.length).toBeGreaterThan(1)
    expect(keys.length).toBeLessThanOrEqual(7)
    expect(new Set(keys).size).toBe(keys.length)
    expect(new Set(upstream.received.map(({ bytes }) => String(bytes))).size).toBe(keys.length)
  })

  test.each([{ auto: false }, { maxOverflowRetries: 0 }])(
    'with %o, a rejection is returned to the client',
    async (settings) => {
      const gateway = await startStrictGateway({ caps: [{ measure: 'tokens', limit: 8000 }] })
      expect(
        (await (await openAdapter(kind, gateway.origin, settings)).postAndRead('chat', createLongBody('chat'))).status,
      ).toBe(400)
      expect([gateway.requests.length, readLimits()]).toEqual([1, {}])
    },
  )
})
