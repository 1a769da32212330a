import { createParser } from 'eventsource-parser'
import { filterRecords, tryParseJson } from '../core/json.ts'
import { createAwsEventStreamParser } from './aws-event-stream.ts'
import { recordError, type ResponseState } from './response-state.ts'
import type { WireFormat } from './wire-format.ts'

/** The longest stream event, whole body or collected text that is parsed. A longer one passes unread. */
const MAX_BUFFERED_LENGTH = 4 << 20

/** Parses a response body as it passes, in bounded memory. No method throws. */
export interface ResponseParser {
  readonly state: ResponseState
  /** Takes the next bytes of the body, without content coding. */
  write(bytes: Uint8Array): void
  end(): void
}

export interface ResponseParserOptions {
  readonly status: number
  /** Whether to collect the model's prose in `state.text`. */
  readonly collectText?: boolean | undefined
}

/** Reads one framing of a body. `write` throws if the body cannot be read further. */
type BodyReader = Pick<ResponseParser, 'write' | 'end'>

export function createResponseParser(
  format: WireFormat,
  { status, collectText }: ResponseParserOptions,
): ResponseParser {
  const state: ResponseState = { outputChunkCount: 0, text: collectText ? '' : undefined }

  function applyJson(json: string): void {
    // A stream that is not SSE is one JSON array of events.
    for (const event of filterRecords([tryParseJson(json)].flat())) {
      recordError(state, event.error || ((event.type === 'error' || event.object === 'error') && event))
      format.applyResponseEvent(state, event)
    }
  }

  function applyStreamEvent({ event, data }: { event?: string | undefined; data: string }): void {
    if (data === '[DONE]') state.ended = true
    else if (collectText || state.outputChunkCount < 2 || format.statusEventPattern.test(data)) applyJson(data)
    if (event === 'error') state.error ??= data
  }

  // The content type is no guide: servers label a stream as text, and a JSON error as the requested stream.
  function selectReader(bytes: Uint8Array): BodyReader | undefined {
    // An AWS frame starts with its length as a big-endian 32-bit integer.
    if (bytes[0] === 0) return { write: createAwsEventStreamParser(applyStreamEvent, MAX_BUFFERED_LENGTH), end() {} }
    const firstCharacter = /\S/.exec(new TextDecoder().decode(bytes, { stream: true }))?.[0]
    if (firstCharacter === undefined) return undefined
    return '{['.includes(firstCharacter) ? createWholeBodyReader(applyJson) : createSseReader(applyStreamEvent)
  }

  let reader = status >= 400 ? createWholeBodyReader((text) => (state.error = text)) : undefined
  let isUnreadable = false
  return {
    state,
    write(bytes) {
      if (isUnreadable) return
      try {
        reader ??= selectReader(bytes)
        reader?.write(bytes)
        isUnreadable = (state.text?.length ?? 0) > MAX_BUFFERED_LENGTH
      } catch {
        isUnreadable = true
      }
    },
    end() {
      if (!isUnreadable) reader?.end()
      reader = undefined
      state.ended = true
    },
  }
}

function createWholeBodyReader(onBody: (text: string) => void): BodyReader {
  const decoder = new TextDecoder()
  let text = ''
  return {
    write(bytes) {
      if (text.length <= MAX_BUFFERED_LENGTH) text += decoder.decode(bytes, { stream: true })
    },
    end: () => onBody(text),
  }
}

function createSseReader(onEvent: (event: { event?: string | undefined; data: string }) => void): BodyReader {
  const decoder = new TextDecoder()
  const parser = createParser({ maxBufferSize: MAX_BUFFERED_LENGTH, onEvent })
  const write = (bytes: Uint8Array): void => parser.feed(decoder.decode(bytes, { stream: true }))
  return {
    write,
    end() {
      try {
        // Some servers omit the blank line after the last event.
        parser.feed('\n\n')
      } catch {
        // The last event exceeded MAX_BUFFERED_LENGTH.
      }
    },
  }
}
