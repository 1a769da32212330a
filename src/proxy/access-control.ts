import { hash, timingSafeEqual } from 'node:crypto'
import type { IncomingMessage } from 'node:http'
import { isIP } from 'node:net'
import { InputError } from '../core/errors.ts'
import { pairRawHeaders, type HeaderList } from '../http/transport.ts'

export const ACCESS_TOKEN_VARIABLE = 'PLIMSOLL_ACCESS_TOKEN'
export const HEALTH_PATH = '/healthz'
const ACCESS_TOKEN_HEADER = 'x-plimsoll-access-token'
/** The token is a path segment, so it has only characters that no client escapes. */
const VALID_ACCESS_TOKEN = /^[\w.~-]{16,256}$/
/** A `..` segment, in every encoding that a server may resolve. */
const PARENT_SEGMENT = /(?:[/\\]|%2f|%5c)(?:\.|%2e){2}(?:$|[/\\;#]|%2f|%5c)/i

export interface AccessPolicy {
  /** Host names besides loopback names that may appear in `Host` and `Origin` when no token is required. */
  readonly allowedHosts: readonly string[]
  /** If set, every request but the health check must carry it. */
  readonly accessToken: string | undefined
}

export interface AccessDenial {
  readonly status: number
  readonly message: string
}

export interface AccessDecision {
  /** The request's path and query, without the access token. */
  readonly target: string
  /** The request's headers, without those that contain the access token. */
  readonly headers: HeaderList
  readonly denial: AccessDenial | undefined
}

export function isLoopback(host: string): boolean {
  return isIP(host) ? /^(?:(?:::ffff:)?127\.|::1$)/.test(host) : host === 'localhost' || host.endsWith('.localhost')
}

/** Throws an `InputError` if `accessToken` is malformed, or is missing although `address` is not a loopback address. */
export function validateAccessToken(accessToken: string | undefined, address: string): void {
  const advice = `Set ${ACCESS_TOKEN_VARIABLE} to 16 to 256 letters, digits or "-._~", such as the output of \`openssl rand -hex 16\`.`
  if (accessToken === undefined && !isLoopback(address))
    throw new InputError(`${address} is not a loopback address, so the proxy requires an access token. ${advice}`)
  if (accessToken !== undefined && !VALID_ACCESS_TOKEN.test(accessToken))
    throw new InputError(`the access token is not valid. ${advice}`)
}

/** Decides whether the proxy serves `request`, and removes the access token from what is forwarded. */
export function checkAccess(request: IncomingMessage, { allowedHosts, accessToken }: AccessPolicy): AccessDecision {
  const target = request.url ?? ''
  const headers = pairRawHeaders(request.rawHeaders)
  const decision =
    accessToken === undefined
      ? { target, headers, denial: checkBrowserHeaders(request, allowedHosts) }
      : authenticate(target, headers, accessToken)
  return { ...decision, denial: decision.denial ?? checkTarget(decision.target) ?? checkUpgrade(request) }
}

/** Accepts the token as the first path segment, which any client can put in its base URL, or in a header. */
function authenticate(target: string, headers: HeaderList, accessToken: string): AccessDecision {
  const [, firstSegment = '', remainder = ''] = /^\/([^/?]*)(.*)$/s.exec(target) ?? []
  const isInPath = isEqualInConstantTime(firstSegment, accessToken)
  const isInHeader = headers.some(
    ([name, value]) => name.toLowerCase() === ACCESS_TOKEN_HEADER && isEqualInConstantTime(value, accessToken),
  )
  if (!isInPath && !isInHeader) {
    const message = `the access token is missing or wrong. Start the path with /TOKEN, or send the ${ACCESS_TOKEN_HEADER} header.`
    return { target, headers: [], denial: target === HEALTH_PATH ? undefined : { status: 401, message } }
  }
  return {
    target: isInPath ? remainder.replace(/^\/?/, '/') : target,
    // Referer and the headers of a reverse proxy repeat the path.
    headers: headers.filter(
      ([name, value]) => name.toLowerCase() !== ACCESS_TOKEN_HEADER && !value.includes(accessToken),
    ),
    denial: undefined,
  }
}

/** Compares hashes, so that the duration reveals neither the content nor the length of `expected`. */
function isEqualInConstantTime(actual: string, expected: string): boolean {
  return timingSafeEqual(hash('sha256', actual, 'buffer'), hash('sha256', expected, 'buffer'))
}

/** Refuses requests from web pages: cross-origin requests by `Origin`, and DNS rebinding by `Host`. */
function checkBrowserHeaders({ headers }: IncomingMessage, allowedHosts: readonly string[]): AccessDenial | undefined {
  const { host = 'localhost', origin = '' } = headers
  const isAllowed = (hostname: string): boolean => isLoopback(hostname) || allowedHosts.includes(hostname)
  // Desktop applications use their own schemes. A sandboxed frame sends `null`.
  const isCrossOrigin = /^(?:https?:|null$)/i.test(origin) && !isAllowed(parseHostname(origin))
  // DNS rebinding needs a name, so any IP address is safe.
  const hostname = parseHostname(`http://${host}`)
  if (!isCrossOrigin && (isIP(hostname) || isAllowed(hostname))) return undefined
  const headerName = isCrossOrigin ? 'Origin' : 'Host'
  return { status: 403, message: `the ${headerName} header names another host. To allow it, use --allow-host.` }
}

/** Returns the host name without brackets or a final dot, or an empty string if `url` is not valid. */
export function parseHostname(url: string): string {
  return URL.parse(url)?.hostname.replace(/^\[|\]$|\.$/g, '') ?? ''
}

function checkTarget(target: string): AccessDenial | undefined {
  if (/^\/(?![/\\])/.test(target) && !PARENT_SEGMENT.test(target.split('?', 1)[0]!)) return undefined
  return { status: 400, message: 'the request target must be a path under the upstream. Use the proxy as a base URL.' }
}

/** Requests inside a WebSocket could not be fitted. */
function checkUpgrade({ headers }: IncomingMessage): AccessDenial | undefined {
  if (!/websocket/i.test(headers.upgrade ?? '')) return undefined
  return { status: 426, message: 'WebSockets are not proxied. Use HTTP.' }
}
