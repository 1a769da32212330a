import Anthropic from '@anthropic-ai/sdk'
import OpenAI from 'openai'
import { describe, expect, test } from 'vitest'
import { validateAccessToken } from '../../src/proxy/access-control.ts'
import { openAdapter, PATHS, sendRawRequest, startRawServer, startStrictGateway } from '../http/adapters.ts'

const CHAT_REQUEST = { method: 'POST', path: PATHS.chat }
const TOKEN = '0123456789abcdef-token'

test('a target outside the upstream is refused', async () => {
  const [upstream, otherServer] = [await startRawServer(), await startRawServer()]
  const { origin } = await openAdapter('proxy', `${upstream.origin}/v1`)
  const { host } = new URL(otherServer.origin)
  for (const path of [`http://${host}/x`, `//${host}/x`, `/\\${host}/x`, '/../admin', '/a/%2E%2e/%2e./admin', '*'])
    expect([path, (await sendRawRequest(origin, { path })).status]).toEqual([path, 400])
  expect([upstream.received, otherServer.received]).toEqual([[], []])
})

test.each([
  [403, { host: 'rebound.example:8787' }],
  [403, { host: '127.0.0.1.example' }],
  [403, { origin: 'https://page.example' }],
  [403, { origin: 'null' }],
  [426, { connection: 'upgrade', upgrade: 'websocket' }],
  [200, { connection: 'upgrade', upgrade: 'h2c' }],
  [200, { host: 'LocalHost:1', origin: 'http://[::1]:3000' }],
  [200, { origin: 'app://desktop' }],
  [200, { host: 'allowed.example', origin: 'https://allowed.example' }],
])('without a token, the status is %i for %o', async (status, headers) => {
  const upstream = await startRawServer()
  const { origin } = await openAdapter('proxy', upstream.origin, {}, { allowedHosts: ['allowed.example'] })
  expect((await sendRawRequest(origin, { ...CHAT_REQUEST, headers }, '{}')).status).toBe(status)
  expect(upstream.received.map(({ bytes }) => String(bytes))).toEqual(status === 200 ? ['{}'] : [])
})

describe('the access token', () => {
  async function startProtectedProxy() {
    const upstream = await startRawServer()
    return { upstream, ...(await openAdapter('proxy', upstream.origin, {}, { accessToken: TOKEN })) }
  }

  test.each(['0.0.0.0', '::', '192.0.2.1'])('is required on %s', (address) => {
    expect(() => validateAccessToken(undefined, address)).toThrow(/requires an access token/)
    expect(() => validateAccessToken(TOKEN, address)).not.toThrow()
  })

  test.each(['short', `${TOKEN}/slash`])('%s is invalid, and the error does not quote it', (token) => {
    expect(() => validateAccessToken(token, '127.0.0.1')).toThrow(/not valid/)
    expect(() => validateAccessToken(token, '127.0.0.1')).not.toThrow(token)
  })

  test.each([
    ['no token', PATHS.chat, {}],
    ['a prefix of the token', `/${TOKEN.slice(0, -1)}${PATHS.chat}`, {}],
    ['an extended token', `/${TOKEN}x${PATHS.chat}`, {}],
    ['a wrong header', PATHS.chat, { 'x-plimsoll-access-token': TOKEN.toUpperCase() }],
    ['no token, on another path', '/v1/models', {}],
    ['no token, below the health path', '/healthz/x', {}],
  ])('a request with %s gets 401 and is not forwarded', async (_, path, headers) => {
    const { origin, upstream } = await startProtectedProxy()
    const { status, bytes } = await sendRawRequest(origin, { method: 'POST', path, headers }, '{}')
    expect([status, upstream.received]).toEqual([401, []])
    expect(String(bytes)).not.toContain(TOKEN)
  })

  test.each([
    ['path', `/${TOKEN}${PATHS.chat}?a=1`, { referer: `http://app.example/${TOKEN}/` }],
    ['header', `${PATHS.chat}?a=1`, { 'X-Plimsoll-Access-Token': TOKEN }],
  ])('in the %s is accepted under any Host, and reaches neither upstream nor log', async (_, path, tokenHeaders) => {
    const { origin, upstream, logLines } = await startProtectedProxy()
    const headers = { ...tokenHeaders, host: 'plimsoll.example', authorization: 'Bearer key-one' }
    expect((await sendRawRequest(origin, { method: 'POST', path, headers }, '{}')).status).toBe(200)
    const [{ request }] = upstream.received
    expect([request.url, request.headers.authorization]).toEqual([`${PATHS.chat}?a=1`, 'Bearer key-one'])
    expect([...request.rawHeaders, ...logLines].join()).not.toContain(TOKEN)
  })

  test('does not admit a target outside the upstream, and is not needed for the health check', async () => {
    const { origin, upstream } = await startProtectedProxy()
    expect((await sendRawRequest(origin, { path: `/${TOKEN}/../admin` })).status).toBe(400)
    expect((await sendRawRequest(origin, { path: '/healthz' })).status).toBe(200)
    expect(upstream.received).toEqual([])
  })

  test('is passed by the official SDKs in their base URL', async () => {
    const gateway = await startStrictGateway()
    const { origin } = await openAdapter('proxy', gateway.origin, {}, { accessToken: TOKEN })
    const body = { model: 'mock-1', max_tokens: 100, messages: [{ role: 'user', content: 'Hello.' }] }
    await new OpenAI({ baseURL: `${origin}/${TOKEN}/v1`, apiKey: 'key-one' }).chat.completions.create(body)
    await new Anthropic({ baseURL: `${origin}/${TOKEN}`, apiKey: 'key-one' }).messages.create(body)
    expect(gateway.listAccepted().map(({ api }) => api)).toEqual(['chat', 'anthropic'])
  })
})
