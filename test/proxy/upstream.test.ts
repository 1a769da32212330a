import { execFileSync } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, readFileSync, rmSync } from 'node:fs'
import http from 'node:http'
import https from 'node:https'
import { connect } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import tls from 'node:tls'
import { beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest'
import { resolveForwardProxy } from '../../src/http/forward-proxy.ts'
import { openAdapter, PATHS, sendRawRequest, startRawServer } from '../http/adapters.ts'

const CHAT_REQUEST = { method: 'POST', path: PATHS.chat, headers: { authorization: 'Bearer key-one' } }

function stubProxyVariables(variables) {
  for (const name of Object.keys(process.env)) if (/_proxy$/i.test(name)) vi.stubEnv(name, undefined)
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value)
  onTestFinished(() => void vi.unstubAllEnvs())
}

async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => server.close().closeAllConnections())
  return `127.0.0.1:${server.address().port}`
}

describe('connection reuse', () => {
  test('a request on a connection that the server has closed is sent again on a new one', async () => {
    const usedSockets = new WeakSet()
    const upstream = await startRawServer((response, { request: { socket }, bytes }) => {
      if (usedSockets.has(socket)) return socket.end()
      usedSockets.add(socket)
      return response.end(bytes)
    })
    const { origin } = await openAdapter('proxy', upstream.origin)
    for (const path of [PATHS.chat, PATHS.chat, PATHS.chat, '/v1/files', PATHS.chat])
      expect(String((await sendRawRequest(origin, { ...CHAT_REQUEST, path }, '{}')).bytes)).toBe('{}')
    // The second and the last request found a pooled connection. A streamed upload never uses one.
    expect(upstream.received).toHaveLength(7)
  })

  test('a failure on a new connection is not retried', async () => {
    const upstream = await startRawServer((_, { request }) => request.socket.end())
    const { origin } = await openAdapter('proxy', upstream.origin)
    expect((await sendRawRequest(origin, CHAT_REQUEST, '{}')).status).toBe(502)
    expect(upstream.received).toHaveLength(1)
  })

  test('the chunked body of a DELETE stays a body', async () => {
    const upstream = await startRawServer()
    const { origin } = await openAdapter('proxy', upstream.origin)
    const body = 'GET /second HTTP/1.1\r\nhost: upstream\r\n\r\n'
    await sendRawRequest(origin, { method: 'DELETE', path: '/v1/a', headers: { 'transfer-encoding': 'chunked' } }, body)
    expect(upstream.received.map(({ bytes }) => String(bytes))).toEqual([body])
  })
})

describe('forward proxies', () => {
  const PROXY = 'http://proxy.example:3128/'

  test.each([
    [{ HTTPS_PROXY: PROXY, ALL_PROXY: 'socks5://other.example' }, PROXY],
    [{ HTTP_PROXY: PROXY }, undefined],
    [{ https_proxy: ' ', all_proxy: 'proxy.example:3128' }, PROXY],
    [{ ALL_PROXY: PROXY, NO_PROXY: 'localhost, Example.com' }, undefined],
    [{ ALL_PROXY: PROXY, no_proxy: '*.example.com:443' }, undefined],
    [{ ALL_PROXY: PROXY, NO_PROXY: 'ample.com,api.example.com:80,' }, PROXY],
    [{ ALL_PROXY: 'socks5://other.example', NO_PROXY: '*' }, undefined],
  ])('for https://api.example.com, %o selects %s', (environment, expectedUrl) => {
    expect(resolveForwardProxy(new URL('https://api.example.com'), environment)).toBe(expectedUrl)
  })

  test('an unsupported proxy is an error, not a direct connection', () => {
    const environment = { ALL_PROXY: 'socks5://user:secret@proxy.example' }
    expect(() => resolveForwardProxy(new URL('https://api.example.com'), environment)).toThrow(
      /^ALL_PROXY is not the URL of an HTTP or HTTPS proxy$/,
    )
  })

  test.each([
    ['HTTP_PROXY', (host) => ({ HTTP_PROXY: `http://${host}` }), true],
    ['all_proxy without a scheme', (host) => ({ all_proxy: host }), true],
    ['NO_PROXY', (host) => ({ HTTP_PROXY: `http://${host}`, NO_PROXY: '127.0.0.1' }), false],
  ])('%s applies to an HTTP upstream', async (_, createVariables, isProxied) => {
    const [upstream, forwardProxy] = [await startRawServer(), await startRawServer()]
    stubProxyVariables(createVariables(new URL(forwardProxy.origin).host))
    await sendRawRequest((await openAdapter('proxy', upstream.origin)).origin, CHAT_REQUEST, '{}')
    const [{ request }] = (isProxied ? forwardProxy : upstream).received
    expect(request.url).toBe((isProxied ? upstream.origin : '') + PATHS.chat)
    expect(request.headers.authorization).toBe('Bearer key-one')
  })
})

