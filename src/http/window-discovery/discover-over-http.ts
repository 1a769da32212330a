import { tryParseJson } from '../../core/json.ts'
import type { ResponseState } from '../../formats/response-state.ts'
import { BODY_HEADERS, omitHeaders, type HeaderList, type Transport } from '../transport.ts'
import type { GetJson, WindowDiscovery } from './window-discovery.ts'

/** OpenRouter's catalogue, the largest, has about 1 MB. */
const MAX_METADATA_BYTES = 16 << 20
const POST_ONLY_HEADERS = /^accept(?:-encoding)?$|idempotency/i

/** An accepted response, which may still be streaming. */
interface ResponseSample {
  readonly headers: HeaderList
  getBodyStart(): string
  readonly responseState: ResponseState
  /** The estimate for the request that it answers. */
  readonly estimatedTokens: number
}

/** Has the contract of `WindowDiscovery.observe`. */
export type DiscoverLimit = (sample: ResponseSample) => Promise<void>

interface DiscoveryRoute {
  readonly baseUrl: URL
  readonly model: string
  readonly clientHeaders: HeaderList
  readonly sendAuxiliary: Transport['sendAuxiliary']
}

/** Connects `discovery` to the transport and credentials of one client request. */
export function createLimitDiscoverer(discovery: WindowDiscovery, route: DiscoveryRoute): DiscoverLimit {
  const { baseUrl, model } = route
  const getJson: GetJson = (url, signal) => fetchJson(route, url, signal)
  return ({ headers, getBodyStart, responseState: { inputTokens: reportedTokens }, estimatedTokens }) =>
    discovery.observe({ baseUrl, model, getJson, headers, bodyStart: getBodyStart(), estimatedTokens, reportedTokens })
}

async function fetchJson(
  { clientHeaders, sendAuxiliary }: DiscoveryRoute,
  url: URL,
  signal: AbortSignal,
): Promise<unknown> {
  const headers = omitHeaders(omitHeaders(clientHeaders, BODY_HEADERS), POST_ONLY_HEADERS)
  const response = await sendAuxiliary({ method: 'GET', url, headers, signal })
  const chunks: Uint8Array[] = []
  let byteCount = 0
  for await (const chunk of response.chunks) {
    byteCount += chunk.length
    if (byteCount > MAX_METADATA_BYTES) return undefined
    chunks.push(chunk)
  }
  return response.status === 200 ? tryParseJson(Buffer.concat(chunks).toString()) : undefined
}
