import type { HistoryMessage, Part } from '../../core/history.ts'
import { asRecord, asString, filterRecords, isRecord, type JsonObject } from '../../core/json.ts'
import { createPart, type PartLocation } from '../../core/parts.ts'
import {
  createImagePart,
  createJsonPart,
  createOpaquePart,
  createUnknownRoleError,
  extendLocation,
  parseContent,
  type BlockParser,
} from '../content.ts'
import { asArray } from '../fields.ts'
import { createServerToolPart, formatResult } from '../server-tools.ts'
import type { MessageContext, ParsedMessage } from '../wire-format.ts'
import { findKey, getField } from './fields.ts'

/** A missing role means `user`. Older clients send function responses as `function` or `tool`. */
const USER_ROLES = new Set<unknown>([undefined, null, '', 'user', 'function', 'tool'])
/** The bytes around the text of a structured response that an edit has replaced. */
const OUTPUT_WRAPPER_BYTES = '{"output":""}'.length

export function parseContentMessage({ role, parts }: JsonObject, context: MessageContext): ParsedMessage {
  const { id, previous } = context
  const location = { origin: id, path: ['parts'] }
  if (role === 'model') {
    // The SDK's chat stores each streamed chunk as a message.
    const continuesPrevious = previous?.role === 'assistant'
    return {
      role: 'assistant',
      parts: parseContent(parts, 'assistantText', location, createModelPartParser(previous)),
      continuesPrevious,
    }
  }
  if (!USER_ROLES.has(role)) throw createUnknownRoleError('contents', id, role)
  return { role: 'user', parts: parseContent(parts, 'user', location, createUserPartParser(context)) }
}

/** The API's own ids are optional, so a call is identified by its position. */
const formatCallId = (messageIndex: number, partIndex: unknown): string => `${messageIndex}.${String(partIndex)}`

/** The result of a call that the server executes follows that call, in the same message or in the next chunk. */
function createModelPartParser(previous: HistoryMessage | undefined): BlockParser {
  let callId = previous?.parts.findLast((part) => part.kind === 'call' && part.locked)?.callId ?? ''
  const callIdsByApiId = new Map<unknown, string>()
  return (block, location) => {
    const call = getField(block, 'executableCode') ?? getField(block, 'toolCall')
    if (isRecord(call)) {
      callId = formatCallId(location.origin, location.path.at(-1))
      if (call.id) callIdsByApiId.set(call.id, callId)
      const tool = asString(getField(call, 'toolType'))?.toLowerCase() ?? ('code' in call ? 'code_execution' : 'tool')
      const text = JSON.stringify('code' in call ? { code: call.code } : (call.args ?? {}))
      return [createServerToolPart('call', block, text, { ...location, callId, tool })]
    }
    const result = getField(block, 'codeExecutionResult') ?? getField(block, 'toolResponse')
    if (!isRecord(result)) return parseModelPart(block, location)
    const failed = result.outcome === 'OUTCOME_FAILED' || result.outcome === 'OUTCOME_DEADLINE_EXCEEDED'
    const resultLocation = { ...location, callId: callIdsByApiId.get(result.id) ?? callId, failed }
    return [createServerToolPart('result', block, formatResult(result.output ?? result.response), resultLocation)]
  }
}

function parseModelPart(block: JsonObject, location: PartLocation): Part[] | undefined {
  const key = findKey(block, 'functionCall')
  const call = block[key]
  if (isRecord(call)) {
    const callLocation = {
      ...extendLocation(location, key, 'args'),
      callId: formatCallId(location.origin, location.path.at(-1)),
      tool: asString(call.name),
      locked: !isRecord(call.args),
    }
    return [createJsonPart('call', call.args ?? {}, callLocation)]
  }
  if (block.thought && typeof block.text === 'string')
    return [createPart('reasoning', block.text, extendLocation(location, 'text'))]
  return parseImage(block, { ...location, locked: true })
}

/**
 * Returns a function that finds the call of a function response among the model messages before it: by `id` if both
 * have one, and otherwise the next call with the same name.
 */
