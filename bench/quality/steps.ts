import type { Body } from '../../test/kit/wire-messages.ts'
import {
  countMessageTokens,
  countToolTokens,
  extractUserTexts,
  parseMessage,
  splitSentences,
  type ParsedMessage,
} from './message.ts'

/** One request of a replay, and what its fitted form is expected to contain. */
export interface Step {
  readonly messageCount: number
  /** `irreducible`: the system prompt, the tools and the newest user text alone exceed the budget. */
  readonly kind: 'fits' | 'irreducible' | 'scored'
  readonly systemMessages: readonly ParsedMessage[]
  readonly newestUserTexts: readonly string[]
  readonly newestResults: ParsedMessage['results']
  readonly earlierUserSentences: readonly string[]
  /** The newest whole messages that fit in a quarter of the budget. */
  readonly recentMessages: readonly ParsedMessage[]
}

/** Returns one step for each assistant message of `session`. */
export function createSteps(session: Body, budget: number): Step[] {
  const messages: ParsedMessage[] = session.messages.map(parseMessage)
  const systemCount = messages.findIndex(({ role }) => role !== 'system')
  const prefixTokens = [countToolTokens(session)]
  for (const { tokens } of messages) prefixTokens.push(prefixTokens.at(-1)! + tokens)

  const steps: Step[] = []
  const earlierUserSentences = new Set<string>()
  let newestUserTexts: string[] = []
  for (const [messageCount, nextMessage] of messages.entries()) {
    const userTexts = extractUserTexts(nextMessage)
    if (userTexts.length > 0) {
      for (const sentence of newestUserTexts.flatMap(splitSentences)) earlierUserSentences.add(sentence)
      newestUserTexts = userTexts
    }
    if (nextMessage.role !== 'assistant' || messageCount <= systemCount) continue
    const history = messages.slice(0, messageCount)
    const requestTokens = prefixTokens[messageCount]!
    const userTokens = countMessageTokens(newestUserTexts.map((content) => ({ role: 'user', content })))
    const isIrreducible = prefixTokens[systemCount]! + userTokens > budget
    const lastAssistantIndex = history.findLastIndex(({ role }) => role === 'assistant')
    steps.push({
      messageCount,
      kind: requestTokens <= budget ? 'fits' : isIrreducible ? 'irreducible' : 'scored',
      systemMessages: messages.slice(0, systemCount),
      newestUserTexts,
      newestResults: history.slice(lastAssistantIndex).flatMap(({ results }) => results),
      earlierUserSentences: [...earlierUserSentences],
      recentMessages: history.filter((_, index) => requestTokens - prefixTokens[index]! <= budget / 4),
    })
  }
  return steps
}
