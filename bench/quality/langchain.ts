import {
  AIMessage,
  HumanMessage,
  SystemMessage,
  ToolMessage,
  trimMessages,
  type BaseMessage,
} from '@langchain/core/messages'
import { ClearToolUsesEdit } from 'langchain'
import type { Body } from '../../test/kit/wire-messages.ts'
import { TRIM_OPTIONS } from '../programs/methods.js'
import { countMessageTokens, countToolTokens, parseMessage } from './message.ts'
import type { CompactionMethod } from './score.ts'

/** The result's id is `index`, by which the original is found again. */
function toLangChainMessage(message: Body, index: number): BaseMessage {
  const { role, fullText: content, calls } = parseMessage(message)
  const id = String(index)
  if (role === 'tool') return new ToolMessage({ id, content, tool_call_id: message.tool_call_id })
  if (role === 'assistant')
    return new AIMessage({ id, content, tool_calls: calls.map((call) => ({ id: call.id, name: call.name, args: {} })) })
  return role === 'system' ? new SystemMessage({ id, content }) : new HumanMessage({ id, content })
}

export const replayTrimMessages: CompactionMethod = (session, budget) => {
  const convertedMessages: BaseMessage[] = session.messages.map(toLangChainMessage)
  const getOriginals = (messages: BaseMessage[]): Body[] => messages.map(({ id }) => session.messages[Number(id)])
  return async (messageCount) => {
    // `trimMessages` recounts the list for each message that it drops, so those that cannot fit are omitted beforehand.
    let suffixTokens = 0
    const startIndex = session.messages
      .slice(0, messageCount)
      .findLastIndex((message: Body) => (suffixTokens += parseMessage(message).tokens) > budget)
    const candidates = convertedMessages
      .slice(0, messageCount)
      .filter((message, index) => index >= startIndex || (index === 0 && message.type === 'system'))
    const keptMessages = await trimMessages(candidates, {
      ...TRIM_OPTIONS,
      maxTokens: budget - countToolTokens(session),
      tokenCounter: (messages) => countMessageTokens(getOriginals(messages)),
    })
    return { body: { ...session, messages: getOriginals(keptMessages.filter(Boolean)) } }
  }
}

export const replayClearToolUses: CompactionMethod = (session, budget) => {
  const edit = new ClearToolUsesEdit({
    trigger: { tokens: Math.floor(budget * 0.8) - countToolTokens(session) },
    keep: { messages: 3 },
  })
  // A placeholder for a cleared result has no id.
  const placeholders = new WeakMap<BaseMessage, Body>()
  const toChatMessage = (message: BaseMessage): Body =>
    message.id === undefined
      ? placeholders.getOrInsertComputed(message, () => ({
          role: 'tool',
          tool_call_id: (message as ToolMessage).tool_call_id,
          content: message.content,
        }))
      : session.messages[Number(message.id)]
  const countTokens = (messages: BaseMessage[]): number => countMessageTokens(messages.map(toChatMessage))
  const messages: BaseMessage[] = []
  let nextIndex = 0
  return async (messageCount) => {
    for (; nextIndex < messageCount; nextIndex++)
      messages.push(toLangChainMessage(session.messages[nextIndex], nextIndex))
    await edit.apply({ messages, model: undefined as never, countTokens })
    return { body: { ...session, messages: messages.map(toChatMessage) } }
  }
}
