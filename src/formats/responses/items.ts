import type { HistoryMessage, Part } from '../../core/history.ts'
import { asRecord, asString, filterRecords, omitFields, type JsonObject } from '../../core/json.ts'
import { createPart, type PartLocation } from '../../core/parts.ts'
import {
  createImagePart,
  createOpaquePart,
  createUnknownRoleError,
  estimateSchemaTokens,
  parseContent,
  parseToolResult,
} from '../content.ts'
import { createServerToolPart, formatResult } from '../server-tools.ts'
import type { MessageContext, ParsedMessage } from '../wire-format.ts'

const ARGUMENT_KEYS = ['arguments', 'action', 'code', 'queries']
const NON_ARGUMENT_KEYS = ['type', 'id', 'status', 'container_id', 'output', 'outputs', 'results', 'result', 'error']

/** The location of an item that is kept or folded whole. */
const locateItem = (origin: number): PartLocation => ({ origin, path: ['type'], locked: true })

export function parseItem(item: JsonObject, context: MessageContext): ParsedMessage {
  const type = asString(item.type) ?? (item.role === undefined && 'id' in item ? 'item_reference' : 'message')
  const { id } = context
  const contentLocation = { origin: id, path: ['content'] }
  const createSystemItem = (persistentKeys?: string[]): ParsedMessage => ({
    role: 'system',
    parts: [createOpaquePart(item, locateItem(id))],
    persistentKeys,
  })
  switch (type) {
    case 'message':
      if (item.role === 'assistant')
        return createModelItem(item, parseContent(item.content, 'assistantText', contentLocation), context)
      if (item.role === 'user') return { role: 'user', parts: parseContent(item.content, 'user', contentLocation) }
      if (item.role !== 'system' && item.role !== 'developer') throw createUnknownRoleError('input', id, item.role)
      return { role: 'system', parts: parseContent(item.content, 'injectedText', contentLocation) }
    case 'agent_message':
      return parseAgentMessage(item, contentLocation)
    case 'configuration_update':
      return createSystemItem(findUpdatedSettings(item))
    case 'reasoning_deadline':
    case 'compaction_trigger':
      return createSystemItem([type])
    case 'current_time_reminder':
      return createSystemItem()
    case 'compaction':
      return { ...createModelItem(item, [createOpaquePart(item, locateItem(id))], context), endsHead: true }
  }
  // Such as `additional_tools`. Only an identical item supersedes it.
  if (item.role === 'developer' || item.role === 'system')
    return createSystemItem([JSON.stringify(omitFields(item, ['id']))])
  if (!type.endsWith('_output') && !type.endsWith('_response'))
    return createModelItem(item, parseServerCall(item, type, id) ?? [parseModelOutput(item, type, id)], context)

  const parts = parseToolOutput(item, id)
  const persistentKeys = type === 'tool_search_output' ? findToolKeys(item.tools) : undefined
  // The output of a tool that the server ran is in the middle of the model's response.
  if (item.execution === 'server') return { role: 'assistant', parts, continuesPrevious: true, persistentKeys }
  return { role: 'tool', parts, persistentKeys }
}

/** The items of one response stay together: the API rejects an item that has an id but lacks its reasoning item. */
function createModelItem(item: JsonObject, parts: Part[], { previous }: MessageContext): ParsedMessage {
  const followsReasoning = previous?.continuesPrevious && item.type !== 'reasoning' && item.id !== undefined
  const continuesPrevious =
    previous?.role === 'assistant' && (parts.at(-1)?.kind === 'call' || !isMessageItem(previous) || followsReasoning)
  return { role: 'assistant', parts, continuesPrevious }
}

const isMessageItem = ({ parts }: HistoryMessage): boolean => parts.every((part) => part.path[0] === 'content')

/** A message from another agent is the recipient's task, unless it is a report from one of its own subagents. */
function parseAgentMessage({ author, recipient, content }: JsonObject, location: PartLocation): ParsedMessage {
  const isReport = String(author).startsWith(`${String(recipient)}/`)
  const isEncrypted = (block: JsonObject): boolean => block.type === 'encrypted_content'
  const parts = parseContent(content, isReport ? 'injectedText' : 'user', location, (block, blockLocation) =>
    isEncrypted(block) ? [{ ...createOpaquePart(block, blockLocation), kind: 'reasoning', locked: true }] : undefined,
  )
  // The newest report is retained as an item, so that it keeps its author.
  if (isReport) return { role: 'user', parts, persistentKeys: ['agent-report'] }
  // A checkpoint cannot quote an encrypted task.
  return { role: 'user', parts, persistentKeys: filterRecords(content).some(isEncrypted) ? ['agent-task'] : undefined }
}

