import { once } from 'node:events'
import type { IncomingMessage, ServerResponse } from 'node:http'
import { PassThrough } from 'node:stream'
import { getHeader, omitHeaders, type HeaderList, type HttpResponse } from '../http/transport.ts'

const HOP_BY_HOP_HEADERS = /^(?:connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|host|expect)$/i

/** Removes the headers that apply to one connection, including those that `Connection` lists. */
export function omitHopByHopHeaders(headers: HeaderList): HeaderList {
  const listedNames = (getHeader(headers, 'connection') ?? '').toLowerCase().split(/[ \t]*,[ \t]*/)
  return omitHeaders(headers, HOP_BY_HOP_HEADERS).filter(([name]) => !listedNames.includes(name.toLowerCase()))
}

/**
 * Buffers the body of `request`. Resolves to undefined as soon as it exceeds `maxBytes`; the remainder is then
 * discarded as it arrives, so that the client can still read the error response.
 */
export function readRequestBody(request: IncomingMessage, maxBytes: number): Promise<Buffer | undefined> {
  if (Number(request.headers['content-length']) > maxBytes) return Promise.resolve(undefined)
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = []
    let byteCount = 0
    function onData(chunk: Buffer): void {
      byteCount += chunk.length
      if (byteCount > maxBytes) onEnd()
      else chunks.push(chunk)
    }
    function onEnd(): void {
      // A remaining listener would retain `chunks` for as long as the response streams.
      request.off('data', onData).off('end', onEnd).off('error', reject)
      resolve(byteCount <= maxBytes ? Buffer.concat(chunks) : undefined)
    }
    request.on('data', onData).on('end', onEnd).on('error', reject)
  })
}

/**
 * Returns the body of `request` as a stream, or undefined if it has none. An upstream failure destroys that stream
 * and leaves the client's connection open for the error response.
 */
export function pipeRequestBody(request: IncomingMessage): PassThrough | undefined {
  const { 'content-length': contentLength, 'transfer-encoding': transferEncoding } = request.headers
  if (!transferEncoding && !(Number(contentLength) > 0)) return undefined
  return request.pipe(new PassThrough().on('error', () => {}).on('close', () => request.unpipe().resume()))
}

/** Streams `source` to the client with backpressure. If `source` fails, the client's connection is closed too. */
export async function writeResponse(
  destination: ServerResponse,
  source: HttpResponse,
  signal: AbortSignal,
): Promise<void> {
  destination.sendDate = false
  try {
    destination.writeHead(source.status, source.statusText || undefined, omitHopByHopHeaders(source.headers).flat())
    // The headers share a packet with the first chunk if that is already available.
    const headerFlush = setImmediate(() => destination.flushHeaders())
    for await (const chunk of source.chunks) {
      clearImmediate(headerFlush)
      if (!destination.write(chunk)) await once(destination, 'drain', { signal })
    }
    clearImmediate(headerFlush)
    destination.end()
  } catch {
    source.cancel()
    destination.socket?.destroySoon()
  }
}
