// What createFetch and the proxy must forward unchanged, in both directions.
import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { brotliCompressSync, gzipSync, zstdCompressSync } from 'node:zlib'
import { describe, expect, test } from 'vitest'
import { createFetch, InputError } from '../../src/index.ts'
import {
  ADAPTERS,
  FIXED_PATH_APIS,
  formatEvent,
  openAdapter,
  PATHS,
  formatTextEvent,
  SSE_HEADERS,
  startRawServer,
  startStrictGateway,
} from './adapters.ts'
import { createSessionBody } from './histories.ts'

const stringifyIndented = (body) => JSON.stringify(body, undefined, 4)
const SMALL_LIMITS = { maxMessages: 20 }

describe.each(ADAPTERS)('%s', (kind) => {
  test.each([
    [
      'a small request',
      PATHS.chat,
      ` ${stringifyIndented(createSessionBody('chat', 2, { seed: 1 })).replace('Tidy', '\\u0054idy')}\n`,
    ],
    ['a token count', '/v1/messages/count_tokens?beta=true', stringifyIndented(createSessionBody('anthropic', 40))],
    ['a batch', '/v1/messages/batches', stringifyIndented(createSessionBody('anthropic', 40))],
    ["the provider's own compaction", '/v1/responses/compact', stringifyIndented(createSessionBody('responses', 40))],
    [
      'history on the server',
      PATHS.responses,
      stringifyIndented(createSessionBody('responses', 40, { previous_response_id: 'resp_1' })),
    ],
    ['broken JSON', PATHS.chat, stringifyIndented(createSessionBody('chat', 40)).slice(0, -9)],
    ['an unknown role', PATHS.chat, stringifyIndented(createSessionBody('chat', 40)).replace('"tool"', '"oracle"')],
    ['a body that is not an object', PATHS.chat, 'null'],
    ['an empty body', PATHS.chat, ''],
    [
      'bytes that are not UTF-8',
      PATHS.chat,
      Buffer.from(stringifyIndented(createSessionBody('chat', 40, { task: 'café' })), 'latin1'),
    ],
  ])('%s is forwarded byte for byte', async (_, path, body) => {
    const upstream = await startRawServer()
    const adapter = await openAdapter(kind, upstream.origin, SMALL_LIMITS)
    await adapter.fetch(adapter.origin + path, { method: 'POST', body, headers: { 'x-custom': 'kept' } })
    const [{ request, bytes }] = upstream.received
    expect([request.url, request.headers['x-custom'], bytes.equals(Buffer.from(body))]).toEqual([path, 'kept', true])
  })

  test('an edited body keeps unknown fields and long integers', async () => {
    const upstream = await startRawServer()
    const body = JSON.stringify(createSessionBody('chat', 40, { extra: { seed: 7 } })).replace(
      ':7}',
      ':9007199254740993}',
    )
    await (await openAdapter(kind, upstream.origin, SMALL_LIMITS)).postAndRead('chat', body)
    expect(String(upstream.received[0].bytes)).toContain('"extra":{"seed":9007199254740993}')
    expect(JSON.parse(upstream.received[0].bytes).messages.length).toBeLessThanOrEqual(20)
  })

  test.each([true, false])(
    'a body that only whitespace puts over a byte limit is minified; declared: %s',
    async (isDeclared) => {
      const body = createSessionBody('chat', 100)
      const limit = Math.floor(JSON.stringify(body).length * 1.8)
      const gateway = await startStrictGateway({ caps: [{ measure: 'bytes', limit, reply: 'html-413' }] })
      const adapter = await openAdapter(kind, gateway.origin, isDeclared ? { maxBytes: limit } : {})
      expect((await adapter.postAndRead('chat', stringifyIndented(body))).status).toBe(200)
      expect(gateway.last.step.body).toEqual(body)
      expect(gateway.listRejected('step')).toHaveLength(isDeclared ? 0 : 1)
    },
  )

  test.each([
    ['gzip', gzipSync],
    ['br', brotliCompressSync],
    ['zstd', zstdCompressSync],
  ])('a body in %s is forwarded if it fits, and fitted otherwise', async (encoding, compress) => {
    const upstream = await startRawServer()
    const adapter = await openAdapter(kind, upstream.origin, SMALL_LIMITS)
    const bodies = [2, 900].map((rounds) => compress(JSON.stringify(createSessionBody('chat', rounds))))
    const truncatedBody = bodies[1].subarray(0, 200)
    for (const body of [...bodies, truncatedBody])
      await adapter.postAndRead('chat', body, { 'content-encoding': encoding })
    const [small, large, truncated] = upstream.received
    expect([small.bytes, small.request.headers['content-encoding'], truncated.bytes]).toEqual([
      bodies[0],
      encoding,
      truncatedBody,
    ])
    expect(large.request.headers['content-encoding']).toBeUndefined()
    expect(JSON.parse(large.bytes).messages.length).toBeLessThanOrEqual(20)
  })

  test.each([
    ['output', formatTextEvent('Hel')],
    ['a keep-alive', ': keep-alive\n\n'],
    ['a lifecycle event', formatEvent({ type: 'message_start', message: { content: [] } })],
  ])('%s reaches the client while the stream is still open', async (_, firstChunk) => {
    const nextChunk = Promise.withResolvers()
    const upstream = await startRawServer(async (response) => {
      response.writeHead(200, SSE_HEADERS).write(firstChunk)
      response.end(await nextChunk.promise)
    })
    const { body } = await (await openAdapter(kind, upstream.origin)).post('chat', createSessionBody('chat', 9))
    let text = ''
    for await (const chunk of body)
      if ((text += Buffer.from(chunk)) === firstChunk) nextChunk.resolve(formatTextEvent('lo'))
    expect(text).toBe(firstChunk + formatTextEvent('lo'))
  })

  test.each(['before the headers', 'while the response is buffered', 'in the stream'])(
    'an abort %s cancels upstream',
    async (phase) => {
      const [controller, closed] = [new AbortController(), Promise.withResolvers()]
      const upstream = await startRawServer(async (response) => {
        closed.resolve(once(response, 'close'))
        if (phase !== 'before the headers') response.writeHead(200, SSE_HEADERS).flushHeaders()
        if (phase === 'in the stream') response.write(formatTextEvent('Hel'))
        await sleep(30)
        controller.abort()
      })
      const adapter = await openAdapter(kind, upstream.origin)
      await expect(
        adapter.postAndRead('chat', createSessionBody('chat', 9), {}, { signal: controller.signal }),
      ).rejects.toThrow(/abort/)
      await closed.promise
      expect([upstream.received.length, adapter.logLines]).toEqual([1, []])
    },
  )

  test('a paused reader applies backpressure, and cancelling closes the upstream connection', async () => {
    const chunk = formatTextEvent('x'.repeat(1 << 16))
    const closed = Promise.withResolvers()
    let writeCount = 0
    const upstream = await startRawServer(async (response) => {
      closed.resolve(once(response, 'close'))
      response.writeHead(200, SSE_HEADERS)
      for (; writeCount < 2000; writeCount++) if (!response.write(chunk)) await once(response, 'drain')
    })
    const { body } = await (await openAdapter(kind, upstream.origin)).post('chat', createSessionBody('chat', 9))
    for (let lastCount = -1; writeCount > lastCount; await sleep(200)) lastCount = writeCount
    expect(writeCount).toBeLessThan(1000)
    await body.cancel()
    await closed.promise
  })

  test('an upstream stream failure reaches the client, and is not retried', async () => {
    const gateway = await startStrictGateway({ script: () => ({ text: 'Half', fault: 'break' }) })
    const response = await (
      await openAdapter(kind, gateway.origin)
    ).post('chat', createSessionBody('chat', 9, { stream: true }))
    await expect(response.text()).rejects.toThrow(/terminated/)
    expect(gateway.requests).toHaveLength(1)
  })

  test.each(FIXED_PATH_APIS)(
    'a new adapter sends the same bytes as one that saw %s conversations interleave and branch',
    async (api) => {
      const upstream = await startRawServer()
      const settings = { contextWindow: 6000, maxMessages: 40 }
      const adapter = await openAdapter(kind, upstream.origin, settings)
      const getSentBody = async ({ postAndRead }, body) => (
        await postAndRead(api, body),
        String(upstream.received.at(-1).bytes)
      )
      const createBody = (step) => {
        const text = JSON.stringify(createSessionBody(api, step, { lines: 9, task: `Task ${step % 2}.` }))
        return step % 5 === 0 ? text.replace('file-3.ts', 'edited.ts') : text
      }
      for (const step of [...Array(60).keys(), 31, 58]) {
        const newAdapter = await openAdapter(kind, upstream.origin, settings)
        expect(await getSentBody(adapter, createBody(step))).toBe(await getSentBody(newAdapter, createBody(step)))
      }
    },
  )

  test('conversations that differ only in their first message are each compacted once', async () => {
    const adapter = await openAdapter(kind, (await startRawServer()).origin, { maxMessages: 60 })
    for (const step of [30, 31, 32, 33])
      for (const task of ['One.', 'Two.', 'Three.'])
        await adapter.postAndRead('chat', createSessionBody('chat', step, { task }))
    expect(adapter.logLines).toHaveLength(3)
  })

  test.each(FIXED_PATH_APIS)(
    'in %s, each request extends the previous one, except at a logged compaction',
    async (api) => {
      const upstream = await startRawServer()
      const adapter = await openAdapter(kind, upstream.origin, { contextWindow: 16_000 })
      for (let step = 1; step <= 100; step++)
        await adapter.postAndRead(api, createSessionBody(api, step, { lines: 20 }))
      const sent = upstream.received.map(({ bytes }) => String(bytes))
      const rewrites = sent.filter((text, index) => index > 0 && !text.startsWith(sent[index - 1].slice(0, -2)))
      expect(rewrites.length).toBeGreaterThan(1)
      expect(rewrites.length).toBeLessThan(8)
      expect(adapter.logLines).toHaveLength(rewrites.length)
      expect(adapter.logLines.join()).not.toMatch(/Tidy|const |key-one/)
    },
  )
})