function createCallMatcher({ id, messages }: MessageContext): (response: JsonObject) => string {
  const callIdsByApiId = new Map<unknown, string>()
  const callIdsByName = new Map<unknown, string[]>()
  for (let index = id - 1; asRecord(messages[index]).role === 'model'; index--) {
    const blocks = asArray(asRecord(messages[index]).parts) ?? []
    for (let partIndex = blocks.length - 1; partIndex >= 0; partIndex--) {
      const call = getField(asRecord(blocks[partIndex]), 'functionCall')
      if (!isRecord(call)) continue
      const callId = formatCallId(index, partIndex)
      if (call.id) callIdsByApiId.set(call.id, callId)
      if (!callIdsByName.get(call.name)?.push(callId)) callIdsByName.set(call.name, [callId])
    }
  }
  return (response) => {
    const nextCallId = callIdsByName.get(response.name)?.pop()
    return callIdsByApiId.get(response.id) ?? nextCallId ?? ''
  }
}

function createUserPartParser(context: MessageContext): BlockParser {
  const findCallId = createCallMatcher(context)
  return (block, location) => {
    const key = findKey(block, 'functionResponse')
    const functionResponse = block[key]
    if (!isRecord(functionResponse)) return parseImage(block, location)
    const { response, parts } = functionResponse
    const resultLocation = {
      ...extendLocation(location, key),
      callId: findCallId(functionResponse),
      failed: Boolean(asRecord(response).error),
    }
    return [
      ...parseResponse(response, extendLocation(resultLocation, 'response')),
      ...parseContent(parts, 'result', extendLocation(resultLocation, 'parts'), parseImage),
    ]
  }
}

/** A response whose only field is a string is that text. Any other is read as JSON. */
function parseResponse(response: unknown, location: PartLocation): Part[] {
  if (!isRecord(response)) return [createOpaquePart(response ?? null, { ...location, locked: true })]
  // Stubs from `moveMediaStubs` must not turn a text into JSON, whose escapes would raise the estimate.
  const { maskedMedia, ...fields } = response
  const [field, ...otherFields] = Object.entries(fields)
  if (field && typeof field[1] === 'string' && otherFields.length === 0) {
    const text = createPart('result', field[1], extendLocation(location, field[0]))
    if (maskedMedia === undefined) return [text]
    const stubText = asArray(maskedMedia)?.join('') ?? JSON.stringify(maskedMedia)
    return [text, createPart('result', stubText, { ...extendLocation(location, 'maskedMedia'), locked: true })]
  }
  const part = createJsonPart('result', response, location)
  return [{ ...part, load: { ...part.load, bytes: Math.max(0, part.load.bytes - OUTPUT_WRAPPER_BYTES) } }]
}

function parseImage(block: JsonObject, location: PartLocation): Part[] | undefined {
  const media = asRecord(getField(block, 'inlineData') ?? getField(block, 'fileData'))
  return asString(getField(media, 'mimeType'))?.startsWith('image/') ? [createImagePart(block, location)] : undefined
}

/** `functionResponse.response` must be an object, so a stub cannot be a bare string. */
export const createEditedValue = ({ kind, text }: Part): unknown => (kind === 'result' ? { output: text } : undefined)

/** `functionResponse.parts` holds only media, so the stubs of masked media move to `response`. */
export function moveMediaStubs(message: JsonObject): JsonObject {
  const parts = (message.parts as unknown[]).map((block) => {
    if (!isRecord(block)) return block
    const key = findKey(block, 'functionResponse')
    const { parts: mediaParts, ...fields } = asRecord(block[key])
    const { stubs, media } = Object.groupBy(filterRecords(mediaParts), (part) => ('text' in part ? 'stubs' : 'media'))
    if (!stubs) return block
    const maskedMedia = [...(asArray(asRecord(fields.response).maskedMedia) ?? []), ...stubs.map((stub) => stub.text)]
    const response = { ...asRecord(fields.response), maskedMedia }
    return { ...block, [key]: { ...fields, response, ...(media && { parts: media }) } }
  })
  return { ...message, parts }
}
