// Recorded sessions, converted to Chat Completions: the only format that every peer accepts.
import { globSync, readFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import {
  getSystemTexts,
  parseWireMessages,
  type Api,
  type Body,
  type WireMessage,
} from '../../test/kit/wire-messages.ts'

const IMAGE_PLACEHOLDER = { type: 'image_url', image_url: { url: 'data:image/png;base64,' } }

/** Reads the request bodies under `directory`. Files with the same name are one session, and the Chat body is used. */
export function readRecordedSessions(directory: string): Body[] {
  const sessionsByName = new Map<string, Body>()
  for (const path of globSync('**/*.json', { cwd: directory })) {
    const body = JSON.parse(new TextDecoder().decode(readFileSync(join(directory, path))))
    if (!Array.isArray(body?.messages ?? body?.input ?? body?.contents))
      throw new Error(`${path} is not a request body: it has no "messages", "input" or "contents" list`)
    const api = detectApi(body)
    if (api === 'chat') sessionsByName.set(basename(path), body)
    else sessionsByName.getOrInsertComputed(basename(path), () => convertToChat(api, body))
  }
  if (sessionsByName.size === 0) throw new Error(`${directory} contains no .json file`)
  return [...sessionsByName.keys()].toSorted().map((name) => sessionsByName.get(name))
}

export function detectApi(body: Body): Api {
  if (!body.messages) return body.contents ? 'gemini' : 'responses'
  const blocks = body.messages.flatMap((message: Body) => (Array.isArray(message.content) ? message.content : []))
  const hasAnthropicBlock = blocks.some((block: Body) => ['tool_use', 'thinking', 'image'].includes(block.type))
  return body.system || hasAnthropicBlock ? 'anthropic' : 'chat'
}

function convertToChat(api: Api, body: Body): Body {
  const mergedMessages: WireMessage[] = []
  for (const message of parseWireMessages(api, body)) {
    const previous = mergedMessages.at(-1)
    if (previous?.role === 'assistant' && message.role === 'assistant') {
      previous.texts.push(...message.texts)
      previous.reasoning.push(...message.reasoning)
      previous.calls.push(...message.calls)
    } else mergedMessages.push(message)
  }
  const systemMessages = getSystemTexts(body).map((content) => ({ role: 'system', content }))
  const messages = [...systemMessages, ...mergedMessages.flatMap(toChatMessages)]
  return { model: body.model, tools: body.tools, messages }
}

function toChatMessages({ role, texts, reasoning, calls, results, images }: WireMessage): Body[] {
  if (role === 'assistant') {
    const toolCalls = calls.map(({ id, ...call }) => ({ id, type: 'function', function: call }))
    return [
      {
        role,
        content: texts.join('\n'),
        reasoning_content: reasoning.join('\n') || undefined,
        tool_calls: calls.length > 0 ? toolCalls : undefined,
      },
    ]
  }
  const content = [...texts.map((text) => ({ type: 'text', text })), ...Array(images).fill(IMAGE_PLACEHOLDER)]
  return [
    ...results.map(({ id, text }) => ({ role: 'tool', tool_call_id: id, content: text })),
    ...(content.length > 0 ? [{ role: role === 'tool' ? 'user' : role, content }] : []),
  ]
}

/** Returns the message count of each request in a Chat or Messages session: one before each assistant message. */
export const findRequestLengths = ({ messages }: Body): number[] =>
  [...messages.keys()].filter((index) => index > 0 && messages[index].role === 'assistant')

/** Concatenates `sessions`, repeating them if needed, to at most `maxMessageCount` messages that end in a tool result. */
export function concatenateSessions(sessions: readonly Body[], maxMessageCount: number): Body {
  const source = sessions.flatMap(({ messages }) => messages.filter(({ role }: Body) => role !== 'system'))
  const messages = Array.from({ length: maxMessageCount + 1 }, (_, index) => source[index % source.length])
  const endIndex = findRequestLengths({ messages }).findLast((index) => messages[index - 1].role === 'tool')
  return { model: 'mock-1', messages: messages.slice(0, endIndex) }
}
