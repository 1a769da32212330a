import http from 'node:http'
import https from 'node:https'
import { pipeline, Readable } from 'node:stream'
import { InputError } from '../core/errors.ts'
import { resolveForwardProxy } from './forward-proxy.ts'
import { getHeader, omitHeaders, pairRawHeaders, type HeaderList, type HttpResponse } from './transport.ts'

/** Shorter than the idle timeouts of common NAT gateways, which drop a connection without closing it. */
const IDLE_SOCKET_TIMEOUT_MS = 30_000
/** A stale connection fails within a round trip. After this delay, the server may have processed the request. */
const MAX_STALE_FAILURE_DELAY_MS = 5000

interface UpstreamRequest {
  readonly method: string
  /** A path with an optional query, which is appended to the base URL; or a URL on the same origin. */
  readonly target: string | URL
  readonly headers: HeaderList
  readonly body: Uint8Array | Readable | undefined
  readonly signal: AbortSignal | undefined
}

/** An HTTP client for one base URL. It decodes no body, follows no redirect and has no response timeout. */
export interface Upstream {
  resolveUrl(target: string): URL
  request(request: UpstreamRequest): Promise<HttpResponse>
  /** Closes every connection, including those in use. */
  close(): Promise<void>
}

/** Parses the value of the option `optionName`. Errors do not quote `text`, which may contain a key. */
export function parseBaseUrl(text: string, optionName: string): URL {
  const url = URL.parse(text)
  if (url?.protocol !== 'http:' && url?.protocol !== 'https:')
    throw new InputError(`${optionName} must start with http:// or https://, such as https://api.example.com/v1`)
  if (url.username || url.password) throw new InputError(`${optionName} must not contain a user name or password`)
  return url
}

/** Returns a code such as `ECONNREFUSED`. Unlike the error's message, it cannot contain a key or conversation text. */
export function getErrorCode(error: unknown): string {
  const { code, name } = error as NodeJS.ErrnoException
  return typeof code === 'string' ? code : name
}

/** The server had closed a pooled connection before it received the request. */
class StaleConnectionError extends Error {}

/** @throws InputError if the environment names a forward proxy that is not an HTTP or HTTPS proxy. */
export function openUpstream(baseUrl: URL): Upstream {
  const client = baseUrl.protocol === 'https:' ? https : http
  const proxyUrl = resolveForwardProxy(baseUrl, process.env)
  const proxyEnv = { http_proxy: proxyUrl, https_proxy: proxyUrl }
  const pooledAgent = new client.Agent({ proxyEnv, keepAlive: true, timeout: IDLE_SOCKET_TIMEOUT_MS })
  const unpooledAgent = new client.Agent({ proxyEnv })
  const basePath = baseUrl.pathname.replace(/\/+$/, '')

  function resolvePath(target: string): string {
    return basePath + target + (target.includes('?') ? baseUrl.search.replace('?', '&') : baseUrl.search)
  }

  function send(agent: http.Agent, { method, target, headers, body, signal }: UpstreamRequest): Promise<HttpResponse> {
    const path = typeof target === 'string' ? resolvePath(target) : target.pathname + target.search
    const request = client.request(baseUrl, { agent, method, path, signal })
    // No listener is created in this scope, where it would retain `body` for as long as the response streams.
    const response = receiveResponse(request)
    for (const [name, value] of withFramingHeader(headers, body)) request.appendHeader(name, value)
    if (body instanceof Readable) pipeline(body, request, ignoreError)
    else request.end(body)
    return response
  }

  return {
    resolveUrl: (target) => new URL(baseUrl.origin + resolvePath(target)),
    async request(request) {
      // A streamed body cannot be sent twice, so it never uses a pooled connection.
      if (request.body instanceof Readable) return send(unpooledAgent, request)
      try {
        return await send(pooledAgent, request)
      } catch (error) {
        if (error instanceof StaleConnectionError) return send(unpooledAgent, request)
        throw error
      }
    },
    async close() {
      pooledAgent.destroy()
      unpooledAgent.destroy()
    },
  }
}

/** Node frames no body of a GET or DELETE by default, and the server would read it as a second request. */
function withFramingHeader(headers: HeaderList, body: UpstreamRequest['body']): HeaderList {
  if (body instanceof Uint8Array)
    return [...omitHeaders(headers, /^content-length$/i), ['content-length', String(body.length)]]
  const needsChunking = body !== undefined && getHeader(headers, 'content-length') === undefined
  return needsChunking ? [...headers, ['transfer-encoding', 'chunked']] : headers
}

function receiveResponse(request: http.ClientRequest): Promise<HttpResponse> {
  const { promise, resolve, reject } = Promise.withResolvers<HttpResponse>()
  let sentAt = Infinity
  request.on('finish', () => (sentAt = performance.now()))
  request.on('error', (error: NodeJS.ErrnoException) => {
    const isStale =
      request.reusedSocket &&
      (error.code === 'ECONNRESET' || error.code === 'EPIPE') &&
      performance.now() - sentAt < MAX_STALE_FAILURE_DELAY_MS
    reject(isStale ? new StaleConnectionError() : error)
  })
  request.on('response', (response) => {
    const headers = pairRawHeaders(response.rawHeaders)
    resolve({
      status: response.statusCode!,
      statusText: response.statusMessage ?? '',
      headers,
      contentEncoding: getHeader(headers, 'content-encoding'),
      chunks: response,
      cancel: () => void response.destroy(),
    })
  })
  return promise
}

/** The same error reaches the request's 'error' listener. */
function ignoreError(): void {}
