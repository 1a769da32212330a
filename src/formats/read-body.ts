import { InputError } from '../core/errors.ts'
import type { HistoryMessage } from '../core/history.ts'
import { asString, isRecord, type JsonObject } from '../core/json.ts'
import type { Load } from '../core/load.ts'
import { countCallOverheadTokens, MESSAGE_TOKENS } from '../core/parts.ts'
import { markToolOutput } from '../core/text-protocol.ts'
import { estimateSchemaTokens, estimateValueTokens } from './content.ts'
import { checkRequestLimit } from './request-limits.ts'
import { countSnapshotBytes, type Snapshot } from './snapshot.ts'
import type { WireFormat } from './wire-format.ts'

/** A request body with its format. */
export interface WireRequest {
  readonly format: WireFormat
  readonly body: JsonObject
  readonly messages: readonly unknown[]
  /** From the URL, or else from the body. Empty if neither names one. */
  readonly model: string
}

/** Throws an `InputError` if `body` has no history in `format`, and a `RequestLimitError` if it is too large. */
export function createWireRequest(format: WireFormat, body: JsonObject, urlModel?: string): WireRequest {
  const messages = format.getMessages(body)
  if (!messages) throw new InputError(`unknown request shape: "${format.messagesKey}" is not a list`)
  if (urlModel !== undefined) format.validateHostedBody?.(body)
  checkRequestLimit('messages', messages.length)
  let partCount = 0
  for (const message of messages) {
    const content = (message as JsonObject | null | undefined)?.[format.contentKey]
    partCount += Array.isArray(content) ? content.length : 1
  }
  checkRequestLimit('parts', partCount)
  return { format, body, messages, model: urlModel ?? asString(body.model) ?? '' }
}

/** Whether the server holds earlier history, which no edit can reach. */
export const hasServerHistory = ({ format, body }: WireRequest): boolean => format.hasServerHistory?.(body) ?? false

export const getOutputLimit = ({ format, body }: WireRequest): number | undefined => format.getOutputLimit(body)

/** Parses and measures the message at index `id`. `snapshot` is that message's. */
export function readMessage(
  { format, body, messages }: WireRequest,
  id: number,
  snapshot: Snapshot,
  previous: HistoryMessage | undefined,
): HistoryMessage {
  const message = messages[id]
  if (!isRecord(message)) throw new InputError(`${format.messagesKey}[${id}] is not an object`)
  const parsed = format.parseMessage(message, { id, previous, body, messages })
  checkRequestLimit('parts in one message', parsed.parts.length)
  const parts = parsed.role === 'user' ? markToolOutput(parsed.parts, previous) : parsed.parts
  let tokens = MESSAGE_TOKENS
  let images = 0
  for (const part of parts) {
    tokens += part.load.tokens + countCallOverheadTokens(part)
    images += part.load.images
  }
  // Every field is set, so that the planner's loops see one object shape.
  return {
    id,
    role: parsed.role,
    parts,
    // The extra byte is the comma after the message.
    load: { tokens, messages: 1, bytes: countSnapshotBytes(snapshot, parts) + 1, images },
    continuesPrevious: parsed.continuesPrevious,
    opensTurn: parsed.opensTurn,
    endsHead: parsed.endsHead,
    persistentKeys: parsed.persistentKeys,
  }
}

/** Returns the envelope: the body with an empty history. */
export const getEnvelope = ({ format, body }: WireRequest): JsonObject => format.withMessages(body, [])

/** Returns the load of the request's envelope. `snapshot` is the envelope's. */
export function measureEnvelope({ format, body }: WireRequest, snapshot: Snapshot): Load {
  const systemPrompt = format.getSystemPrompt?.(body)
  let tokens = systemPrompt ? MESSAGE_TOKENS + estimateValueTokens(systemPrompt) : 0
  for (const schema of format.getSchemas(body)) if (schema) tokens += estimateSchemaTokens(schema)
  // The last message has no comma after it.
  return { tokens, messages: 0, bytes: countSnapshotBytes(snapshot) - 1, images: 0 }
}

const MAX_CACHE_BREAKPOINTS = 4
const CACHE_BREAKPOINT_BYTES = ',"cache_control":{"type":"ephemeral","ttl":"1h"}'.length

const hasCacheBreakpoint = (value: unknown): boolean =>
  Array.isArray(value)
    ? value.some(hasCacheBreakpoint)
    : isRecord(value) && (value.cache_control !== undefined || hasCacheBreakpoint(value.content))

/** Returns the bytes to reserve for cache breakpoints, which loads exclude. */
export const measureBreakpointBytes = ({ format, body, messages }: WireRequest): number =>
  hasCacheBreakpoint([format.getSystemPrompt?.(body), format.getSchemas(body), messages])
    ? MAX_CACHE_BREAKPOINTS * CACHE_BREAKPOINT_BYTES
    : 0
