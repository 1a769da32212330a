import { createHash } from 'node:crypto'
import type { JsonObject } from '../core/json.ts'
import { encodeBody } from '../formats/json.ts'
import { BODY_HEADERS, omitHeaders, type HeaderList, type HttpRequest } from './transport.ts'

const IDEMPOTENCY_HEADER = /idempotency/i

/** Builds a request that carries `json` in place of the client's body, under the client's headers. */
export function createOutgoingRequest(clientHeaders: HeaderList, json: JsonObject): HttpRequest {
  const body = encodeBody(json)
  const headers = omitHeaders(clientHeaders, BODY_HEADERS).map(
    ([name, value]) => [name, IDEMPOTENCY_HEADER.test(name) ? deriveIdempotencyKey(value, body) : value] as const,
  )
  return { headers: [...headers, ['content-type', 'application/json']], body }
}

/** A key is valid for one body. Hashing both gives each edit its own key, and gives a client's retry the same key. */
function deriveIdempotencyKey(clientKey: string, body: Buffer): string {
  return createHash('sha256').update(clientKey).update(body).digest('hex').slice(0, 32)
}
