// The responses here follow each server's documented shape. test/slow/servers runs the real llama.cpp and Ollama.
import { once } from 'node:events'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { WindowDiscovery } from '../../src/http/window-discovery/window-discovery.ts'
import { ADAPTERS, openAdapter, startRawServer } from './adapters.ts'
import { createSessionBody } from './histories.ts'

const SERVERS = {
  'llama.cpp': {
    headers: { server: 'llama.cpp' },
    metadata: {
      '/v1/models': { data: [{ id: 'other.gguf', meta: { n_ctx_train: 131_072 } }] },
      '/props': { default_generation_settings: { n_ctx: 8000 } },
    },
  },
  Ollama: {
    fields: { system_fingerprint: 'fp_ollama' },
    metadata: {
      '/api/ps': {
        models: [
          { name: 'mock-1:large', context_length: 2000 },
          { name: 'mock-1:latest', context_length: 8000 },
        ],
      },
    },
  },
  vLLM: {
    headers: { server: 'uvicorn' },
    metadata: {
      '/v1/models': {
        data: [
          { id: 'adapter', max_model_len: null },
          { id: 'mock-1', max_model_len: 8000 },
        ],
      },
    },
  },
  'LM Studio': {
    headers: { 'x-powered-by': 'Express' },
    metadata: {
      '/api/v1/models': {
        models: [
          { key: 'mock-1', max_context_length: 131_072, loaded_instances: [{ config: { context_length: 8000 } }] },
        ],
      },
    },
  },
  OpenRouter: {
    fields: { id: 'gen-1799420611-abc' },
    metadata: { '/v1/models': { data: [{ id: 'mock-1', context_length: 8000 }] } },
  },
  LiteLLM: {
    headers: { server: 'uvicorn', 'x-litellm-version': '1' },
    metadata: { '/model_group/info': { data: [{ model_group: 'mock-1', max_input_tokens: 8000 }] } },
  },
}
const LARGE_BODY = createSessionBody('chat', 40, { lines: 20 })

async function startServer({ headers, fields, metadata = {} }, respondToGet) {
  const server = await startRawServer((response, { request }) => {
    const choices = [{ message: { content: 'Done.' }, finish_reason: 'stop' }]
    if (request.method === 'POST') return response.writeHead(200, headers).end(JSON.stringify({ ...fields, choices }))
    if (respondToGet) return respondToGet(response)
    return response.writeHead(request.url in metadata ? 200 : 404).end(JSON.stringify(metadata[request.url]))
  })
  const listRequests = (method) => server.received.filter(({ request }) => request.method === method)
  return { ...server, listRequests }
}

describe.each(ADAPTERS)('%s', (kind) => {
  test.each(Object.keys(SERVERS))('reads the limit of %s once, with the key, and fits to it', async (name) => {
    const server = await startServer(SERVERS[name])
    const adapter = await openAdapter(kind, server.origin)
    await adapter.postAndRead('chat', createSessionBody('chat', 1))
    await vi.waitFor(
      () => expect(adapter.logLines.join()).toMatch(new RegExp(`${name} reports .* 8,000 tokens`)),
      20_000,
    )
    const { headers } = await adapter.postAndRead('chat', LARGE_BODY)
    expect(headers.get('x-plimsoll-compaction')).toMatch(/folded=[1-9]/)
    expect(server.listRequests('GET').map(({ request }) => [request.url, request.headers.authorization])).toEqual(
      Object.keys(SERVERS[name].metadata).map((path) => [path, 'Bearer key-one']),
    )
  })

  test.each([
    ['an unidentified server', {}, {}],
    ['a server whose window is set', SERVERS.Ollama, { contextWindow: 100_000 }],
    ['a server with learnLimits off', SERVERS.Ollama, { learnLimits: false }],
  ])('%s is not queried', async (_, description, settings) => {
    const server = await startServer(description)
    const adapter = await openAdapter(kind, server.origin, settings)
    for (let index = 0; index < 3; index++) await adapter.postAndRead('chat', LARGE_BODY)
    expect(server.received.map(({ request }) => request.method)).toEqual(['POST', 'POST', 'POST'])
  })

  test('warns once if a request cannot be made to fit a server that truncates', async () => {
    const server = await startServer(SERVERS.Ollama)
    const adapter = await openAdapter(kind, server.origin)
    await adapter.postAndRead('chat', createSessionBody('chat', 1))
    await vi.waitFor(() => expect(adapter.logLines).toHaveLength(1), 20_000)
    const body = createSessionBody('chat', 0, { task: 'word '.repeat(10_000) })
    for (let index = 0; index < 2; index++) await adapter.postAndRead('chat', body)
    expect(adapter.logLines.slice(1)).toEqual([expect.stringContaining('Ollama may truncate it')])
    expect(server.listRequests('POST')).toHaveLength(3)
  })

  test.each([
    [8000, 400, 'Ollama truncated it to 8,000 tokens'],
    [4100, 400, 'Ollama truncated it to 4,100 tokens'],
    [7500, 200, 'Done.'],
  ])('an irreducible request with a usage of %i in a window of 8,000 gets %i', async (tokens, status, text) => {
    const fields = { ...SERVERS.Ollama.fields, usage: { prompt_tokens: tokens, completion_tokens: 2 } }
    const adapter = await openAdapter(kind, (await startServer({ ...SERVERS.Ollama, fields })).origin)
    await adapter.postAndRead('chat', createSessionBody('chat', 0))
    await vi.waitFor(() => expect(adapter.logLines).toHaveLength(1), 20_000)
    const body = createSessionBody('chat', 0, { task: 'word '.repeat(11_000) })
    expect(await adapter.postAndRead('chat', body)).toMatchObject({ status, text: expect.stringContaining(text) })
  })

  test('requests complete while the metadata query hangs', async () => {
    const server = await startServer(SERVERS.vLLM, () => {})
    const adapter = await openAdapter(kind, server.origin)
    for (let index = 0; index < 3; index++) expect((await adapter.postAndRead('chat', LARGE_BODY)).status).toBe(200)
    await vi.waitFor(() => expect(server.listRequests('GET')).toHaveLength(1), 20_000)
    expect(server.listRequests('GET')[0].request.socket.destroyed).toBe(false)
  })

  test('a redirect of the metadata query is not followed', async () => {
    const otherServer = await startRawServer()
    const redirected = Promise.withResolvers()
    const server = await startServer(SERVERS['llama.cpp'], (response) => {
      // The second query starts only after the first has been handled.
      if (server.listRequests('GET').length === 2) redirected.resolve(once(response, 'close'))
      response.writeHead(307, { location: otherServer.origin }).end()
    })
    await (await openAdapter(kind, server.origin)).postAndRead('chat', LARGE_BODY)
    await redirected.promise
    expect(otherServer.received).toEqual([])
  })
})

