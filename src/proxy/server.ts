import { lookup } from 'node:dns/promises'
import { once } from 'node:events'
import { createServer, type IncomingMessage } from 'node:http'
import { isIPv6, type AddressInfo } from 'node:net'
import type { Settings } from '../config/settings.ts'
import { formatQuantity } from '../core/text.ts'
import { detectClientFormat, matchEndpoint } from '../formats/registry.ts'
import { buildErrorResponse } from '../http/api-error.ts'
import { Relay } from '../http/relay.ts'
import type { HttpResponse, Transport } from '../http/transport.ts'
import { getErrorCode, openUpstream } from '../http/upstream.ts'
import { checkAccess, HEALTH_PATH, validateAccessToken, type AccessDecision } from './access-control.ts'
import type { Archive } from './archive.ts'
import { serveStatus } from './status/endpoint.ts'
import { StatusMonitor } from './status/monitor.ts'
import { registerProxy } from './status/registration.ts'
import { omitHopByHopHeaders, pipeRequestBody, readRequestBody, writeResponse } from './streams.ts'

export interface ProxyOptions {
  /** The base URL to which each request's path is appended. */
  readonly upstream: URL
  readonly settings: Settings
  /** Receives all diagnostic output. No line contains a key or conversation text. */
  readonly log: (line: string) => void
  /** Default: 127.0.0.1. */
  readonly host?: string
  /** Default: a free port. */
  readonly port?: number
  /** Host names besides loopback names that may appear in `Host` and `Origin`. */
  readonly allowedHosts?: readonly string[]
  /** Required of clients if set, and mandatory unless `host` is a loopback address. */
  readonly accessToken?: string | undefined
  /** The maximum size of a model request, before and after decoding. Default: 128 MiB. */
  readonly maxBodyBytes?: number
  /** Stores removed originals as files, which stubs and checkpoints then cite. */
  readonly archive?: Pick<Archive, 'fitWithRecall'> | undefined
}

export interface RunningProxy {
  /** The URL that replaces the upstream's in a client's base URL. It does not contain the access token. */
  readonly url: string
  readonly monitor: StatusMonitor
  /** Stops accepting connections, and resolves once the responses in progress are complete. */
  drain(): Promise<void>
  /** Like `drain`, but aborts the responses in progress. */
  close(): Promise<void>
}

/** Longer than the idle timeouts of clients, so that a client never writes to a connection that the proxy is closing. */
const KEEP_ALIVE_TIMEOUT_MS = 120_000
const HEADERS_TIMEOUT_MS = 60_000

const HEALTH_RESPONSE: HttpResponse = {
  status: 200,
  statusText: 'OK',
  headers: [['content-type', 'application/json']],
  contentEncoding: undefined,
  chunks: [Buffer.from('{"status":"ok"}\n')],
  cancel() {},
}

/**
 * Starts a reverse proxy that fits model requests and forwards all other requests unchanged.
 * @throws InputError if the access token or the forward proxy in the environment is not valid.
 */
export async function startProxy(options: ProxyOptions): Promise<RunningProxy> {
  const { settings, log, host = '127.0.0.1', port = 0, allowedHosts = [], accessToken } = options
  const { maxBodyBytes = 128 << 20, archive } = options
  const { address } = await lookup(host)
  validateAccessToken(accessToken, address)
  const upstream = openUpstream(options.upstream)
  const monitor = new StatusMonitor(options.upstream.host)
  const relay = new Relay({ settings, maxBodyBytes, log, archive, onRequest: (event) => monitor.record(event) })
  const sendAuxiliary: Transport['sendAuxiliary'] = ({ method, url, headers, body, signal }) =>
    upstream.request({ method, target: url, headers, body, signal })
  let isDraining = false
  // The path is not corrected, because a gateway may really repeat the segment.
  let upstreamVersion = /\/v\d\w{0,8}(?=\/?$)/.exec(options.upstream.pathname)?.[0]

  async function handleRequest(
    request: IncomingMessage,
    access: AccessDecision,
    signal: AbortSignal,
  ): Promise<HttpResponse> {
    const { method = 'GET' } = request
    const { target, denial } = access
    const upstreamUrl = upstream.resolveUrl(target.startsWith('/') ? target : '/')
    const endpoint = matchEndpoint(upstreamUrl)
    const format = endpoint?.format ?? detectClientFormat(Object.keys(request.headers))
    if (denial) return buildErrorResponse(format, denial.status, denial.message)
    if (target === HEALTH_PATH) return HEALTH_RESPONSE

    if (upstreamVersion !== undefined && target.startsWith(`${upstreamVersion}/`)) {
      log(`the upstream and the client's base URL both end in ${upstreamVersion}. If requests get 404, remove one.`)
      upstreamVersion = undefined
    }

    const headers = omitHopByHopHeaders(access.headers)
    try {
      if (method !== 'POST' || endpoint === undefined) {
        if (method === 'POST') relay.logIfUnsupported(upstreamUrl)
        return await upstream.request({ method, target, headers, body: pipeRequestBody(request), signal })
      }
      const body = await readRequestBody(request, maxBodyBytes)
      if (body === undefined) {
        const message = `the request body exceeds --body-limit (${formatQuantity(maxBodyBytes, 'bytes')}).`
        return buildErrorResponse(format, 413, message)
      }
      const send: Transport['send'] = (outgoing, sendSignal) =>
        upstream.request({ method, target, headers: outgoing.headers, body: outgoing.body, signal: sendSignal })
      return await relay.send({ endpoint, request: { headers, body }, transport: { send, sendAuxiliary }, signal })
    } catch (error) {
      const message = `no response from ${options.upstream.host} (${getErrorCode(error)})`
      if (!signal.aborted) log(message)
      return buildErrorResponse(format, 502, message)
    }
  }

  const server = createServer({
    keepAliveTimeout: KEEP_ALIVE_TIMEOUT_MS,
    headersTimeout: HEADERS_TIMEOUT_MS,
    requestTimeout: 0,
  })
  server.on('request', async (request, response) => {
    const access = checkAccess(request, { allowedHosts, accessToken })
    request.url = access.target
    // The status routes admit this machine without the token, which `plimsoll status` does not have.
    if (serveStatus(monitor, request, response, { isAuthorized: access.denial === undefined })) return
    const controller = new AbortController()
    response.on('close', () => {
      if (!response.writableFinished) controller.abort()
      if (isDraining) server.closeIdleConnections()
    })
    await writeResponse(response, await handleRequest(request, access, controller.signal), controller.signal)
  })
  await once(server.listen(port, address), 'listening')
  const url = formatLocalUrl(server.address() as AddressInfo)
  const unregister = registerProxy(url)

  async function drain(): Promise<void> {
    isDraining = true
    unregister()
    await new Promise((resolve) => server.close(resolve))
    await upstream.close()
  }

  return {
    url,
    monitor,
    drain,
    close() {
      const drained = drain()
      server.closeAllConnections()
      return drained
    },
  }
}

function formatLocalUrl({ address, port }: AddressInfo): string {
  const host = address === '0.0.0.0' || address === '::' ? '127.0.0.1' : address
  return `http://${isIPv6(host) ? `[${host}]` : host}:${port}`
}
