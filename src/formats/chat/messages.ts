import type { Part } from '../../core/history.ts'
import { asRecord, asString, filterRecords, isRecord, type JsonObject } from '../../core/json.ts'
import { createPart } from '../../core/parts.ts'
import {
  addPartTokens,
  createOpaquePart,
  createUnknownRoleError,
  estimateEncryptedTokens,
  parseContent,
  parseToolResult,
} from '../content.ts'
import { asArray } from '../fields.ts'
import type { MessageContext, ParsedMessage } from '../wire-format.ts'

/** Calls of the deprecated function API have no id. The next message is the result. */
const LEGACY_CALL_ID = 'function_call'

/** The fields in which servers and gateways return reasoning, as a string or as a list of blocks. */
const REASONING_KEYS = [
  'reasoning_content',
  'reasoning',
  'reasoning_text',
  'thinking',
  'thinking_blocks',
  'reasoning_details',
]

export function parseMessage(message: JsonObject, { id }: MessageContext): ParsedMessage {
  const { role, content } = message
  const location = { origin: id, path: ['content'] }
  switch (role) {
    case 'system':
    case 'developer':
      return { role: 'system', parts: parseContent(content, 'injectedText', location) }
    case 'user':
      return { role, parts: parseContent(content, 'user', location) }
    case 'tool':
    case 'function': {
      const callId = asString(message.tool_call_id) ?? LEGACY_CALL_ID
      return { role: 'tool', parts: parseToolResult(content, { ...location, callId }) }
    }
    case 'assistant':
      return {
        role,
        parts: [
          ...parseReasoning(message, id),
          ...parseContent(content, 'assistantText', location),
          ...parseContent(asString(message.refusal), 'assistantText', { origin: id, path: ['refusal'] }),
          ...(isRecord(message.audio)
            ? [createOpaquePart(message.audio, { origin: id, path: ['audio'], locked: true })]
            : []),
          ...parseCalls(message, id),
        ],
        opensTurn: filterRecords(message.thinking_blocks).length > 0,
      }
    default:
      throw createUnknownRoleError('messages', id, role)
  }
}

/** Gateways repeat the same reasoning in several fields, and the model reads it once, so only the largest counts. */
function parseReasoning(message: JsonObject, origin: number): Part[] {
  let largest: Part | undefined
  for (const key of REASONING_KEYS) {
    const value = message[key]
    if (typeof value !== 'string' && !Array.isArray(value)) continue
    const blocks = filterRecords(value)
    const text =
      asString(value) ??
      blocks.flatMap((block) => asString(block.thinking ?? block.text ?? block.summary) ?? []).join('\n')
    const encryptedTokens = blocks.reduce((sum, block) => sum + estimateEncryptedTokens(block.data), 0)
    const part = addPartTokens(createPart('reasoning', text, { origin, path: [key] }), encryptedTokens)
    if (largest === undefined || part.load.tokens > largest.load.tokens) largest = part
  }
  return largest ? [largest] : []
}

function parseCalls({ tool_calls: calls, function_call: legacyCall }: JsonObject, origin: number): Part[] {
  if (isRecord(legacyCall)) return [parseCall(legacyCall, origin, ['function_call'], LEGACY_CALL_ID)]
  return (asArray(calls) ?? []).map((call, index) => {
    if (!isRecord(call)) return createOpaquePart(call, { origin, path: ['tool_calls', index], locked: true })
    const key = isRecord(call.custom) ? 'custom' : 'function'
    return parseCall(asRecord(call[key]), origin, ['tool_calls', index, key], asString(call.id))
  })
}

function parseCall(call: JsonObject, origin: number, path: Part['path'], callId: string | undefined): Part {
  const key = 'input' in call ? 'input' : 'arguments'
  const text = asString(call[key])
  const location = { origin, path: [...path, key], callId, tool: asString(call.name), locked: text === undefined }
  return createPart('call', text ?? JSON.stringify(call[key] ?? {}), location)
}
