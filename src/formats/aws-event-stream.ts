// The binary framing of Bedrock's streamed responses (application/vnd.amazon.eventstream).
import { asRecord, asString, tryParseJson } from '../core/json.ts'

/** The frame length, the header length and a checksum of the two. */
const PRELUDE_BYTES = 12
const CHECKSUM_BYTES = 4

/**
 * Returns a function that takes the stream's bytes and calls `onEvent` for each frame, as an SSE parser does. It throws
 * a `RangeError` for a frame that is malformed or longer than `maxFrameBytes`. The client verifies the checksums.
 */
export function createAwsEventStreamParser(
  onEvent: (event: { event?: 'error'; data: string }) => void,
  maxFrameBytes: number,
): (bytes: Uint8Array) => void {
  let pending = Buffer.alloc(0)
  return (bytes) => {
    pending = Buffer.concat([pending, bytes])
    while (pending.length >= PRELUDE_BYTES) {
      const frameBytes = pending.readUInt32BE(0)
      const payloadStart = PRELUDE_BYTES + pending.readUInt32BE(4)
      if (frameBytes < payloadStart + CHECKSUM_BYTES || frameBytes > maxFrameBytes)
        throw new RangeError(`invalid event stream frame length (${frameBytes})`)
      if (pending.length < frameBytes) return
      const payload = pending.toString('utf8', payloadStart, frameBytes - CHECKSUM_BYTES)
      const encodedEvent = asString(asRecord(tryParseJson(payload)).bytes)
      if (encodedEvent !== undefined) onEvent({ data: Buffer.from(encodedEvent, 'base64').toString() })
      else if (pending.subarray(0, payloadStart).includes(':exception-type')) onEvent({ event: 'error', data: payload })
      pending = pending.subarray(frameBytes)
    }
  }
}
