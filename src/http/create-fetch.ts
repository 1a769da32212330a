import { parseSettings } from '../config/schema.ts'
import type { Settings } from '../config/settings.ts'
import { InputError } from '../core/errors.ts'
import { isRecord } from '../core/json.ts'
import { MAX_BODY_BYTES } from '../formats/json.ts'
import { matchEndpoint } from '../formats/registry.ts'
import { Relay } from './relay.ts'
import type { HttpRequest, HttpResponse, SendRequest, Transport } from './transport.ts'

type Fetch = (input: string | URL | Request, init?: RequestInit) => Promise<Response>

export interface FetchOptions extends Settings {
  /** Sends the requests. Default: the global `fetch`. */
  readonly fetch?: Fetch | undefined
  /** Receives one line for each compaction, learned limit and warning. No line contains a key or conversation text. */
  readonly log?: ((line: string) => void) | undefined
}

const NULL_BODY_STATUSES = [204, 205, 304]

/**
 * Creates a `fetch` that fits each model request, learns limits from rejections and retries.
 * Every other request is passed to `options.fetch` unchanged.
 * @throws InputError if an option is unknown or not valid.
 */
export function createFetch(options: FetchOptions = {}): Fetch {
  // The global is read now, so that the result can replace it without calling itself.
  const { fetch = globalThis.fetch, log = () => {}, ...unparsedSettings } = options ?? {}
  const settings = parseSettings(isRecord(options) ? unparsedSettings : options)
  for (const [name, value] of Object.entries({ fetch, log }))
    if (typeof value !== 'function') throw new InputError(`${name} must be a function`)
  const relay = new Relay({ settings, maxBodyBytes: MAX_BODY_BYTES, log })

  return async (input, init) => {
    const inputRequest = typeof input === 'object' && 'url' in input ? input : undefined
    const url = URL.parse(inputRequest?.url ?? String(input))
    const isPost = (init?.method ?? inputRequest?.method)?.toUpperCase() === 'POST'
    if (!isPost || url === null) return fetch(input, init)
    const endpoint = matchEndpoint(url)
    if (endpoint === undefined) {
      relay.logIfUnsupported(url)
      return fetch(input, init)
    }

    const clientRequest = await readFetchArguments(inputRequest, init)
    const clientText = typeof init?.body === 'string' ? init.body : undefined
    let lastResponse: Response | undefined
    const send: SendRequest = async ({ headers, body }, signal) => {
      lastResponse = await fetch(input, {
        ...init,
        headers: new Headers(headers as [string, string][]),
        // An inner fetch that logs or signs requests expects the body type that the SDK used.
        body: clientText === undefined ? body : body === clientRequest.body ? clientText : body.toString(),
        signal,
      })
      return fromFetchResponse(lastResponse)
    }
    const transport = { send, sendAuxiliary: createAuxiliarySender(fetch, { ...init, body: undefined }) }
    const signal = init?.signal ?? inputRequest?.signal
    const response = await relay.send({ endpoint, request: clientRequest, transport, signal })
    return toFetchResponse(response, lastResponse ?? { url: url.href, redirected: false })
  }
}

/** `clientInit` carries options such as a dispatcher, without which the server may be unreachable. */
function createAuxiliarySender(fetch: Fetch, clientInit: RequestInit): Transport['sendAuxiliary'] {
  return async ({ method, url, headers, body, signal }) => {
    const init = { method, headers: new Headers(headers as [string, string][]), body: body?.toString(), signal }
    return fromFetchResponse(await fetch(url.href, { ...clientInit, ...init, redirect: 'manual' }))
  }
}

/** Returns the headers and body that `fetch` would send for these arguments. */
async function readFetchArguments(request: Request | undefined, init: RequestInit | undefined): Promise<HttpRequest> {
  const headers = new Headers(init?.headers ?? request?.headers)
  if (typeof init?.body === 'string') return { headers: [...headers], body: Buffer.from(init.body) }
  const bodySource = init?.body || !request ? new Response(init?.body) : request
  const impliedContentType = bodySource.headers.get('content-type')
  if (impliedContentType !== null && !headers.has('content-type')) headers.set('content-type', impliedContentType)
  return { headers: [...headers], body: Buffer.from(await bodySource.arrayBuffer()) }
}

function fromFetchResponse({ status, statusText, headers, body }: Response): HttpResponse {
  // Unlike the stream's own iterator, a reader can be cancelled while a read is pending.
  const reader = body?.getReader()
  const cancel = (): void => void reader?.cancel().catch(() => {})
  async function* readChunks(): AsyncGenerator<Uint8Array> {
    try {
      for (let result = await reader?.read(); result?.done === false; result = await reader!.read()) yield result.value
    } finally {
      cancel()
    }
  }
  // `fetch` has already decoded the body.
  return { status, statusText, headers: [...headers], contentEncoding: undefined, chunks: readChunks(), cancel }
}

function toFetchResponse(
  { status, statusText, headers, chunks, cancel }: HttpResponse,
  { url, redirected }: Pick<Response, 'url' | 'redirected'>,
): Response {
  const source = (async function* () {
    yield* chunks
  })()
  const body = new ReadableStream<Uint8Array>({
    async pull(controller) {
      const result = await source.next()
      if (result.done) controller.close()
      else controller.enqueue(result.value)
    },
    cancel,
  })
  const init = { status, statusText, headers: headers as [string, string][] }
  const response = new Response(NULL_BODY_STATUSES.includes(status) ? null : body, init)
  return Object.defineProperties(response, { url: { value: url }, redirected: { value: redirected } })
}