describe('HTTPS', () => {
  let credentials
  beforeAll(() => {
    const directory = mkdtempSync(join(tmpdir(), 'plimsoll-tls-'))
    const keyArguments = '-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem'
    const command = `req -x509 ${keyArguments} -subj /CN=upstream -addext subjectAltName=IP:127.0.0.1`
    const cert = execFileSync('openssl', command.split(' '), { cwd: directory, encoding: 'utf8', stdio: 'pipe' })
    credentials = { cert, key: readFileSync(join(directory, 'key.pem')) }
    rmSync(directory, { recursive: true })
  })

  function trustCertificate() {
    const defaultCertificates = tls.getCACertificates()
    tls.setDefaultCACertificates([credentials.cert])
    onTestFinished(() => tls.setDefaultCACertificates(defaultCertificates))
  }

  const startHttpsUpstream = () =>
    listen(https.createServer(credentials, (request, response) => response.end(JSON.stringify(request.headers))))

  async function sendThroughProxy(upstreamHost, requestCount = 1) {
    const { origin } = await openAdapter('proxy', `https://${upstreamHost}`)
    for (let index = 1; index < requestCount; index++) await sendRawRequest(origin, CHAT_REQUEST, '{}')
    const { status, bytes } = await sendRawRequest(origin, CHAT_REQUEST, '{}')
    return { status, body: JSON.parse(bytes) }
  }

  test('the certificate of the upstream is verified', async () => {
    stubProxyVariables({})
    const host = await startHttpsUpstream()
    expect((await sendThroughProxy(host)).body.error.message).toContain('DEPTH_ZERO_SELF_SIGNED_CERT')
    trustCertificate()
    expect((await sendThroughProxy(host)).body).toMatchObject({ host, authorization: 'Bearer key-one' })
  })

  test('requests share one CONNECT tunnel, and each side sees only its own credentials', async () => {
    trustCertificate()
    const host = await startHttpsUpstream()
    const connectRequests = []
    const forwardProxy = http.createServer().on('connect', ({ url, headers }, clientSocket) => {
      connectRequests.push([url, headers['proxy-authorization'], headers.authorization])
      const upstreamSocket = connect(Number(host.split(':')[1]), '127.0.0.1')
      clientSocket.write('HTTP/1.1 200 Connection Established\r\n\r\n')
      for (const socket of [clientSocket, upstreamSocket]) socket.on('error', () => {})
      clientSocket.pipe(upstreamSocket).pipe(clientSocket)
    })
    stubProxyVariables({ ALL_PROXY: `user:secret@${await listen(forwardProxy)}` })
    const { body } = await sendThroughProxy(host, 3)
    expect([body.authorization, body['proxy-authorization']]).toEqual(['Bearer key-one', undefined])
    expect(connectRequests).toEqual([[host, `Basic ${btoa('user:secret')}`, undefined]])
  })

  test('a refused tunnel gives 502', async () => {
    const forwardProxy = http.createServer().on('connect', (_, socket) => socket.end('HTTP/1.1 403 Forbidden\r\n\r\n'))
    stubProxyVariables({ HTTPS_PROXY: await listen(forwardProxy) })
    const { status, body } = await sendThroughProxy(await startHttpsUpstream())
    expect([status, body.error.message]).toEqual([502, expect.stringContaining('ERR_PROXY_TUNNEL')])
  })
})
