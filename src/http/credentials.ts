import { hashText } from '../runtime/hash.ts'
import type { HeaderList } from './transport.ts'

// Gateways name their headers and query parameters freely. A false match costs only a cache miss.
const SECRET_NAME = /auth|key|token|secret|password|credential|^(?:code|sig)$/i
const ACCOUNT_NAME = /account|tenant|organization|project|user/i
/** These match the patterns above, but vary between the requests of one client. */
const VOLATILE_NAME = /idempotency|[cx]srf|user-agent/i

/**
 * Returns a hash that identifies the sender of a request. Conversations and summaries are never shared between hashes.
 * Cookies count only if the request has no other secret, because load balancers and bot filters rotate them.
 * @param baseUrl The endpoint's base URL, with the request's query. Some gateways take the key as a path segment.
 */
export function hashCredentials(baseUrl: URL, headers: HeaderList): string {
  const fields = [...headers, ...baseUrl.searchParams]
    .filter(([name, value]) => value !== '' && !VOLATILE_NAME.test(name))
    .map(([name, value]) => [name.toLowerCase(), value] as const)
  const hasSecret = fields.some(([name]) => SECRET_NAME.test(name))
  const identifyingFields = fields.filter(
    ([name]) => SECRET_NAME.test(name) || ACCOUNT_NAME.test(name) || (name === 'cookie' && !hasSecret),
  )
  return hashText(JSON.stringify([baseUrl.origin, baseUrl.pathname, identifyingFields.sort()]))
}
