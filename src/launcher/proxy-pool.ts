import { matchEndpoint } from '../formats/registry.ts'
import { startProxy, type ProxyOptions, type RunningProxy } from '../proxy/server.ts'
import type { Totals } from '../proxy/status/snapshot.ts'
import { replaceBaseUrl } from './base-url.ts'
import type { HookedRequest } from './fetch-hook.ts'

export interface UpstreamTotals {
  readonly host: string
  readonly totals: Totals
}

/** Starts one proxy for each upstream origin on demand, since an agent may use several providers in one session. */
export class ProxyPool {
  readonly #options: Omit<ProxyOptions, 'upstream'>
  readonly #proxies = new Map<string, Promise<RunningProxy>>()
  /** The origins whose model requests were sent to `--upstream` instead. */
  readonly #replacedOrigins = new Set<string>()

  constructor(options: Omit<ProxyOptions, 'upstream'>) {
    this.#options = options
  }

  /** Returns the loopback URL through which `url` is reached. A base URL's query is appended by the proxy. */
  async getProxiedBaseUrl({ origin, pathname, search }: URL): Promise<string> {
    const upstream = origin + search
    if (!this.#proxies.has(upstream))
      this.#proxies.set(upstream, startProxy({ ...this.#options, upstream: new URL(upstream) }))
    return (await this.#proxies.get(upstream)!).url + pathname.replace(/\/$/, '')
  }

  /** Returns the proxied URL for a POST request, or undefined if the agent should send it directly. */
  async resolveRequestUrl(request: HookedRequest, upstream: URL | undefined): Promise<string | undefined> {
    const url = new URL(request.url)
    // MCP servers and chat services also have a `/messages` path.
    if (/\/messages\/?$/.test(url.pathname) && !request.headerNames.includes('anthropic-version')) return undefined
    // Related requests, such as for token counts, must follow the model requests to `upstream`.
    if (!matchEndpoint(url) && !this.#replacedOrigins.has(url.origin)) return undefined
    if (upstream) this.#replacedOrigins.add(url.origin)
    const { origin, pathname, search } = upstream ? replaceBaseUrl(url, upstream) : url
    return (await this.getProxiedBaseUrl(new URL(origin))) + pathname + search
  }

  /** Stops all proxies, and returns the totals of those that received a model request, by upstream host. */
  async close(): Promise<UpstreamTotals[]> {
    const results: UpstreamTotals[] = []
    for (const [upstream, proxyPromise] of this.#proxies) {
      // A failure to start was reported to the caller that needed the proxy.
      const proxy = await proxyPromise.catch(() => undefined)
      await proxy?.close()
      const totals = proxy?.monitor.getTotals()
      if (totals?.requests) results.push({ host: new URL(upstream).host, totals })
    }
    return results
  }
}