describe('createFetch', () => {
  const text = JSON.stringify(createSessionBody('chat', 40))
  const init = { method: 'post', headers: [['x-custom', 'kept']] }

  test.each([
    ['bytes', (url) => [new URL(url), { ...init, body: new TextEncoder().encode(text) }]],
    ['a Blob', (url) => [url, { ...init, body: new Blob([text]) }]],
    ['a stream', (url) => [url, { ...init, body: new Blob([text]).stream(), duplex: 'half' }]],
    ['a Request', (url) => [new Request(url, { ...init, body: text })]],
    ['a Request with another body', (url) => [new Request(url, { ...init, body: '{}' }), { body: text }]],
    ['text with a byte-order mark', (url) => [url, { ...init, body: `\uFEFF${text}` }]],
  ])('fits and retries a body given as %s', async (_, createArguments) => {
    const gateway = await startStrictGateway({ caps: [{ measure: 'messages', limit: 15 }] })
    const url = gateway.origin + PATHS.chat
    const response = await createFetch(SMALL_LIMITS)(...createArguments(url))
    expect([response.status, response.url, gateway.last.step.headers['x-custom']]).toEqual([200, url, 'kept'])
    expect((await response.clone().json()).choices[0].message.content).toBe('Done.')
  })

  test('passes any other request to the inner fetch unchanged', async () => {
    const [calls, innerResponse] = [[], new Response('')]
    const send = createFetch({ fetch: async (...call) => (calls.push(call), innerResponse) })
    expect(await send('/relative', init)).toBe(innerResponse)
    expect(calls[0][1]).toBe(init)
  })

  test('names an invalid option in its error', () => {
    expect(() => createFetch({ maxMessage: 5 })).toThrow(/did you mean "maxMessages"/)
    expect(() => createFetch({ fetch: 'node-fetch' })).toThrow(InputError)
  })
})
