// Redirects an agent's model requests from inside its process.
//
// Some agents choose among many providers at run time, and vary headers and parameters with the base URL. Their
// configuration is therefore left alone: a wrapper around `fetch` sends each POST's URL to the launcher's resolver,
// which answers with the URL of a proxy for that same origin, or with nothing if it is no model request.
//
// `wrapFetch` and `runPreload` are serialized with `toString`, so they must not refer to anything in this module.
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { json } from 'node:stream/consumers'

export interface Resolver {
  /** Contains a secret, because the resolver opens a proxy to any origin. */
  readonly url: string
  close(): void
}

export interface HookedRequest {
  readonly url: string
  readonly headerNames: readonly string[]
}

interface PreloadOptions {
  readonly resolverUrl: string
  /** The hook is installed only if the process's entry script is inside a directory with this name. */
  readonly packageName: string
  /** Also wraps the `fetch` of a copy of undici that is bundled as `undici-<hash>.js`. */
  readonly hookUndici: boolean
}

export async function startResolver(
  resolveUrl: (request: HookedRequest) => Promise<string | undefined>,
): Promise<Resolver> {
  const secretPath = `/${randomUUID()}`
  const server = createServer(async (request, response) => {
    try {
      if (request.url !== secretPath) response.writeHead(404).end()
      else response.end(await resolveUrl((await json(request)) as HookedRequest))
    } catch {
      response.writeHead(500).end()
    }
  })
  // A connection that the server closed while idle could fail a lookup, and that request would bypass the proxy.
  server.keepAliveTimeout = 0
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}${secretPath}`,
    close: () => server.close().closeAllConnections(),
  }
}

/** Returns an ES module that works as an opencode plugin and as a pi extension. */
export const createPluginSource = (resolverUrl: string): string => `export default async function plimsoll() {
  globalThis.fetch = (${wrapFetch})(globalThis.fetch, ${JSON.stringify(resolverUrl)})
  return {}
}
`

/** Returns `nodeOptions` with an `--import` of the hook. A data URL stays valid in processes that outlive the launcher. */
export function addPreload(nodeOptions: string | undefined, options: PreloadOptions): string {
  const source = `(${runPreload})(${wrapFetch}, import.meta.url, ${JSON.stringify(options)})`
  return `${nodeOptions ?? ''} --import=data:text/javascript;base64,${Buffer.from(source).toString('base64')}`.trim()
}

function wrapFetch(originalFetch: typeof fetch, resolverUrl: string, onRedirect?: () => void): typeof fetch {
  const hookedFetch: typeof fetch = async (input, init) => {
    const request = typeof input === 'object' && 'url' in input ? input : undefined
    if ((init?.method ?? request?.method)?.toUpperCase() !== 'POST') return originalFetch(input, init)
    const headerNames = [...new Headers(init?.headers ?? request?.headers).keys()]
    const body = JSON.stringify({ url: request?.url ?? String(input), headerNames } satisfies HookedRequest)
    const proxiedUrl = await originalFetch(resolverUrl, { method: 'POST', body })
      .then((response) => (response.ok ? response.text() : ''))
      .catch(() => '')
    if (proxiedUrl === '') return originalFetch(input, init)
    onRedirect?.()
    return originalFetch(request ? new (request.constructor as typeof Request)(proxiedUrl, request) : proxiedUrl, init)
  }
  // Bun's `fetch` has properties, such as `preconnect`.
  return Object.assign(hookedFetch, originalFetch)
}

function runPreload(wrap: typeof wrapFetch, moduleUrl: string, options: PreloadOptions): void {
  const { existsSync, realpathSync } = process.getBuiltinModule('node:fs')
  const entryPath = process.argv[1] ?? ''
  if (!existsSync(entryPath) || !realpathSync(entryPath).split(/[\\/]/).includes(options.packageName)) return

  // The agent may relaunch itself, so the option must stay until the first model request. Its tools do not inherit it.
  const removePreload = (): void => {
    const nodeOptions = process.env.NODE_OPTIONS?.replace(`--import=${moduleUrl}`, '').trim()
    if (nodeOptions) process.env.NODE_OPTIONS = nodeOptions
    else delete process.env.NODE_OPTIONS
  }
  const hookFetch = (owner?: { fetch?: typeof fetch }): void => {
    if (owner?.fetch) owner.fetch = wrap(owner.fetch, options.resolverUrl, removePreload)
  }
  hookFetch(globalThis)
  if (!options.hookUndici) return

  Object.assign(globalThis, { [Symbol.for('plimsoll.hookFetch')]: hookFetch })
  process.getBuiltinModule('node:module').registerHooks({
    load(url, context, loadNext) {
      const loaded = loadNext(url, context)
      if (loaded.format !== 'module' || !/\/undici-\w+\.js$/.test(url)) return loaded
      const selfImport = `import * as plimsollSelf from ${JSON.stringify(url)}`
      const source = `${loaded.source}\n${selfImport}\nglobalThis[Symbol.for('plimsoll.hookFetch')](plimsollSelf.default)`
      return { ...loaded, source }
    },
  })
}
