import type { HistoryMessage } from '../../core/history.ts'
import type { JsonObject } from '../../core/json.ts'
import { ZERO_LOAD } from '../../core/load.ts'
import { createSyntheticMessage } from '../../core/parts.ts'
import { encodeBody } from '../../formats/json.ts'
import { createWireRequest } from '../../formats/read-body.ts'
import { buildSyntheticBody } from '../../formats/synthetic-request.ts'
import type { WireFormat } from '../../formats/wire-format.ts'
import {
  buildFillerProbe,
  buildMessageCountProbe,
  PROBE_OUTPUT_TOKENS,
  PROBE_PROMPT,
} from '../../recovery/probe-requests.ts'

/** Builds the bodies of `plimsoll probe`, one method for each measure. */
export interface ProbeBodies {
  /** Exactly `count` messages, with minimal content. */
  messages(count: number): Buffer
  /** About `count` tokens, in at most `maxMessages` messages. */
  tokens(count: number, maxMessages: number): Buffer
  /** One short message in exactly `count` bytes. The padding is JSON whitespace, which no model reads. */
  bytes(count: number): Buffer
}

const MAX_FILLER_MESSAGES = 23
const EMPTY_HISTORY = { base: ZERO_LOAD, messages: [] }

export function createProbeBodies(format: WireFormat, model: string): ProbeBodies {
  const request = createWireRequest(format, format.createEmptyBody(model))
  const buildBody = (messages: readonly HistoryMessage[]): JsonObject =>
    buildSyntheticBody(request, messages, PROBE_OUTPUT_TOKENS)

  function buildMessagesBody(count: number): Buffer {
    const body = buildBody(
      count <= 2 ? [createSyntheticMessage('user', PROBE_PROMPT)] : buildMessageCountProbe(EMPTY_HISTORY, count - 1),
    )
    const messages = format.getMessages(body)!
    // Alternating roles that start and end with the user give an odd count.
    const leadingMessages = messages.length < count ? [format.createMessage(format.leadingRole, 'hi', [])] : []
    return encodeBody(format.withMessages(body, [...leadingMessages, ...messages]))
  }

  return {
    messages: buildMessagesBody,
    tokens(count, maxMessages) {
      const template = buildMessageCountProbe(EMPTY_HISTORY, Math.min(MAX_FILLER_MESSAGES, maxMessages))
      return encodeBody(buildBody(buildFillerProbe({ base: ZERO_LOAD, messages: template }, { tokens: count })))
    },
    bytes(count) {
      const unpadded = buildMessagesBody(1)
      const body = Buffer.alloc(Math.max(count, unpadded.length), ' ')
      body.write('{')
      unpadded.copy(body, body.length - unpadded.length + 1, 1)
      return body
    },
  }
}
