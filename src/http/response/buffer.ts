import { isSettled, type ResponseState } from '../../formats/response-state.ts'
import type { WireFormat } from '../../formats/wire-format.ts'
import { awaitWithTimeout } from '../../runtime/timeout.ts'
import type { HttpResponse } from '../transport.ts'
import { createResponseObserver, type ResponseObserver } from './observer.ts'

/** Before the first body byte, buffering delays only the headers. */
const FIRST_BYTE_TIMEOUT_MS = 15_000
/** Clients use keep-alive comments and lifecycle events to detect a dead connection, so these are delayed briefly. */
const PREAMBLE_TIMEOUT_MS = 200
/** Below the 300 s for which Node's `fetch` waits for headers. */
const WHOLE_RESPONSE_TIMEOUT_MS = 120_000
const MAX_BUFFERED_BYTES = 4 << 20

export interface BufferedResponse {
  /** The state when buffering ended. It continues to change as the released response is read. */
  readonly state: ResponseState
  readonly getBodyStart: ResponseObserver['getBodyStart']
  /** Also buffers the output, so that `state` has the usage at the end of a stream. Call before `release`. */
  bufferToEnd(): Promise<void>
  /**
   * Returns the response from its first byte.
   * @param onSettled Called once: when the response ends, shows an error or is cancelled.
   */
  release(onSettled?: () => void): HttpResponse
}

/** One chunk with a stop reason does not count: the usage that follows it may reveal an overflow. */
function hasOutputStarted({ outputChunkCount, stopReason }: ResponseState): boolean {
  return outputChunkCount > 1 || (outputChunkCount > 0 && stopReason === undefined)
}

/**
 * Buffers `response` until it shows output or an error, so that a rejection can be retried before the client sees it.
 * Output is never delayed. If `shouldBuffer` is false, the response is only observed as the client reads it.
 */
export async function bufferResponseStart(
  response: HttpResponse,
  format: WireFormat,
  { shouldBuffer }: { readonly shouldBuffer: boolean },
): Promise<BufferedResponse> {
  const observer = createResponseObserver(response, format)
  const { state } = observer
  const source = (async function* () {
    for await (const chunk of response.chunks) {
      await observer.write(chunk)
      yield chunk
    }
    observer.end()
  })()
  const bufferedChunks: Uint8Array[] = []
  let bufferedBytes = 0
  let pendingRead: Promise<IteratorResult<Uint8Array>> | undefined

  /** Buffers chunks until `isDone` holds, the response is settled or `timeoutMs` has passed. */
  async function bufferUntil(isDone: () => boolean, timeoutMs: number): Promise<void> {
    const deadline = performance.now() + timeoutMs
    while (!isDone() && !isSettled(state) && bufferedBytes < MAX_BUFFERED_BYTES) {
      pendingRead ??= source.next()
      const result = await awaitWithTimeout(pendingRead, deadline - performance.now())
      if (result === undefined || result.done) return
      pendingRead = undefined
      bufferedChunks.push(result.value)
      bufferedBytes += result.value.length
    }
  }

  if (shouldBuffer) {
    const isError = response.status >= 400
    await bufferUntil(() => !isError && bufferedChunks.length > 0, FIRST_BYTE_TIMEOUT_MS)
    if (!isError && bufferedChunks.length > 0) await bufferUntil(() => hasOutputStarted(state), PREAMBLE_TIMEOUT_MS)
  }

  return {
    state,
    getBodyStart: observer.getBodyStart,
    bufferToEnd: () => bufferUntil(() => false, WHOLE_RESPONSE_TIMEOUT_MS),
    release(onSettled) {
      function settleOnce(): void {
        const callback = onSettled
        onSettled = undefined
        callback?.()
      }
      async function* readChunks(): AsyncGenerator<Uint8Array> {
        try {
          yield* bufferedChunks.splice(0)
          for (let result = await (pendingRead ?? source.next()); !result.done; result = await source.next()) {
            // Settle before the client sees the last chunk, since its next request may follow immediately.
            if (isSettled(state)) settleOnce()
            yield result.value
          }
        } finally {
          settleOnce()
        }
      }
      function cancel(): void {
        settleOnce()
        response.cancel()
      }
      if (isSettled(state)) settleOnce()
      return { ...response, chunks: readChunks(), cancel }
    },
  }
}
