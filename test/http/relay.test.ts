// What the relay reports, rejects and recovers from, in both adapters.
import { gzipSync, zstdCompressSync } from 'node:zlib'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { ConversationStore } from '../../src/compactor/conversation-store.ts'
import { REQUEST_LIMITS } from '../../src/formats/request-limits.ts'
import { createFetch } from '../../src/index.ts'
import { LimitResolver } from '../../src/limits/limit-resolver.ts'
import { RecoveryController } from '../../src/recovery/recovery-controller.ts'
import { ADAPTERS, openAdapter, PATHS, startRawServer, startStrictGateway } from './adapters.ts'
import { createSessionBody } from './histories.ts'

const HEADER = 'x-plimsoll-compaction'

/** Returns a zstd frame that declares a window of `2 ** windowLog` bytes. */
function compressWithWindow(text, windowLog) {
  const magicNumber = zstdCompressSync('').subarray(0, 4)
  const lastRawBlockHeader = Buffer.alloc(3)
  lastRawBlockHeader.writeUIntLE((text.length << 3) | 1, 0, 3)
  return Buffer.concat([magicNumber, Buffer.of(0, (windowLog - 10) << 3), lastRawBlockHeader, Buffer.from(text)])
}

describe.each(ADAPTERS)('%s', (kind) => {
  test('the header is present exactly when the request was edited, and counts the edits', async () => {
    const upstream = await startRawServer()
    const adapter = await openAdapter(kind, upstream.origin, { maxMessages: 20, contextWindow: 8000 })
    expect((await adapter.postAndRead('chat', createSessionBody('chat', 2))).headers.get(HEADER)).toBeNull()

    // The second request reuses the first one's compaction.
    for (const roundCount of [40, 40]) {
      const body = createSessionBody('chat', roundCount)
      const { headers } = await adapter.postAndRead('chat', body)
      const keptCount = JSON.parse(upstream.received.at(-1).bytes).messages.length - 1
      expect(headers.get(HEADER)).toBe(`folded=${body.messages.length - keptCount}, masked=0, clipped=0`)
    }
    const { headers } = await adapter.postAndRead('chat', createSessionBody('chat', 1, { lines: 2000 }))
    expect(headers.get(HEADER)).toBe('folded=0, masked=0, clipped=1')
  })

  test('the header describes the retry that the client got, also in a stream', async () => {
    const gateway = await startStrictGateway({ caps: [{ measure: 'messages', limit: 15 }] })
    const adapter = await openAdapter(kind, gateway.origin)
    const { status, headers } = await adapter.postAndRead('chat', createSessionBody('chat', 40, { stream: true }))
    expect([status, headers.get(HEADER)]).toEqual([200, expect.stringMatching(/^folded=[67]\d,/)])
  })

  test('the header names a repair', async () => {
    const error = { message: 'messages.1.content.0: Invalid `signature` in `thinking` block' }
    const upstream = await startRawServer((response, { bytes }) =>
      bytes.includes('"signature"') ? response.writeHead(400).end(JSON.stringify({ error })) : response.end('{}'),
    )
    const body = createSessionBody('anthropic', 40)
    for (const { role, content } of body.messages)
      if (role === 'assistant') content.unshift({ type: 'thinking', thinking: 'Next.', signature: 'signed' })
    const adapter = await openAdapter(kind, upstream.origin, { maxMessages: 20 })
    const { status, headers } = await adapter.postAndRead('anthropic', body)
    expect([status, headers.get(HEADER)]).toEqual([200, expect.stringMatching(/, repair=[a-z-]+$/)])
  })

  test.each([
    ['reading', ConversationStore.prototype, 'readCooperatively'],
    ['fitting', LimitResolver.prototype, 'getBudget'],
  ])('an internal error while %s sends the original request, and is logged once', async (_, prototype, method) => {
    const spy = vi.spyOn(prototype, method).mockImplementation(() => {
      throw new TypeError('quotes private text')
    })
    onTestFinished(() => spy.mockRestore())
    const upstream = await startRawServer()
    const adapter = await openAdapter(kind, upstream.origin, { maxMessages: 20 })
    const bodies = [40, 41].map((roundCount) => JSON.stringify(createSessionBody('chat', roundCount)))
    for (const body of bodies) {
      const { status, headers } = await adapter.postAndRead('chat', body)
      expect([status, headers.get(HEADER)]).toEqual([200, null])
    }
    expect(upstream.received.map(({ bytes }) => String(bytes))).toEqual(bodies)
    expect(adapter.logLines).toEqual([expect.stringMatching(/internal error \(TypeError at .*relay\.test/)])
    expect(adapter.logLines[0]).not.toContain('private')
  })

  test('an internal error after the provider has answered neither loses the response nor resends the request', async () => {
    const spy = vi.spyOn(RecoveryController.prototype, 'onAccepted').mockImplementation(() => {
      throw new TypeError('quotes private text')
    })
    onTestFinished(() => spy.mockRestore())
    const gateway = await startStrictGateway()
    const adapter = await openAdapter(kind, gateway.origin)
    for (const stream of [false, true])
      expect((await adapter.postAndRead('chat', createSessionBody('chat', 9, { stream }))).text).toContain('Done.')
    expect([gateway.requests.length, adapter.logLines]).toEqual([2, [expect.stringContaining('internal error')]])
  })

  test.each([
    ['an AWS signature', PATHS.chat, '{}', { authorization: 'AWS4-HMAC-SHA256 private' }],
    ['holds its history', PATHS.responses, '{"previous_response_id":"private","input":[]}', {}],
    ['cannot be parsed', PATHS.chat, '{"messages":[{"role":"private"}]}', {}],
    ['not supported', '/model/private/converse', '{}', {}],
  ])('a model request that passes unfitted is logged once: %s', async (reason, path, body, headers) => {
    const upstream = await startRawServer()
    const adapter = await openAdapter(kind, upstream.origin)
    for (let index = 0; index < 2; index++)
      await (await adapter.fetch(adapter.origin + path, { method: 'POST', body, headers })).text()
    expect([upstream.received.length, adapter.logLines]).toEqual([2, [expect.stringContaining(reason)]])
    expect(adapter.logLines[0]).not.toContain('private')
  })

  test.each([
    ['messages', JSON.stringify({ messages: Array(REQUEST_LIMITS.messages + 1).fill({}) }), 'identity'],
    ['levels of nesting', `{"messages":[${'{"a":'.repeat(9000)}1${'}'.repeat(9000)}]}`, 'identity'],
    ['zstd window', compressWithWindow('{}', 28), 'zstd'],
  ])('a request over the limit on %s gets 413 and is not forwarded', async (limitName, body, encoding) => {
    const upstream = await startRawServer()
    const adapter = await openAdapter(kind, upstream.origin)
    const { status, text } = await adapter.postAndRead('chat', body, { 'content-encoding': encoding })
    expect([status, upstream.received]).toEqual([413, []])
    expect(JSON.parse(text).error.message).toContain(limitName)
  })

  test('a zstd window at the limit is decoded', async () => {
    const adapter = await openAdapter(kind, (await startRawServer()).origin, { maxMessages: 20 })
    const body = compressWithWindow(JSON.stringify(createSessionBody('chat', 40)), 27)
    expect((await adapter.postAndRead('chat', body, { 'content-encoding': 'zstd' })).headers.has(HEADER)).toBe(true)
  })
})

test('the body limit of the proxy applies to the decoded size', async () => {
  const upstream = await startRawServer()
  const adapter = await openAdapter('proxy', upstream.origin, {}, { maxBodyBytes: 100_000 })
  const { status } = await adapter.postAndRead('chat', gzipSync(' '.repeat(1e6)), { 'content-encoding': 'gzip' })
  expect([status, upstream.received]).toEqual([413, []])
})

test('an exception in the log callback does not fail the request', async () => {
  const log = () => {
    throw new Error('the log is closed')
  }
  const upstream = await startRawServer()
  const adapter = await openAdapter('proxy', upstream.origin, { maxMessages: 20 }, { log })
  expect((await adapter.postAndRead('chat', createSessionBody('chat', 40))).headers.has(HEADER)).toBe(true)
})

test('the event loop runs between the phases of a slow fit, and not of a fast one', async () => {
  vi.useFakeTimers({ toFake: ['performance'] })
  const original = ConversationStore.prototype.readCooperatively
  const spy = vi.spyOn(ConversationStore.prototype, 'readCooperatively')
  onTestFinished(() => void (spy.mockRestore(), vi.useRealTimers()))

  async function hasTimerRunBeforeSend(readDurationMs) {
    let hasTimerRun = false
    spy.mockImplementation(function (...args) {
      vi.advanceTimersByTime(readDurationMs)
      setTimeout(() => (hasTimerRun = true))
      return original.apply(this, args)
    })
    const send = createFetch({ fetch: async () => Response.json({ hasTimerRun }) })
    const body = JSON.stringify(createSessionBody('chat', 2))
    return (await (await send(`http://server.example${PATHS.chat}`, { method: 'POST', body })).json()).hasTimerRun
  }
  expect([await hasTimerRunBeforeSend(50), await hasTimerRunBeforeSend(1)]).toEqual([true, false])
})
