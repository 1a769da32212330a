import type { IncomingMessage, ServerResponse } from 'node:http'
import { isIP } from 'node:net'
import { isLoopback, parseHostname } from '../access-control.ts'
import { renderMetrics } from './metrics.ts'
import type { StatusMonitor } from './monitor.ts'
import { renderStatusPage } from './page.ts'

/** The prefix keeps these paths apart from the upstream's own, such as vLLM's `/metrics`. */
export const STATUS_PAGE_PATH = '/_plimsoll/'
export const STATUS_JSON_PATH = `${STATUS_PAGE_PATH}status.json`
const METRICS_PATH = `${STATUS_PAGE_PATH}metrics`

/**
 * Answers a request for a path under `STATUS_PAGE_PATH`. Returns false, and writes nothing, for any other path.
 * @param options.isAuthorized Whether the request passed the proxy's access control, which admits it to the metrics.
 */
export function serveStatus(
  monitor: StatusMonitor,
  request: IncomingMessage,
  response: ServerResponse,
  { isAuthorized }: { isAuthorized: boolean },
): boolean {
  const path = request.url?.split('?', 1)[0] ?? ''
  if (!`${path}/`.startsWith(STATUS_PAGE_PATH)) return false

  function respond(status: number, contentType: string, body: string): true {
    response.writeHead(status, {
      'content-type': `${contentType}; charset=utf-8`,
      'cache-control': 'no-store',
      'x-content-type-options': 'nosniff',
      allow: 'GET, HEAD',
    })
    response.end(body)
    return true
  }
  const respondWithError = (status: number, message: string): true =>
    respond(status, 'text/plain', `plimsoll: ${message}\n`)

  if (request.method !== 'GET' && request.method !== 'HEAD') return respondWithError(405, 'use GET or HEAD')
  if (!isLocalRequest(request) && !(path === METRICS_PATH && isAuthorized))
    return respondWithError(
      403,
      'only this machine may read the status; remote clients may read the metrics with the access token',
    )
  if (path === METRICS_PATH) return respond(200, 'text/plain; version=0.0.4', renderMetrics(monitor.getTotals()))
  if (path === STATUS_JSON_PATH) return respond(200, 'application/json', JSON.stringify(monitor.getSnapshot()))
  if (path.length <= STATUS_PAGE_PATH.length) return respond(200, 'text/html', renderStatusPage(monitor.getSnapshot()))
  return respondWithError(404, `the status paths are ${STATUS_PAGE_PATH}, ${STATUS_JSON_PATH} and ${METRICS_PATH}`)
}

/** False for a remote peer, a request that a reverse proxy marks as forwarded, and a `Host` that DNS rebinding can set. */
function isLocalRequest({ socket: { remoteAddress = '', localAddress }, headers }: IncomingMessage): boolean {
  const hostname = parseHostname(`http://${headers.host}`)
  return (
    (isLoopback(remoteAddress) || remoteAddress === localAddress) &&
    (isLoopback(hostname) || isIP(hostname) !== 0) &&
    !('forwarded' in headers || 'x-forwarded-for' in headers)
  )
}
