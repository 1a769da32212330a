import { afterAll, beforeAll, beforeEach, describe, expect, test, vi } from 'vitest'
import { ADAPTER_MATRIX, ADAPTERS, openAdapter } from '../../http/adapters.ts'
import { MODEL_REPLY } from './gguf-model.ts'
import { areServersInstalled, MODEL_NAME, startLlamaServer, startOllama, VOCABULARY } from './model-servers.ts'

const CONTEXT_WINDOW = 4096
const PARAGRAPH = Array(15).fill(VOCABULARY.join(' ')).join(' ')
const shouldSkip = !areServersInstalled && !process.env.CI

/** Each turn adds about 230 tokens. */
function createBody(api, turnCount, stream = false) {
  const turns = Array.from({ length: turnCount }, () => [
    ['assistant', PARAGRAPH],
    ['user', 'and the order'],
  ])
  const messages = [['user', 'the customer was on time'], ...turns.flat()].map(([role, content]) =>
    api === 'responses'
      ? { type: 'message', role, content: [{ type: role === 'user' ? 'input_text' : 'output_text', text: content }] }
      : { role, content },
  )
  const streamOptions = stream && api === 'chat' && { stream_options: { include_usage: true } }
  return api === 'responses'
    ? { model: MODEL_NAME, stream, max_output_tokens: 100, input: messages }
    : { model: MODEL_NAME, stream, max_tokens: 100, messages, ...streamOptions }
}

/** Returns the last input count, since Ollama opens a Messages stream with an estimate. */
function parseInputTokens(text) {
  const counts = [...text.matchAll(/"(?:prompt|input)_tokens":(\d+)/g)]
  return Number(counts.at(-1)[1])
}

beforeEach(({ skip }) => skip(shouldSkip, 'llama-server and ollama are not installed; see .ci/run'))

describe.each([
  ['llama.cpp', startLlamaServer],
  ['Ollama', startOllama],
])('%s', (serverName, startServer) => {
  let server
  beforeAll(async () => {
    if (!shouldSkip) server = await startServer(CONTEXT_WINDOW)
  })
  afterAll(() => server?.stop())

  const waitForDiscovery = (adapter, api, stream) =>
    vi.waitFor(async () => {
      await adapter.postAndRead(api, createBody(api, 0, stream))
      expect(adapter.logLines.join()).toContain(`${serverName} reports a window of 4,096 tokens`)
    }, 60_000)

  test.each(ADAPTER_MATRIX)(
    'a growing session stays within the discovered window: $kind, $api, stream $stream',
    async ({ kind, api, stream }) => {
      const adapter = await openAdapter(kind, server.origin)
      await waitForDiscovery(adapter, api, stream)
      let editedCount = 0
      for (let turnCount = 3; turnCount <= 36; turnCount += 3) {
        const { status, headers, text } = await adapter.postAndRead(api, createBody(api, turnCount, stream))
        expect([status, text]).toEqual([200, expect.stringContaining(MODEL_REPLY.split(' ').at(-1))])
        // A truncated request would be within one turn of the window.
        expect(parseInputTokens(text)).toBeLessThan(CONTEXT_WINDOW - 250)
        if (headers.has('x-plimsoll-compaction')) editedCount++
      }
      expect(editedCount).toBeGreaterThan(0)
      // Nothing was learned from a rejection.
      expect(adapter.logLines.filter((line) => /learned .*window|learned at most/.test(line))).toEqual([])
    },
  )

  test.each(ADAPTERS)('an oversized first request is compacted, not truncated, through the %s', async (kind) => {
    await server.unloadModel?.()
    const adapter = await openAdapter(kind, server.origin)
    const { status, headers, text } = await adapter.postAndRead('chat', createBody('chat', 40, true))
    expect([status, headers.get('x-plimsoll-compaction')]).toEqual([200, expect.stringMatching(/folded=[1-9]/)])
    expect(parseInputTokens(text)).toBeLessThan(CONTEXT_WINDOW - 250)
  })

  test.each(ADAPTER_MATRIX)(
    'a message that exceeds the window gets an error, and the next one an answer: $kind, $api, stream $stream',
    async ({ kind, api, stream }) => {
      const adapter = await openAdapter(kind, server.origin)
      await waitForDiscovery(adapter, api, stream)
      const body = createBody(api, 0, stream)
      const messages = body.input ?? body.messages
      const [prompt] = messages.splice(0, 1, { role: 'user', content: Array(30).fill(PARAGRAPH).join(' ') })
      const { status, text } = await adapter.postAndRead(api, body)
      expect([status, text]).toEqual([400, expect.stringContaining('plimsoll: cannot fit the request')])
      messages.push(prompt)
      expect((await adapter.postAndRead(api, body)).status).toBe(200)
    },
  )

  test('without Plimsoll, the oversized request is truncated or rejected', async () => {
    const body = JSON.stringify(createBody('chat', 40))
    const response = await fetch(`${server.origin}/v1/chat/completions`, { method: 'POST', body })
    expect(response.status).toBe(serverName === 'Ollama' ? 200 : 400)
    if (response.ok) expect(parseInputTokens(await response.text())).toBeGreaterThanOrEqual(CONTEXT_WINDOW - 250)
    expect(server.blockedTargets).toEqual([])
  })
})
