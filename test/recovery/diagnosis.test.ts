import { expect, onTestFinished, test, vi } from 'vitest'
import { createFetch } from '../../src/index.ts'
import { PROBE_TIMEOUT_MS } from '../../src/recovery/probe-client.ts'
import { PROBE_PROMPT } from '../../src/recovery/probe-requests.ts'
import {
  createError,
  createMessages,
  createOpaqueError,
  createProvider,
  listStoredLimits,
  MINUTE_MS,
  rejectAboveMessageCount,
  useFakeClock,
} from './mock-provider.ts'

const countAcceptedTokens = (requests) =>
  requests.filter(({ status }) => status === 200).reduce((sum, { tokens }) => sum + tokens, 0)

test.each([
  ['messages', 101, ({ messages }) => messages.length],
  ['tokens', 9000, ({ tokens }) => tokens],
])(
  'an opaque limit on %s costs six rejections at most, over many conversations and restarts',
  async (_, limit, measure) => {
    for (const firstCount of [1, 131, 1001]) {
      const provider = createProvider((request) => (measure(request) > limit ? createOpaqueError() : undefined))
      const headers = { authorization: `Bearer ${firstCount}` }
      for (const name of ['a', 'b', 'c']) {
        for (let count = firstCount; count < firstCount + 160; count += 8)
          expect(await provider.send(createMessages(count, 70, name), { headers })).toBe(200)
        if (name === 'b') provider.restart()
      }
      expect(provider.listRejected().length).toBeLessThanOrEqual(6)
      expect(Math.max(...provider.requests.filter(({ status }) => status === 200).map(measure))).toBeGreaterThan(
        limit / 2,
      )
    }
  },
)

test('conversations that reach a limit together share one diagnosis', async () => {
  const provider = createProvider(rejectAboveMessageCount(60))
  await provider.send(createMessages(59))
  const names = [...'abcdefgh']
  // No request is rejected until all are in flight.
  const allInFlight = Promise.withResolvers<void>()
  let requestCount = 0
  provider.respond = async (request) => {
    if (++requestCount === names.length) allInFlight.resolve()
    await allInFlight.promise
    return rejectAboveMessageCount(60)(request)
  }
  expect(await Promise.all(names.map((name) => provider.send(createMessages(61, 10, name))))).toEqual(
    names.map(() => 200),
  )
  // Each first attempt was already in flight. One conversation adds a resend and two probes.
  expect(provider.listRejected()).toHaveLength(names.length + 3)
})

test('a conversation that starts during a diagnosis waits for its result', async () => {
  let lateStatus
  const provider = createProvider((request) => {
    if (request.isProbe) lateStatus ??= provider.send(createMessages(91, 10, 'late'))
    return rejectAboveMessageCount(60)(request)
  })
  await provider.send(createMessages(61))
  expect(await lateStatus).toBe(200)
  expect(provider.listRejected().filter(({ text }) => text.includes('late'))).toEqual([])
})

test('the probes that establish a limit hold none of the conversation', async () => {
  const provider = createProvider(({ tokens }) => (tokens > 9000 ? createOpaqueError() : undefined))
  await provider.send(createMessages(41, 200, 'secret'))
  await provider.send(createMessages(45, 200, 'secret'))
  const rejectedProbes = provider.listRejected().filter(({ isProbe }) => isProbe)
  expect(rejectedProbes.map(({ text }) => text.includes('secret'))).toEqual([false, false])
  expect(listStoredLimits()).toMatchObject([{ source: 'tested' }])
})

test('an invalid parameter is diagnosed once for all conversations, and nothing is billed', async () => {
  const provider = createProvider(({ body }) => (body.max_tokens > 8192 ? createOpaqueError() : undefined))
  const send = (name) => provider.send(createMessages(41, 500, name), { max_tokens: 128_000 })
  expect(await send('a')).toBe(400)
  expect(countAcceptedTokens(provider.requests.splice(0))).toBe(0)
  expect([await send('a'), await send('b'), provider.requests.length]).toEqual([400, 400, 2])
})

test.each([2, 25, 37, 40])(
  'blocked text in message %i is diagnosed once, for less than the request costs',
  async (index) => {
    const provider = createProvider(({ text }) => (text.includes('blocked') ? createOpaqueError() : undefined))
    const messages = createMessages(41, 500)
    messages[index].content += ' blocked'
    expect(await provider.send(messages)).toBe(400)
    const [first, ...rest] = provider.requests.splice(0)
    expect(countAcceptedTokens(rest)).toBeLessThan(first.tokens)
    expect([await provider.send(messages), provider.requests.length, listStoredLimits()]).toEqual([400, 1, []])
  },
)