function findUpdatedSettings({ type: _type, id: _id, tools, ...settings }: JsonObject): string[] {
  const keys = Object.entries(settings).flatMap(([group, values]) =>
    Object.keys(asRecord(values)).map((name) => `${group}.${name}`),
  )
  // A tool update can be incremental, so only an identical one supersedes it.
  return tools === undefined ? keys : [...keys, JSON.stringify(tools)]
}

const findToolKeys = (tools: unknown, prefix: string = 'tool:'): string[] =>
  filterRecords(tools).flatMap((tool) => {
    const key = prefix + String(tool.name ?? tool.server_label ?? tool.type)
    return tool.type === 'namespace' ? findToolKeys(tool.tools, `${key}.`) : [key]
  })

/** Parses an item that holds both a call that the server executed and its result. Returns undefined for other items. */
function parseServerCall(item: JsonObject, type: string, origin: number): Part[] | undefined {
  if (!type.endsWith('_call') || typeof item.call_id === 'string') return undefined
  const { output, outputs, results, result, error, status } = item
  const approvalId = asString(item.approval_request_id)
  const failed = Boolean(error) || status === 'failed'
  const location = { ...locateItem(origin), callId: approvalId ?? `item:${origin}` }
  const resultText = formatResult([error, output, outputs, results, result]) || (asString(status) ?? '')
  // The call's own part has the load of its arguments.
  const measuredFields = approvalId === undefined ? omitFields(item, ARGUMENT_KEYS) : item
  const resultPart =
    type === 'image_generation_call' && typeof result === 'string'
      ? createImagePart(item, location)
      : createServerToolPart('result', measuredFields, resultText, { ...location, failed })
  // An approved MCP call is the result of its approval request.
  if (approvalId !== undefined) return [resultPart]
  const callText = asString(item.arguments) ?? JSON.stringify(item.action ?? omitFields(item, NON_ARGUMENT_KEYS))
  return [createPart('call', callText, { ...location, tool: asString(item.name) ?? type }), resultPart]
}

/** Parses an item that the model produced, other than a message. */
function parseModelOutput(item: JsonObject, type: string, origin: number): Part {
  const itemLocation = locateItem(origin)
  if (type === 'reasoning') {
    const blocks = filterRecords([item.summary, item.content].flat())
    const text = blocks.flatMap((block) => asString(block.text) ?? []).join('\n')
    return { ...createOpaquePart(item, itemLocation, text), kind: 'reasoning' }
  }
  const callId = asString(type === 'mcp_approval_request' ? item.id : item.call_id)
  if (callId === undefined) return createOpaquePart(item, itemLocation)

  const key = 'input' in item ? 'input' : 'arguments'
  const editableText = asString(item[key])
  const input = item.action ?? item.actions ?? item.operation ?? item[key] ?? {}
  // A program can call the client's tools, so its output, like that of an async call, may come turns later.
  const open = item.async === true || type === 'program'
  const location = {
    origin,
    path: [key],
    callId,
    tool: asString(item.name) ?? type,
    open,
    locked: editableText === undefined,
  }
  return createPart('call', editableText ?? asString(item.code) ?? JSON.stringify(input), location)
}

function parseToolOutput(item: JsonObject, origin: number): Part[] {
  const { type, output } = item
  // A `local_shell_call_output` has the call's id in `id`.
  const callId = asString(item.call_id ?? item.approval_request_id ?? item.id) ?? ''
  const location = { origin, path: ['output'], callId, failed: item.status === 'failed' || undefined }
  const parts: Part[] = []
  if (typeof output === 'string' || type === 'function_call_output' || type === 'custom_tool_call_output') {
    parts.push(...parseToolResult(output, location))
  } else if (type === 'shell_call_output' && Array.isArray(output)) {
    for (const [index, chunk] of output.entries()) {
      const outcome = asRecord(asRecord(chunk).outcome)
      const failed = location.failed || outcome.type === 'timeout' || Boolean(outcome.exit_code)
      for (const key of ['stdout', 'stderr'])
        parts.push(
          ...parseContent(asString(asRecord(chunk)[key]), 'result', {
            ...location,
            failed,
            path: ['output', index, key],
          }),
        )
    }
  } else if (type === 'mcp_approval_response') {
    const text = formatResult([item.approve ? 'approved' : 'denied', item.reason])
    parts.push(createServerToolPart('result', item, text, { ...location, failed: !item.approve }))
  } else if (typeof item.result === 'string') {
    parts.push(createPart('result', item.result, { ...location, path: ['result'] }))
  }
  if (parts.length > 0) return parts
  const part = createOpaquePart(output ?? item, { ...location, locked: true })
  return [item.tools ? { ...part, load: { ...part.load, tokens: estimateSchemaTokens(item.tools) } } : part]
}
