import { LRUCache } from 'lru-cache'
import { isRecord } from '../../core/json.ts'
import type { ServerLimit } from '../../limits/limit-resolver.ts'
import { awaitWithTimeout } from '../../runtime/timeout.ts'
import { MAX_MODEL_NAME_LENGTH } from '../limit-scope.ts'
import type { HeaderList } from '../transport.ts'
import { SERVERS, type ServerDescriptor } from './servers.ts'

const MAX_ROUTES = 1000
const QUERY_TIMEOUT_MS = 10_000
/** A local server may be restarted with another window at any time. */
const REFRESH_INTERVAL_MS = 60_000
const CATALOGUE_REFRESH_INTERVAL_MS = 3_600_000
const BACKOFF_FACTOR = 4
const MAX_BACKOFF_MS = 86_400_000
/** A known limit outlasts transient failures, but is dropped after this many consecutive queries without a result. */
const MAX_FAILURE_COUNT = 3
/** Smaller values are placeholders, such as 0 for "unknown". */
const MIN_LIMIT_TOKENS = 256
/** No request below this estimate is truncated by a server with default settings. */
const MIN_TRUNCATED_TOKENS = 1000
/** Tokenizers differ from the estimate by less than this, so lower reported usage suggests truncation. */
export const TRUNCATION_RATIO = 0.6
/** How long a possibly truncated response is held for the first query. A local server answers in milliseconds. */
const TRUNCATION_CHECK_TIMEOUT_MS = 500

/** Sends a GET with the route's credentials, follows no redirect, and resolves to the parsed body of a 200 response. */
export type GetJson = (url: URL, signal: AbortSignal) => Promise<unknown>

/** A model request that the server has accepted. Each optional field helps to identify the server. */
export interface AcceptedExchange {
  /** The API's base URL, such as `http://127.0.0.1:11434/v1`. Only its origin is ever queried. */
  readonly baseUrl: URL
  readonly model: string
  readonly getJson: GetJson
  readonly estimatedTokens: number
  readonly reportedTokens?: number | undefined
  readonly headers?: HeaderList
  readonly bodyStart?: string
}

interface RouteRecord {
  discovered?: { readonly server: ServerDescriptor; readonly tokens: number } | undefined
  pendingQuery?: Promise<void> | undefined
  nextQueryAt: number
  failureCount: number
  maxReportedTokens: number
}

interface DiscoveryOptions {
  /** Called when a route's limit is first read, and when it changes. */
  readonly onDiscovered?: (route: Pick<AcceptedExchange, 'baseUrl' | 'model'>, limit: ServerLimit) => void
}

/**
 * Reads token limits from the metadata of model servers. It queries only a server that an exchange has identified,
 * so a hosted API without such metadata, or a mock, receives no extra request.
 */
export class WindowDiscovery {
  readonly #routes = new LRUCache<string, RouteRecord>({
    max: MAX_ROUTES,
    memoMethod: () => ({ nextQueryAt: 0, failureCount: 0, maxReportedTokens: 0 }),
  })
  readonly #options: DiscoveryOptions

  constructor(options: DiscoveryOptions = {}) {
    this.#options = options
  }

  getLimit(baseUrl: URL, model: string): ServerLimit | undefined {
    const { discovered, maxReportedTokens } = this.#getRoute(baseUrl, model)
    if (discovered === undefined) return undefined
    const { server, tokens } = discovered
    // A catalogue can understate a limit, for example one that a beta header raises.
    if (server.isCatalogue && maxReportedTokens > tokens) return undefined
    return { kind: server.limitKind, tokens, server: server.name, truncatesSilently: server.truncatesSilently }
  }

  /**
   * Starts a background query if `exchange` identifies the server and a query is due. Never rejects.
   * It resolves at once, unless the server may have truncated this request; then it briefly waits for the first query,
   * so that the caller can compare the request with `getLimit`.
   */
  async observe(exchange: AcceptedExchange): Promise<void> {
    const route = this.#getRoute(exchange.baseUrl, exchange.model)
    route.maxReportedTokens = Math.max(route.maxReportedTokens, exchange.reportedTokens ?? 0)
    if (route.pendingQuery === undefined && Date.now() < route.nextQueryAt) return
    const candidates = identifyServer(exchange, route.discovered?.server)
    if (candidates.length === 0) return

    route.pendingQuery ??= this.#queryLimit(route, exchange, candidates).finally(() => (route.pendingQuery = undefined))
    const isFirstQuery = route.nextQueryAt === 0
    const mayBeTruncated = exchange.estimatedTokens >= MIN_TRUNCATED_TOKENS && candidates[0]!.truncatesSilently
    if (isFirstQuery && mayBeTruncated) await awaitWithTimeout(route.pendingQuery, TRUNCATION_CHECK_TIMEOUT_MS)
  }

  #getRoute(baseUrl: URL, model: string): RouteRecord {
    return this.#routes.memo(`${baseUrl.origin}${baseUrl.pathname} ${model.slice(0, MAX_MODEL_NAME_LENGTH)}`)
  }

  async #queryLimit(route: RouteRecord, exchange: AcceptedExchange, candidates: ServerDescriptor[]): Promise<void> {
    const discovered = await readFirstLimit(exchange, candidates)
    if (discovered === undefined) {
      route.nextQueryAt =
        Date.now() + Math.min(MAX_BACKOFF_MS, REFRESH_INTERVAL_MS * BACKOFF_FACTOR ** route.failureCount)
      route.failureCount++
      if (route.failureCount >= MAX_FAILURE_COUNT) route.discovered = undefined
      return
    }
    const hasChanged = discovered.tokens !== route.discovered?.tokens
    route.discovered = discovered
    route.failureCount = 0
    route.nextQueryAt =
      Date.now() + (discovered.server.isCatalogue ? CATALOGUE_REFRESH_INTERVAL_MS : REFRESH_INTERVAL_MS)
    const limit = this.getLimit(exchange.baseUrl, exchange.model)
    if (hasChanged && limit) this.#options.onDiscovered?.(exchange, limit)
  }
}

/** Returns the servers that `exchange` may have come from, the most probable first. */
function identifyServer(exchange: AcceptedExchange, knownServer: ServerDescriptor | undefined): ServerDescriptor[] {
  const { baseUrl, headers = [], bodyStart = '', estimatedTokens, reportedTokens = Infinity } = exchange
  const matches = SERVERS.filter((server) => server === knownServer || server.matches({ baseUrl, headers, bodyStart }))
  if (matches.length > 0) return matches
  const seemsTruncated = reportedTokens >= MIN_TRUNCATED_TOKENS && reportedTokens < estimatedTokens * TRUNCATION_RATIO
  return seemsTruncated ? SERVERS.filter((server) => server.truncatesSilently) : []
}

async function readFirstLimit(
  { baseUrl, model, getJson }: AcceptedExchange,
  candidates: readonly ServerDescriptor[],
): Promise<RouteRecord['discovered']> {
  const signal = AbortSignal.timeout(QUERY_TIMEOUT_MS)
  for (const server of candidates) {
    for (const [path, extractLimit] of Object.entries(server.endpoints)) {
      const url = new URL(baseUrl)
      url.pathname = baseUrl.pathname.replace(/(?:\/v1)?\/?$/, '') + path
      const metadata = await getJson(url, signal).catch(() => undefined)
      const tokens = isRecord(metadata) ? extractLimit(metadata, model) : undefined
      if (typeof tokens === 'number' && Number.isSafeInteger(tokens) && tokens >= MIN_LIMIT_TOKENS)
        return { server, tokens }
    }
  }
  return undefined
}
