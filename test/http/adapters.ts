// Runs createFetch and the proxy in this process, against upstreams on loopback.
import { once } from 'node:events'
import { createServer, request, type IncomingMessage, type RequestOptions, type ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'
import { buffer } from 'node:stream/consumers'
import { expect, onTestFinished } from 'vitest'
import { createFetch } from '../../src/index.ts'
import { startProxy, type ProxyOptions } from '../../src/proxy/server.ts'
import { startGateway, type GatewayOptions } from '../kit/gateway.ts'
import type { Api } from '../kit/wire-messages.ts'

export const ADAPTERS = ['fetch', 'proxy'] as const
/** The APIs whose path does not name the model. */
export const FIXED_PATH_APIS = ['chat', 'anthropic', 'responses'] as const
export const PATHS = { chat: '/v1/chat/completions', anthropic: '/v1/messages', responses: '/v1/responses' }
export const ADAPTER_MATRIX = ADAPTERS.flatMap((kind) =>
  FIXED_PATH_APIS.flatMap((api) => [false, true].map((stream) => ({ kind, api, stream }))),
)

export async function openAdapter(
  kind: (typeof ADAPTERS)[number],
  upstream: string,
  settings = {},
  proxyOptions: Partial<ProxyOptions> = {},
) {
  const logLines: string[] = []
  const log = (line: string) => void logLines.push(line)
  const proxy =
    kind === 'proxy' ? await startProxy({ upstream: new URL(upstream), settings, log, ...proxyOptions }) : undefined
  onTestFinished(() => proxy?.close())
  const origin = proxy?.url ?? upstream
  const adapterFetch = proxy ? fetch : createFetch({ ...settings, log })
  const post = (api: Api, body: any, headers = {}, init = {}) =>
    adapterFetch(origin + PATHS[api], {
      method: 'POST',
      headers: { 'content-type': 'application/json', authorization: 'Bearer key-one', ...headers },
      body: Object.getPrototypeOf(body) === Object.prototype ? JSON.stringify(body) : body,
      ...init,
    })
  async function postAndRead(...args: Parameters<typeof post>) {
    const response = await post(...args)
    return { status: response.status, headers: response.headers, text: await response.text() }
  }
  return { origin, proxy, fetch: adapterFetch, logLines, post, postAndRead }
}

/** The test fails if any request breaks a wire rule. */
export async function startStrictGateway(options: GatewayOptions = {}) {
  const gateway = await startGateway(options)
  onTestFinished(async () => {
    await gateway.close()
    expect(gateway.requests.flatMap(({ violations }) => violations)).toEqual([])
  })
  return gateway
}

interface ReceivedRequest {
  request: IncomingMessage
  bytes: Buffer
}

/** Starts an upstream that records each request's raw bytes, and passes the response to `respond`. */
export async function startRawServer(
  respond: (response: ServerResponse, received: ReceivedRequest) => unknown = (response) => response.end('{}'),
) {
  const received: ReceivedRequest[] = []
  const server = createServer(async (request, response) => {
    const bytes = await buffer(request).catch(() => undefined)
    if (bytes) respond(response, received[received.push({ request, bytes }) - 1]!)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const close = () => server.close().closeAllConnections()
  onTestFinished(close)
  return { origin: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, received, close }
}

/** Sends any target and Host header, follows no redirect and does not decode the response. */
export async function sendRawRequest(origin: string, options: RequestOptions, body?: string | Buffer) {
  const [response] = await once(request(origin, { agent: false, ...options }).end(body), 'response')
  const { statusCode: status, statusMessage, headers, rawHeaders } = response as IncomingMessage
  return { status, statusMessage, headers, rawHeaders, bytes: await buffer(response) }
}

export const SSE_HEADERS = { 'content-type': 'text/event-stream' }
export const formatEvent = (data: object): string => `data: ${JSON.stringify(data)}\n\n`
export const formatTextEvent = (content: string): string => formatEvent({ choices: [{ index: 0, delta: { content } }] })
