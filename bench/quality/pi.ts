import { convertToLlm, findCutPoint, serializeConversation, shouldCompact } from '@earendil-works/pi-coding-agent'
import { countO200kTokens } from '../../test/kit/true-load.ts'
import type { Body } from '../../test/kit/wire-messages.ts'
import { countMessageTokens, countToolTokens, parseMessage } from './message.ts'
import type { CompactionMethod } from './score.ts'

const SCRIPTED_SUMMARY = 'The work so far is summarised in this sentence. '.repeat(60)

function toSessionEntry(message: Body, index: number): Body {
  const { role, texts, reasoning, calls, results } = parseMessage(message)
  const content = [
    ...reasoning.map((thinking) => ({ type: 'thinking', thinking })),
    ...[...texts, ...results.map((result) => result.text)].map((text) => ({ type: 'text', text })),
    ...calls.map(({ id, name, arguments: json }) => ({
      type: 'toolCall',
      id,
      name,
      arguments: json.startsWith('{') ? JSON.parse(json) : { input: json },
    })),
  ]
  return { type: 'message', id: String(index), message: { role: role === 'tool' ? 'toolResult' : role, content } }
}

/** Uses pi's own trigger, cut point and summary request. Its default token settings exceed the budgets, so they are scaled. */
export const replayPiCompaction: CompactionMethod = (session, budget) => {
  const settings = { enabled: true, reserveTokens: budget / 4, keepRecentTokens: budget * 0.3 }
  const entries = session.messages.map(toSessionEntry)
  const systemCount = session.messages.findIndex(({ role }: Body) => role !== 'system')
  let firstKeptIndex = systemCount
  let summaryMessages: Body[] = []
  return async (messageCount) => {
    const buildMessages = (): Body[] => [
      ...session.messages.slice(0, systemCount),
      ...summaryMessages,
      ...session.messages.slice(firstKeptIndex, messageCount),
    ]
    let summaryTokens = 0
    if (shouldCompact(countToolTokens(session) + countMessageTokens(buildMessages()), budget, settings)) {
      const cutIndex = findCutPoint(
        entries,
        firstKeptIndex,
        messageCount,
        settings.keepRecentTokens,
      ).firstKeptEntryIndex
      if (cutIndex > firstKeptIndex) {
        const summarized = convertToLlm(entries.slice(firstKeptIndex, cutIndex).map(({ message }: Body) => message))
        summaryTokens = countO200kTokens(serializeConversation(summarized)) + countMessageTokens(summaryMessages)
        summaryMessages = [{ role: 'user', content: `Summary up to message ${cutIndex}. ${SCRIPTED_SUMMARY}` }]
        firstKeptIndex = cutIndex
      }
    }
    return { body: { ...session, messages: buildMessages() }, summaryTokens }
  }
}
