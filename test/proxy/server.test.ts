import { once } from 'node:events'
import { request } from 'node:http'
import { gunzipSync, gzipSync } from 'node:zlib'
import { afterAll, expect, onTestFinished, test, vi } from 'vitest'
import {
  formatEvent,
  openAdapter,
  PATHS,
  formatTextEvent,
  sendRawRequest,
  SSE_HEADERS,
  startRawServer,
  startStrictGateway,
} from '../http/adapters.ts'
import { buildCommand } from '../http/command.ts'
import { createSessionBody } from '../http/histories.ts'

const command = buildCommand()
afterAll(command.remove)

async function startProxyProcess(args, env) {
  const proxy = await command.startProxy(args, env)
  onTestFinished(() => void proxy.child.kill('SIGKILL'))
  return proxy
}
const CHAT_REQUEST = { method: 'POST', path: PATHS.chat }

test('status, headers and compressed bytes are returned unchanged', async () => {
  const bytes = gzipSync('{"choices":[{"message":{"content":"Done."}}]}')
  const headers = ['Content-Encoding', 'gzip', 'Set-Cookie', 'a=1', 'Set-Cookie', 'b=2', 'X-Note', 'caf\xe9']
  const upstream = await startRawServer((response) => response.writeHead(201, 'Made', headers).end(bytes))
  const { origin } = await openAdapter('proxy', `${upstream.origin}/base/?version=2`)
  const requestHeaders = {
    'accept-encoding': 'gzip',
    connection: 'close, x-hop',
    'x-hop': '1',
    'proxy-authorization': 'mine',
  }
  const path = `${PATHS.chat}?a=%20`
  const response = await sendRawRequest(
    origin,
    { ...CHAT_REQUEST, path, headers: requestHeaders },
    JSON.stringify(createSessionBody('chat', 9)),
  )
  expect(response).toMatchObject({ status: 201, statusMessage: 'Made', bytes })
  expect(response.rawHeaders.slice(0, 8)).toEqual(headers)
  const [{ request: upstreamRequest }] = upstream.received
  expect([upstreamRequest.url, `http://${upstreamRequest.headers.host}`]).toEqual([
    `/base${path}&version=2`,
    upstream.origin,
  ])
  expect(Object.keys(upstreamRequest.headers).sort()).toEqual([
    'accept-encoding',
    'connection',
    'content-length',
    'host',
  ])
})

test.each([400, 200])('a compressed rejection under status %i is read', async (status) => {
  const error = { error: { message: 'The maximum context length is 8000 tokens.' } }
  const upstream = await startRawServer((response, { bytes }) => {
    const [code, text] =
      bytes.length < 30_000
        ? [200, formatTextEvent('Done.')]
        : [status, formatEvent(error).slice(status === 200 ? 0 : 6)]
    response.writeHead(code, { 'content-encoding': 'gzip' }).end(gzipSync(text))
  })
  const { origin } = await openAdapter('proxy', upstream.origin)
  const { bytes } = await sendRawRequest(
    origin,
    CHAT_REQUEST,
    JSON.stringify(createSessionBody('chat', 40, { lines: 20 })),
  )
  expect(String(gunzipSync(bytes))).toBe(formatTextEvent('Done.'))
})

test.each(['GET', 'HEAD', 'DELETE', 'OPTIONS', 'PUT'])('%s on another path is forwarded', async (method) => {
  const upstream = await startRawServer((response, { bytes }) =>
    response.writeHead(404, { size: bytes.length }).end('No.'),
  )
  const { origin } = await openAdapter('proxy', upstream.origin, {}, { maxBodyBytes: 100 })
  const body = method === 'PUT' ? Buffer.alloc(5e6) : undefined
  const { status, headers, bytes } = await sendRawRequest(origin, { method, path: '/v1/files' }, body)
  expect([status, Number(headers.size), String(bytes)]).toEqual([
    404,
    body?.length ?? 0,
    method === 'HEAD' ? '' : 'No.',
  ])
})

test('a redirect is returned to the client, not followed', async () => {
  const otherServer = await startRawServer()
  const upstream = await startRawServer((response) => response.writeHead(307, { location: otherServer.origin }).end())
  const { origin } = await openAdapter('proxy', upstream.origin)
  const { status, headers } = await sendRawRequest(origin, CHAT_REQUEST, JSON.stringify(createSessionBody('chat', 9)))
  expect([status, headers.location, otherServer.received]).toEqual([307, otherServer.origin, []])
})