describe('WindowDiscovery', () => {
  function createRoute(baseUrl, fields = {}) {
    vi.useFakeTimers({ toFake: ['Date'] })
    onTestFinished(() => void vi.useRealTimers())
    const discovery = new WindowDiscovery()
    const getJson = vi.fn()
    const route = { baseUrl: new URL(baseUrl), model: 'model', getJson, estimatedTokens: 5000, ...fields }
    async function observeAfter(minutes, changes = {}) {
      vi.advanceTimersByTime(minutes * 60_000)
      await discovery.observe({ ...route, ...changes })
      await new Promise(setImmediate)
      return discovery.getLimit(route.baseUrl, route.model)?.tokens
    }
    return { getJson, observeAfter }
  }
  const listLoadedModel = (tokens) => ({ models: [{ name: 'model:latest', context_length: tokens }] })

  test('follows a changed window, keeps it through two failures, and then backs off', async () => {
    const { getJson, observeAfter } = createRoute('http://server.example:11434/prefix/v1')
    getJson.mockResolvedValueOnce(listLoadedModel(4096)).mockResolvedValueOnce(listLoadedModel(32_768))
    getJson.mockRejectedValue(new Error('refused'))
    const limits = []
    for (const minutes of [0, 0.5, 1, 1, 1, 4, 15]) limits.push(await observeAfter(minutes))
    expect(limits).toEqual([4096, 4096, 32_768, 32_768, 32_768, undefined, undefined])
    expect(getJson.mock.calls.map(([url]) => url.href)).toEqual(
      Array(5).fill('http://server.example:11434/prefix/api/ps'),
    )
  })

  test('queries an unidentified server only when its usage suggests truncation', async () => {
    const { getJson, observeAfter } = createRoute('http://server.example/v1')
    getJson.mockResolvedValue(listLoadedModel(2048))
    expect([await observeAfter(0, { reportedTokens: 4000 }), await observeAfter(0, { reportedTokens: 1 })]).toEqual([
      undefined,
      undefined,
    ])
    expect(await observeAfter(0, { reportedTokens: 2040 })).toBe(2048)
  })

  test("ignores a catalogue's limit once the server has accepted more", async () => {
    const { getJson, observeAfter } = createRoute('https://openrouter.ai/api/v1', { model: 'vendor/model:nitro' })
    getJson.mockResolvedValue({ data: [{ id: 'vendor/model', context_length: 200_000 }] })
    expect([await observeAfter(0), await observeAfter(0, { reportedTokens: 300_000 })]).toEqual([200_000, undefined])
    expect(getJson.mock.calls[0][0].href).toBe('https://openrouter.ai/api/v1/models')
  })

  test.each([null, [], { models: 'none' }, listLoadedModel(0), listLoadedModel('4096'), listLoadedModel(1e300)])(
    'takes no limit from %j',
    async (metadata) => {
      const { getJson, observeAfter } = createRoute('http://server.example:11434')
      getJson.mockResolvedValue(metadata)
      expect([await observeAfter(0), getJson.mock.calls.length]).toEqual([undefined, 1])
    },
  )
})