test('a content failure does not hide a real limit once the content is replaced', async () => {
  const provider = createProvider(({ text, tokens }) =>
    text.includes('blocked') || tokens > 9000 ? createOpaqueError() : undefined,
  )
  const messages = createMessages(42, 200)
  await provider.send(messages.slice(0, -1))
  expect(await provider.send([...messages, { role: 'user', content: 'blocked' }])).toBe(400)
  expect(await provider.send([...messages, ...createMessages(1, 600)])).toBe(200)
})

test('a non-size result expires, so an outage does not end a session', async () => {
  const advanceClock = useFakeClock()
  const provider = createProvider(createOpaqueError)
  expect(await provider.send(createMessages(81))).toBe(400)
  provider.respond = rejectAboveMessageCount(50)
  advanceClock(10 * MINUTE_MS)
  expect(await provider.send(createMessages(81))).toBe(200)
})

test('a transient 500 that names the context is resent unchanged, and stores no limit', async () => {
  const errors = [createError('Context size has been exceeded.', 500)]
  const provider = createProvider(() => errors.pop())
  expect(await provider.send(createMessages(41, 200))).toBe(200)
  expect([provider.requests.map(({ messages }) => messages.length), listStoredLimits()]).toEqual([[41, 41], []])
})

test('a repeatable 500 without a figure limits only its own conversation', async () => {
  const provider = createProvider(({ tokens }) =>
    tokens > 6000 ? createError('Context size has been exceeded.', 500) : undefined,
  )
  expect(await provider.send(createMessages(41, 200))).toBe(200)
  provider.respond = () => undefined
  await provider.send(createMessages(41, 200, 'other'))
  expect([provider.getLastRequest().messages.length, listStoredLimits()]).toEqual([41, []])
})

test('a limit that the error quotes from the conversation is not learned', async () => {
  const quote = 'the maximum context length is 2000 tokens, and you sent 9000 tokens'
  const provider = createProvider(({ text }) => (text.includes(quote) ? createError(`Rejected: ${quote}`) : undefined))
  const messages = createMessages(41, 200)
  messages[6].content += quote
  expect([await provider.send(messages), listStoredLimits()]).toEqual([400, []])
})

test('a negative max_tokens gives the amount of the overflow', async () => {
  const provider = createProvider(({ tokens }) =>
    tokens > 6000 ? createError(`max_tokens must be at least 1, got ${6000 - tokens}.`) : undefined,
  )
  expect(await provider.send(createMessages(41, 200))).toBe(200)
  expect(provider.listRejected()).toHaveLength(1)
  const [{ value, failed }] = listStoredLimits()
  expect(failed - value).toBe(provider.requests[0].tokens - 6000)
})

test("the client's own negative max_tokens edits nothing", async () => {
  const provider = createProvider(({ body }) =>
    body.max_tokens < 0 ? createError('max_tokens must be at least 1, got -1.') : undefined,
  )
  expect(await provider.send(createMessages(41, 200), { max_tokens: -1 })).toBe(400)
  expect([provider.getLastRequest().messages.length, listStoredLimits()]).toEqual([41, []])
})

const closeConnection = () => Promise.reject(new TypeError('fetch failed', { cause: { code: 'UND_ERR_SOCKET' } }))

test('a connection that closes on a large body stores a byte limit', async () => {
  const provider = createProvider(({ text }) => (text.length > 100_000 ? closeConnection() : undefined))
  expect([await provider.send(createMessages(47, 500)), await provider.send(createMessages(51, 500))]).toEqual([
    200, 200,
  ])
  expect(listStoredLimits()).toMatchObject([{ fact: 'bytes', value: provider.requests[0].text.length }])
})

test.each([
  ['small', 5, 1],
  ['large', 51, 9],
])('if every connection closes, a %s request fails with the transport error', async (_, count, requestCount) => {
  const provider = createProvider(closeConnection)
  await expect(provider.send(createMessages(count, 500))).rejects.toThrow('fetch failed')
  expect([provider.requests.length, listStoredLimits()]).toEqual([requestCount, []])
})