test("an oversized body gets a 413, and an unreachable upstream a 502, in the API's own shape", async () => {
  const upstream = await startRawServer()
  upstream.close()
  const adapter = await openAdapter('proxy', upstream.origin, {}, { maxBodyBytes: 1000 })
  const getErrorShape = ({ status, text }) => [status, JSON.parse(text).type, JSON.parse(text).error.type]
  const largeBody = ' '.repeat(5e6)
  expect(getErrorShape(await adapter.postAndRead('chat', largeBody))).toEqual([413, undefined, 'invalid_request_error'])
  const chunkedResponse = await adapter.postAndRead('anthropic', new Blob([largeBody]).stream(), {}, { duplex: 'half' })
  expect(getErrorShape(chunkedResponse)).toEqual([413, 'error', 'request_too_large'])
  expect(getErrorShape(await adapter.postAndRead('anthropic', createSessionBody('anthropic', 1)))).toEqual([
    502,
    'error',
    'api_error',
  ])
  expect(getErrorShape(await adapter.postAndRead('responses', createSessionBody('responses', 1)))).toEqual([
    502,
    undefined,
    'server_error',
  ])
  expect((await fetch(`${adapter.origin}/v1/files`, { method: 'POST', body: largeBody })).status).toBe(502)
  expect(adapter.logLines[0]).toMatch(/ECONNREFUSED/)
})

test('the command prints its URL, is healthy, and logs neither key nor content', async () => {
  const gateway = await startStrictGateway({ caps: [{ measure: 'messages', limit: 50 }] })
  const proxy = await startProxyProcess(['--upstream', `${gateway.origin}/sk-in-the-path/v1?key=sk-in-the-query`])
  expect(proxy.url).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/)
  expect(await (await fetch(`${proxy.url}/healthz`)).json()).toEqual({ status: 'ok' })
  const options = { method: 'POST', path: '/chat/completions', headers: { authorization: 'Bearer sk-in-a-header' } }
  expect((await sendRawRequest(proxy.url, options, JSON.stringify(createSessionBody('chat', 40)))).status).toBe(200)
  proxy.child.kill('SIGINT')
  const { status, stderr } = await proxy.exited
  expect([status, stderr.match(/learned at most 50 messages|compacted/g)]).toEqual([
    0,
    ['learned at most 50 messages', 'compacted'],
  ])
  expect(stderr).not.toMatch(/sk-in|Tidy|const /)
})

test('a version segment that the client repeats is logged once', async () => {
  const upstream = await startRawServer((response) => response.writeHead(404).end())
  const proxy = await startProxyProcess(['--upstream', `${upstream.origin}/v1`])
  for (const path of ['/models', '/v1/models', '/v1/files']) await fetch(proxy.url + path)
  proxy.child.kill('SIGINT')
  expect((await proxy.exited).stderr.match(/both end in \/v1\./g)).toHaveLength(1)
})

test('on SIGTERM a response in progress is completed, and no new connection is accepted', async () => {
  const lastChunk = Promise.withResolvers()
  const upstream = await startRawServer(async (response) => {
    response.writeHead(200, SSE_HEADERS).write(formatTextEvent('Hel'))
    response.end(await lastChunk.promise)
  })
  const proxy = await startProxyProcess(['--upstream', upstream.origin])
  const [response] = await once(request(proxy.url, CHAT_REQUEST).end('{}'), 'response')
  proxy.child.kill('SIGTERM')
  await vi.waitFor(
    () => expect(sendRawRequest(proxy.url, { path: '/healthz' })).rejects.toThrow(/ECONNREFUSED/),
    20_000,
  )
  lastChunk.resolve(formatTextEvent('lo'))
  expect((await response.toArray()).join('')).toBe(formatTextEvent('Hel') + formatTextEvent('lo'))
  expect((await proxy.exited).status).toBe(0)
})

test('invalid flags and a port in use get errors that name the cause', async () => {
  const { origin } = await startRawServer()
  for (const [args, status, messagePattern] of [
    [['--upstream', 'localhost:1'], 2, /must start with http/],
    [['--upstream', origin.replace('//', '//me:secret@')], 2, /user name or password\n$/],
    [['--upstream', origin, '--port', 'http'], 2, /--port must be a whole number/],
    [['--upstream', origin, '--host', '0.0.0.0'], 2, /requires an access token. Set PLIMSOLL_ACCESS_TOKEN/],
    [['--upstream', origin, '--max-messages', 'many'], 2, /maxMessages/],
    [['--upstream', origin, '--port', new URL(origin).port], 1, /in use/],
  ])
    expect(await command.run(['proxy', ...args])).toEqual({
      status,
      stdout: '',
      stderr: expect.stringMatching(messagePattern),
    })
})
