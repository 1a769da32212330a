/** Headers in wire order, with the original case of each name and with duplicates. */
export type HeaderList = readonly (readonly [name: string, value: string])[]

/** A POST to a model endpoint. `body` is still in its content encoding. */
export interface HttpRequest {
  readonly headers: HeaderList
  readonly body: Buffer
}

export interface HttpResponse {
  readonly status: number
  readonly statusText: string
  readonly headers: HeaderList
  /** The encoding of `chunks`. It differs from the header where the transport has already decoded the body. */
  readonly contentEncoding: string | undefined
  /** The body. It can be iterated only once. */
  readonly chunks: AsyncIterable<Uint8Array> | Iterable<Uint8Array>
  /** Discards the unread part of the body and closes its connection. */
  cancel(): void
}

/** Sends `request` to the URL that the client requested. Rejects only if no response arrives. */
export type SendRequest = (request: HttpRequest, signal: AbortSignal | undefined) => Promise<HttpResponse>

interface AuxiliaryRequest {
  readonly method: 'GET' | 'POST'
  /** On the same origin as the client's request. */
  readonly url: URL
  readonly headers: HeaderList
  readonly body?: Buffer
  readonly signal: AbortSignal | undefined
}

/** How an adapter reaches the server on behalf of one client request. */
export interface Transport {
  readonly send: SendRequest
  /** Sends a request of Plimsoll's own to another path, and follows no redirect. It must not retain the client's body. */
  readonly sendAuxiliary: (request: AuxiliaryRequest) => Promise<HttpResponse>
}

/** Matches the headers that describe the bytes of one body, and are therefore invalid for an edited body. */
export const BODY_HEADERS = /^(?:content-(?:length|encoding|type|md5|digest)|(?:repr-)?digest|etag)$/i

/** Returns the first value of the header `lowercaseName`. */
export function getHeader(headers: HeaderList, lowercaseName: string): string | undefined {
  return headers.find(([name]) => name.toLowerCase() === lowercaseName)?.[1]
}

export function omitHeaders(headers: HeaderList, namePattern: RegExp): HeaderList {
  return headers.filter(([name]) => !namePattern.test(name))
}

/** Converts the flat `rawHeaders` array of `node:http` to name-value pairs. */
export function pairRawHeaders(rawHeaders: readonly string[]): HeaderList {
  return Array.from({ length: rawHeaders.length / 2 }, (_, index) => [
    rawHeaders[2 * index]!,
    rawHeaders[2 * index + 1]!,
  ])
}
