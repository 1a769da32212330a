import { isMedia, type Part } from '../../core/history.ts'
import { asRecord, asString, filterRecords, isRecord, type JsonObject } from '../../core/json.ts'
import { createPart, type PartLocation } from '../../core/parts.ts'
import {
  addPartTokens,
  createJsonPart,
  createOpaquePart,
  createUnknownRoleError,
  estimateEncryptedTokens,
  estimateSchemaTokens,
  extendLocation,
  parseContent,
  parseToolResult,
} from '../content.ts'
import { createServerToolPart, formatResult } from '../server-tools.ts'
import { isThinkingBlock } from '../thinking.ts'
import type { MessageContext, ParsedMessage } from '../wire-format.ts'

export function parseMessage(message: JsonObject, { id, body }: MessageContext): ParsedMessage {
  const blocks = filterRecords(message.content)
  const parsed = parseByRole(message, blocks, id)
  const loadedTools = blocks.flatMap(findLoadedTools)
  const persistentKeys = [
    ...loadedTools.map((name) => `tool:${name}`),
    ...blocks.flatMap(findPersistentKey),
    ...Object.keys(asRecord(message.output_config)),
  ]
  if (persistentKeys.length === 0) return parsed
  // The server expands each reference to the tool's definition. The tokens go on a part that is never edited.
  const definitionTokens = loadedTools.reduce((sum, name) => sum + estimateDeferredToolTokens(body, name), 0)
  const lockedIndex = parsed.parts.findLastIndex((part) => part.locked)
  const parts = parsed.parts.map((part, index) =>
    index === lockedIndex ? addPartTokens(part, definitionTokens) : part,
  )
  return { ...parsed, parts, persistentKeys }
}

function parseByRole({ role, content }: JsonObject, blocks: readonly JsonObject[], id: number): ParsedMessage {
  const location = { origin: id, path: ['content'] }
  switch (role) {
    case 'system': {
      const parts = parseContent(content, 'injectedText', location)
      return { role, parts: parts.map((part) => (isMedia(part) ? { ...part, locked: true } : part)) }
    }
    case 'user':
      return { role, parts: parseContent(content, 'user', location, parseUserBlock) }
    case 'assistant':
      return {
        role,
        parts: parseContent(content, 'assistantText', location, parseAssistantBlock),
        opensTurn: isThinkingBlock(blocks[0]),
        endsHead: blocks.some((block) => block.type === 'compaction' && block.content !== null),
      }
    default:
      throw createUnknownRoleError('messages', id, role)
  }
}

function parseUserBlock(block: JsonObject, location: PartLocation): Part[] | undefined {
  if (block.type === 'container_upload') return [createOpaquePart(block, { ...location, locked: true })]
  if (block.type !== 'tool_result') return parseDocument(block, location)
  const contentLocation = {
    ...extendLocation(location, 'content'),
    callId: asString(block.tool_use_id) ?? '',
    failed: block.is_error === true || block.status === 'failed',
    open: block.status === 'running',
  }
  const parts = parseToolResult(block.content, contentLocation, parseResultBlock)
  // An empty result still answers its call.
  return parts.length > 0 ? parts : [createPart('result', '', { ...contentLocation, locked: true })]
}

/** The API forbids text beside, or in place of, these blocks, so they are never replaced by a stub. */
function parseResultBlock(block: JsonObject, location: PartLocation): Part[] | undefined {
  const lockedLocation = { ...location, locked: true }
  switch (block.type) {
    case 'tool_reference':
    case 'browser_state':
      return [createOpaquePart(block, lockedLocation)]
    case 'search_result':
      return [
        createPart('result', `${asString(block.title) ?? ''} ${asString(block.source) ?? ''}`, lockedLocation),
        ...parseContent(block.content, 'result', extendLocation(location, 'content')),
      ]
    default:
      return parseDocument(block, location)
  }
}

/** Extracts the text of a search result or a plain-text document, so that it can be clipped and recalled. */
function parseDocument(block: JsonObject, location: PartLocation): Part[] | undefined {
  const { type, title, source, content } = block
  if (type !== 'document' && type !== 'search_result') return undefined
  const inner = isRecord(source) ? (source.type === 'text' ? source.data : source.content) : content
  const texts = [inner].flat().flatMap((item) => asString(isRecord(item) ? item.text : item) ?? [])
  const lines = texts.length === 0 ? [] : [title, source, ...texts].flatMap((line) => asString(line) ?? [])
  return [createOpaquePart(block, location, lines.join('\n'))]
}

function parseAssistantBlock(block: JsonObject, location: PartLocation): Part[] | undefined {
  const type = asString(block.type) ?? ''
  if (isThinkingBlock(block)) {
    const part = createPart('reasoning', asString(block.thinking) ?? '', extendLocation(location, 'thinking'))
    return [addPartTokens(part, estimateEncryptedTokens(block.data))]
  }
  if (type.endsWith('tool_result')) {
    const failed = block.is_error === true || asString(asRecord(block.content).type)?.endsWith('_error')
    const resultLocation = { ...location, callId: asString(block.tool_use_id) ?? '', failed }
    return [createServerToolPart('result', block, formatResult(block.content), resultLocation)]
  }
  if (!type.endsWith('tool_use')) return undefined
  const inputLocation = {
    ...extendLocation(location, 'input'),
    callId: asString(block.id),
    tool: asString(block.name),
    locked: type !== 'tool_use',
    // Code execution can call the client's tools, so a server tool's result may come turns later.
    open: type !== 'tool_use',
  }
  return [createJsonPart('call', block.input ?? {}, inputLocation)]
}

/** Returns the names of the tools that `block` makes available. */
function findLoadedTools({ type, content, tool }: JsonObject): string[] {
  if (type === 'tool_addition') return asRecord(tool).type === 'tool_reference' ? [String(asRecord(tool).name)] : []
  const references = type === 'tool_search_tool_result' ? asRecord(content).tool_references : content
  return filterRecords(references).flatMap((block) =>
    block.type === 'tool_reference' ? [String(block.tool_name)] : [],
  )
}

/** Returns a key for any other state that `block` sets. Only an identical block supersedes it. */
function findPersistentKey({ type, tool, file_id: fileId }: JsonObject): string[] {
  if (type === 'tool_addition' || type === 'tool_removal') return [`${type}:${JSON.stringify(tool)}`]
  return type === 'container_upload' ? [`${type}:${String(fileId)}`] : []
}

const deferredTokensByList = new WeakMap<object, { toolCount: number; tokensByName: Map<unknown, number> }>()

function estimateDeferredToolTokens({ tools }: JsonObject, name: string): number {
  if (!Array.isArray(tools)) return 0
  // A library caller may have appended tools to the same list.
  if (deferredTokensByList.get(tools)?.toolCount !== tools.length) {
    const deferredTools = filterRecords(tools).filter((tool) => tool.defer_loading)
    const tokensByName = new Map(deferredTools.map((tool) => [tool.name, estimateSchemaTokens(tool)]))
    deferredTokensByList.set(tools, { toolCount: tools.length, tokensByName })
  }
  return deferredTokensByList.get(tools)!.tokensByName.get(name) ?? 0
}
