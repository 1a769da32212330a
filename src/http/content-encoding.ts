import type { Transform } from 'node:stream'
import { constants, createBrotliDecompress, createUnzip, createZstdDecompress } from 'node:zlib'
import { InputError } from '../core/errors.ts'
import { formatQuantity } from '../core/text.ts'

/** 128 MiB: the window of zstd's highest compression level, and 16 times what RFC 9659 allows in HTTP. */
const MAX_ZSTD_WINDOW_LOG = 27

/** A body exceeds a limit of the decoder. */
export class BodyTooLargeError extends InputError {}

/** Decodes one chunk of a body, and resolves once all of its output has been delivered. Rejects on corrupt input. */
export type ChunkDecoder = (chunk: Uint8Array) => Promise<void> | void

/** Returns undefined for the identity encoding. Throws an `InputError` for an unsupported one. */
function createDecompressor(contentEncoding: string | undefined): Transform | undefined {
  switch (contentEncoding?.trim().toLowerCase() || 'identity') {
    case 'identity':
      return undefined
    case 'gzip':
    case 'x-gzip':
    case 'deflate':
      return createUnzip()
    case 'br':
      return createBrotliDecompress()
    case 'zstd':
      return createZstdDecompress({ params: { [constants.ZSTD_d_windowLogMax]: MAX_ZSTD_WINDOW_LOG } })
    default:
      throw new InputError('the content encoding is not gzip, deflate, br or zstd')
  }
}

/** Creates a streaming decoder that passes its output to `onData`. If `onData` throws, the decoder rejects. */
export function createChunkDecoder(
  contentEncoding: string | undefined,
  onData: (data: Uint8Array) => void,
): ChunkDecoder {
  const decompressor = createDecompressor(contentEncoding)
  if (decompressor === undefined) return onData

  let rejectWrite: (error: unknown) => void
  decompressor.on('error', (error) => rejectWrite(error))
  decompressor.on('data', (data: Buffer) => {
    try {
      onData(data)
    } catch (error) {
      rejectWrite(error)
      decompressor.destroy()
    }
  })
  return (chunk) =>
    new Promise((resolve, reject) => {
      rejectWrite = reject
      // The last 'data' event can follow the write callback.
      decompressor.write(chunk, (error) => (error ? reject(error) : setImmediate(resolve)))
    })
}

/**
 * Decodes a complete body.
 * @throws BodyTooLargeError as soon as the output exceeds `maxBytes`, or if a zstd window exceeds the limit.
 * @throws InputError if the encoding is unsupported or the data is corrupt.
 */
export async function decodeBody(body: Buffer, contentEncoding: string | undefined, maxBytes: number): Promise<Buffer> {
  const chunks: Uint8Array[] = []
  let byteCount = 0
  const decodeChunk = createChunkDecoder(contentEncoding, (data) => {
    byteCount += data.length
    if (byteCount > maxBytes)
      throw new BodyTooLargeError(`the decoded request body exceeds the limit of ${formatQuantity(maxBytes, 'bytes')}.`)
    chunks.push(data)
  })
  try {
    await decodeChunk(body)
  } catch (error) {
    if (error instanceof BodyTooLargeError) throw error
    const { code } = error as NodeJS.ErrnoException
    if (code !== 'ZSTD_error_frameParameter_windowTooLarge')
      throw new InputError(`the compressed body is corrupt (${code})`)
    throw new BodyTooLargeError(
      `the request's zstd window exceeds the limit of ${formatQuantity(2 ** MAX_ZSTD_WINDOW_LOG, 'bytes')}.`,
    )
  }
  return chunks[0] === body ? body : Buffer.concat(chunks)
}
