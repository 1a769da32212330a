import { pruneMessages, type ModelMessage } from 'ai'
import type { Body } from '../../test/kit/wire-messages.ts'
import { parseMessage } from './message.ts'
import type { CompactionMethod } from './score.ts'

/** `pruneMessages` preserves unknown fields, so the result carries the `original`. */
function toModelMessage(original: Body): ModelMessage {
  const { role, texts, reasoning, calls, results } = parseMessage(original)
  const parts = [
    ...reasoning.map((text) => ({ type: 'reasoning', text })),
    ...texts.filter(Boolean).map((text) => ({ type: 'text', text })),
    ...calls.map(({ id, name }) => ({ type: 'tool-call', toolCallId: id, toolName: name, input: {} })),
    ...results.map(({ id, text }) => ({
      type: 'tool-result',
      toolCallId: id,
      toolName: '',
      output: { type: 'text', value: text },
    })),
  ]
  return { role, content: role === 'system' || role === 'user' ? texts.join('\n') || ' ' : parts, original } as never
}

function toChatMessage({ role, content, original }: Body): Body {
  if (role !== 'assistant') return original
  const calls = original.tool_calls?.filter((call: Body) => content.some((part: Body) => part.toolCallId === call.id))
  const hasReasoning = content.some((part: Body) => part.type === 'reasoning')
  return {
    ...original,
    tool_calls: calls?.length ? calls : undefined,
    reasoning_content: hasReasoning ? original.reasoning_content : undefined,
  }
}

export const replayPruneMessages: CompactionMethod = (session) => {
  const modelMessages: ModelMessage[] = session.messages.map(toModelMessage)
  return async (messageCount) => {
    const prunedMessages = pruneMessages({
      messages: modelMessages.slice(0, messageCount),
      reasoning: 'before-last-message',
      toolCalls: 'before-last-2-messages',
      emptyMessages: 'remove',
    })
    return { body: { ...session, messages: prunedMessages.map(toChatMessage) } }
  }
}
