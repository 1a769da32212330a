import { createResponseParser } from '../../formats/response-parser.ts'
import { isSettled, type ResponseState } from '../../formats/response-state.ts'
import type { WireFormat } from '../../formats/wire-format.ts'
import { createChunkDecoder, type ChunkDecoder } from '../content-encoding.ts'
import type { HttpResponse } from '../transport.ts'

const BODY_START_BYTES = 512

/** Updates a `ResponseState` from the chunks of a response, in bounded memory. No method throws. */
export interface ResponseObserver {
  readonly state: ResponseState
  /** Returns the first bytes of the decoded body, as far as they have arrived. */
  getBodyStart(): string
  write(chunk: Uint8Array): Promise<void>
  end(): void
}

interface ObserverOptions {
  /** Accumulates the model's text in `state.text`. */
  readonly collectText?: boolean
}

export function createResponseObserver(
  { status, contentEncoding }: HttpResponse,
  format: WireFormat,
  { collectText = false }: ObserverOptions = {},
): ResponseObserver {
  const parser = createResponseParser(format, { status, collectText })
  let hasFailed = false
  let decodeChunk: ChunkDecoder | undefined
  let bodyStart = Buffer.alloc(0)

  function parseData(data: Uint8Array): void {
    if (bodyStart.length < BODY_START_BYTES) bodyStart = Buffer.concat([bodyStart, data.subarray(0, BODY_START_BYTES)])
    parser.write(data)
  }

  return {
    state: parser.state,
    getBodyStart: () => bodyStart.toString(),
    async write(chunk) {
      if (hasFailed) return
      try {
        decodeChunk ??= createChunkDecoder(contentEncoding, parseData)
        await decodeChunk(chunk)
      } catch {
        hasFailed = true
      }
    },
    end: parser.end,
  }
}

/** Reads the response to a probe or summary request, up to `maxOutputChunks`. Its state includes the model's text. */
export async function readResponse(
  response: HttpResponse,
  format: WireFormat,
  { maxOutputChunks = Infinity } = {},
): Promise<ResponseState> {
  const observer = createResponseObserver(response, format, { collectText: true })
  for await (const chunk of response.chunks) {
    await observer.write(chunk)
    if (isSettled(observer.state) || observer.state.outputChunkCount >= maxOutputChunks) break
  }
  observer.end()
  return observer.state
}