test('a probe that never gets a response times out, and the client gets the original error', async () => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] })
  onTestFinished(() => void vi.useRealTimers())
  const probeSent = Promise.withResolvers<void>()
  const provider = createProvider(({ isProbe }) =>
    isProbe ? new Promise(() => probeSent.resolve()) : createOpaqueError(),
  )
  const status = provider.send(createMessages(61))
  await probeSent.promise
  await vi.advanceTimersByTimeAsync(PROBE_TIMEOUT_MS)
  expect(await status).toBe(400)
})

test('a probe that fails with "output limit was reached" counts as accepted', async () => {
  const provider = createProvider(
    (request) =>
      rejectAboveMessageCount(60)(request) ??
      (request.isProbe ? createError('Could not finish because the model output limit was reached.') : undefined),
  )
  expect(await provider.send(createMessages(81))).toBe(200)
})

test('an empty response to max_tokens 0 is no overflow', async () => {
  const fetch = vi.fn(async () =>
    Response.json({
      type: 'message',
      content: [],
      stop_reason: 'max_tokens',
      usage: { input_tokens: 9000, output_tokens: 0 },
    }),
  )
  const body = JSON.stringify({ model: 'model', max_tokens: 0, messages: createMessages(41, 200) })
  await createFetch({ fetch, contextWindow: 100_000 })('http://127.0.0.1/v1/messages', { method: 'POST', body })
  expect(fetch).toHaveBeenCalledOnce()
})

test('probes carry the stale-thinking repair that the request needed', async () => {
  const probeBetas = []
  async function fetch(input, init) {
    const request = new Request(input, init)
    const { messages, thinking } = await request.json()
    const beta = request.headers.get('anthropic-beta')
    if (JSON.stringify(messages).includes(PROBE_PROMPT)) probeBetas.push(beta)
    else if (!thinking.block_binding) return createError('Invalid signature in thinking block. Use drop_block.')
    if (messages.length > 10) return createOpaqueError()
    return Response.json({ type: 'message', content: [{ type: 'text', text: 'OK' }], stop_reason: 'end_turn' })
  }
  const body = { model: 'model', max_tokens: 500, thinking: { type: 'adaptive' }, messages: createMessages(81) }
  const fittedFetch = createFetch({ fetch, maxMessages: 60 })
  const response = await fittedFetch('http://127.0.0.1/v1/messages', { method: 'POST', body: JSON.stringify(body) })
  expect(response.status).toBe(200)
  expect([...new Set(probeBetas)]).toEqual([expect.stringContaining('thinking-binding')])
})

test('a 5xx for the resend of an opaque rejection is returned without probes', async () => {
  const errors = [createError('Context size has been exceeded.', 500), createOpaqueError()]
  const provider = createProvider(() => errors.pop())
  expect([await provider.send(createMessages(41, 200)), provider.listProbes()]).toEqual([500, []])
})

test.each([
  ["Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.", {}],
  ['max_tokens must be greater than thinking.budget_tokens', { max_tokens: 4000, reasoning: { max_tokens: 2000 } }],
  ['min_tokens must be less than or equal to max_tokens=16, got 50.', { max_tokens: 500, min_tokens: 50 }],
  ['Bad request', { max_tokens: 500, min_tokens: 50 }],
  ['Bad request', { max_tokens: 32_000, min_tokens: 50 }],
])(
  'a limit is learned and revalidated if the output limit of a probe causes %j with %j',
  async (message, parameters) => {
    const advanceClock = useFakeClock()
    const provider = createProvider((request) =>
      request.body.max_tokens === 16 ? createError(message) : rejectAboveMessageCount(60)(request),
    )
    for (const name of ['a', 'b']) {
      expect(await provider.send(createMessages(81, 10, name), parameters)).toBe(200)
      const limits = listStoredLimits()
      expect(limits).toMatchObject([{ fact: 'messages' }])
      expect(limits[0].value).toBeGreaterThan(30)
      expect(limits[0].value).toBeLessThanOrEqual(60)
      if (name === 'b') expect(provider.listRejected().filter(({ text }) => text.includes('"b0 '))).toEqual([])
      advanceClock(16 * MINUTE_MS)
      provider.restart()
    }
  },
)

test('an estimated limit is withdrawn if the refitted request fails in transport', async () => {
  const provider = createProvider(({ tokens, isProbe }) => {
    if (tokens > 9000) return createOpaqueError()
    if (!isProbe) throw new Error('connection timed out')
  })
  const messages = createMessages(41, 300)
  await expect(provider.send(messages)).rejects.toThrow('connection timed out')
  provider.respond = () => undefined
  expect(await provider.send(messages)).toBe(200)
  expect(provider.getLastRequest().messages.length).toBe(messages.length)
})
