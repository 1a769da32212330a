import type { Body } from './wire-messages.ts'

interface Turn {
  role: string
  blocks: any[]
  messageIndex: number
}

const toBlocks = (content: any): any[] =>
  typeof content === 'string' ? [{ type: 'text', text: content }] : (content ?? [])
const withNestedBlocks = (block: any): any[] =>
  block.type === 'tool_result' && Array.isArray(block.content) ? [...block.content, block] : [block]
const isThinking = (block: any): boolean => block?.type === 'thinking' || block?.type === 'redacted_thinking'
const isResult = (block: any): boolean => block.type === 'tool_result'
const isBlankText = (block: any): boolean => block.type === 'text' && !block.text?.trim()

/** The API merges adjacent messages of one role before it checks them. */
function mergeTurns(body: Body): Turn[] {
  const turns: Turn[] = []
  for (const [messageIndex, { role, content }] of (body.messages ?? []).entries()) {
    if (turns.at(-1)?.role !== role) turns.push({ role, blocks: [], messageIndex })
    for (const block of toBlocks(content)) turns.at(-1)!.blocks.push(block)
  }
  return turns
}

function* findPairingViolations(turns: Turn[]): Generator<string> {
  let openCallIds = new Set<string>()
  const runningCallIds = new Set<string>()
  const serverCallIds = new Set<string>()
  for (const { role, blocks, messageIndex } of turns) {
    for (const [index, block] of blocks.entries()) {
      if (block.type === 'server_tool_use' || block.type === 'mcp_tool_use') serverCallIds.add(block.id)
      const serverCallId = block.type?.endsWith('_tool_result') ? block.tool_use_id : block.caller?.tool_id
      if (serverCallId && !serverCallIds.has(serverCallId))
        yield `orphan-result: message ${messageIndex} lacks its server call`
      if (!isResult(block)) continue
      const isExpected = openCallIds.delete(block.tool_use_id) || runningCallIds.delete(block.tool_use_id)
      if (role !== 'user' || !isExpected) yield `orphan-result: message ${messageIndex} answers no open call`
      if (block.status === 'running') runningCallIds.add(block.tool_use_id)
      const types = new Set(toBlocks(block.content).map(({ type }) => type))
      if (types.size > 1 && (types.has('tool_reference') || types.has('search_result')))
        yield `mixed-result: message ${messageIndex} mixes the block types ${[...types]}`
      if (index > 0 && !isResult(blocks[index - 1]))
        yield `results-first: message ${messageIndex} has a result after other content`
    }
    for (const id of openCallIds) yield `unanswered-call: ${id} has no result in message ${messageIndex}`
    const calls = blocks.filter((block) => block.type === 'tool_use')
    openCallIds = new Set(calls.map((call) => call.id))
    if (calls.some(({ input }) => typeof input !== 'object' || input === null || Array.isArray(input)))
      yield `arguments: a call in message ${messageIndex} has an input that is not an object`
  }
  for (const id of openCallIds) yield `unanswered-call: ${id} has no result at the end`
}

function* findOrderViolations(turns: Turn[], body: Body): Generator<string> {
  for (const [index, { role, messageIndex }] of turns.entries()) {
    if (role !== 'system') continue
    const before = turns[index - 1]
    if (before?.role !== 'user' && !before?.blocks.at(-1)?.type.endsWith('_tool_result'))
      yield `system: message ${messageIndex} does not follow a user turn`
    if (turns[index + 1]?.role === 'user') yield `system: message ${messageIndex} does not precede an assistant turn`
  }
  if (turns.at(-1)?.role === 'assistant') yield 'prefill: the list ends on an assistant message'
  const promptIndex = turns.findLastIndex(({ role, blocks }) => role === 'user' && !blocks.some(isResult))
  const turnStart = turns.slice(promptIndex + 1).find(({ role }) => role === 'assistant')
  if (body.thinking?.type === 'enabled' && turnStart && !isThinking(turnStart.blocks[0]))
    yield `thinking: the last turn, from message ${turnStart.messageIndex}, does not open with a thinking block`
}

function* findCacheViolations(turns: Turn[], body: Body): Generator<string> {
  const blocks = turns.flatMap((turn) => turn.blocks.flatMap(withNestedBlocks))
  const breakpointHolders = [...(body.tools ?? []), ...toBlocks(body.system), ...blocks, body].filter(
    (item) => item.cache_control,
  )
  if (breakpointHolders.length > 4) yield `cache: ${breakpointHolders.length} breakpoints`
  if (breakpointHolders.some((block) => isThinking(block) || isBlankText(block)))
    yield 'cache: on thinking or empty text'
  const hasLongTtl = breakpointHolders.map((item) => item.cache_control.ttl === '1h')
  if (hasLongTtl.some((isLong, index) => isLong && hasLongTtl[index - 1] === false))
    yield 'cache: 1 hour after 5 minutes'
}

export function* findAnthropicViolations(body: Body): Generator<string> {
  for (const [messageIndex, { role, content, output_config: outputConfig }] of (body.messages ?? []).entries()) {
    const blocks = toBlocks(content)
    if (!['user', 'assistant', 'system'].includes(role)) yield `role: message ${messageIndex} has the role ${role}`
    if ((blocks.length === 0 && !outputConfig) || blocks.flatMap(withNestedBlocks).some(isBlankText))
      yield `empty: message ${messageIndex} has empty content`
  }
  const turns = mergeTurns(body)
  yield* findPairingViolations(turns)
  yield* findOrderViolations(turns, body)
  yield* findCacheViolations(turns, body)
}
