// The rules of the strictest providers. This checker shares no code with the product that it tests.
import { getSentList, parseWireMessages, type Api, type Body } from './wire-messages.ts'
import { findAnthropicViolations } from './wire-rules-anthropic.ts'
import { findGeminiViolations } from './wire-rules-gemini.ts'

const isBlank = (content: any): boolean =>
  typeof content === 'string' ? content.trim() === '' : (content ?? []).every((part: any) => part.text?.trim() === '')

function* findArgumentViolations(call: { arguments: string }, index: number): Generator<string> {
  try {
    JSON.parse(call.arguments)
  } catch {
    yield `arguments: a call in message ${index} has arguments that are not JSON`
  }
}

function* findLoneSurrogates(value: unknown, path: string): Generator<string> {
  if (typeof value === 'string' && !value.isWellFormed()) yield `surrogate: ${path} holds half of a pair`
  if (typeof value !== 'object' || value === null) return
  for (const [key, inner] of Object.entries(value)) yield* findLoneSurrogates(inner, `${path}.${key}`)
}

function* findChatViolations(body: Body): Generator<string> {
  let openCallIds = new Set<string>()
  for (const [index, message] of getSentList('chat', body).entries()) {
    const { role, content } = message
    const calls = message.tool_calls ?? []
    if (Array.isArray(content) && content.length === 0) yield `empty: message ${index} has an empty content array`
    if (role === 'tool') {
      if (!openCallIds.delete(message.tool_call_id)) yield `orphan-result: message ${index} answers no open call`
      if (typeof content !== 'string' && !content?.every((part: any) => part.type === 'text'))
        yield `tool-content: message ${index} is not text only`
      continue
    }
    for (const id of openCallIds) yield `unanswered-call: ${id} has no result before message ${index}`
    openCallIds = new Set(calls.map((call: any) => call.id))
    if (message.tool_calls?.length === 0) yield `empty: message ${index} has an empty list of calls`
    if (calls.length === 0 && isBlank(content) && !message.refusal) yield `empty: message ${index} has no content`
    for (const call of calls) if (call.function) yield* findArgumentViolations(call.function, index)
  }
  for (const id of openCallIds) yield `unanswered-call: ${id} has no result at the end`
}

function* findResponsesViolations(body: Body): Generator<string> {
  const items = getSentList('responses', body)
  const openCallIds = new Set<string>()
  const asyncCallIds = new Set<string>()
  if (body.previous_response_id && body.conversation) yield 'state: both previous_response_id and conversation'
  for (const [index, item] of items.entries()) {
    if (item.role && !item.tools && isBlank(item.content)) yield `empty: message ${index} has no content`
    if (item.type === 'function_call') yield* findArgumentViolations(item, index)
    if (item.type?.endsWith('_output') && item.call_id !== null) {
      if (!openCallIds.delete(item.call_id ?? item.id) && !hasServerHistory(body))
        yield `orphan-result: item ${index} answers no open call`
    } else if (item.call_id) openCallIds.add(item.call_id)
    if (item.async || item.type === 'program') asyncCallIds.add(item.call_id)
    if (item.caller?.caller_id && !asyncCallIds.has(item.caller.caller_id))
      yield `caller: item ${index} lacks its program`
    if (item.type === 'compaction_trigger' && index < items.length - 1) yield `trigger: item ${index} is not last`
    const next = items[index + 1]
    const hasOutput = next && (next.role ? next.role === 'assistant' : !next.type?.endsWith('_output'))
    if (item.type === 'reasoning' && !hasOutput) yield `reasoning: item ${index} is not followed by an output item`
  }
  for (const id of openCallIds.difference(asyncCallIds)) yield `unanswered-call: ${id} has no result`
}

/** Whether the server holds part of the history. */
const hasServerHistory = (body: Body): boolean =>
  Boolean(body.previous_response_id ?? body.conversation ?? body.cachedContent) ||
  (Array.isArray(body.input) && body.input.some((item: any) => item.type === 'item_reference'))

const RULES = {
  chat: findChatViolations,
  anthropic: findAnthropicViolations,
  responses: findResponsesViolations,
  gemini: findGeminiViolations,
}

/** Returns every rule that `body` violates, as `rule: location`. */
export function findViolations(api: Api, body: Body): string[] {
  const violations = [...RULES[api](body), ...findLoneSurrogates(body, 'body')]
  const hasUserMessage = parseWireMessages(api, body).some(
    ({ role, texts, images }) => role === 'user' && texts.length + images,
  )
  const hasAgentTask = getSentList(api, body).some((item) => item.type === 'agent_message')
  if (!hasUserMessage && !hasAgentTask && !hasServerHistory(body)) violations.push('no-user: no user message remains')
  return violations
}
