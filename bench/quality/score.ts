import type { Body } from '../../test/kit/wire-messages.ts'
import { findViolations } from '../../test/kit/wire-rules.ts'
import type { Usage } from '../harness/servers.ts'
import { countToolTokens, parseMessage, sumTokens, type ParsedMessage } from './message.ts'
import type { Step } from './steps.ts'

const CACHED_TOKEN_PRICE = 0.1
/** A result that keeps this many leading characters counts as present: a clipped one does, and a stub does not. */
const RESULT_PREFIX_LENGTH = 40

export interface FitResult {
  /** Undefined if the method refused the request. */
  readonly body: Body | undefined
  /** The input tokens of any summary request. */
  readonly summaryTokens?: number
}

/** Starts a replay of `session`. The returned function fits its first `messageCount` messages, in increasing order. */
export type CompactionMethod = (session: Body, budget: number) => (messageCount: number) => Promise<FitResult>

/** The scores of one request. A score is undefined if it does not apply. */
export interface StepScore {
  readonly usable: number
  readonly userText: number | undefined
  readonly recent: number | undefined
  readonly cost: number | undefined
}

export const computeInputCost = ({ input, cached }: Usage): number => input - (1 - CACHED_TOKEN_PRICE) * cached

export async function scoreSession(
  method: CompactionMethod,
  { session, budget, steps }: { session: Body; budget: number; steps: readonly Step[] },
): Promise<StepScore[]> {
  const fit = method(session, budget)
  const scores: StepScore[] = []
  let previousMessages: ParsedMessage[] = []
  for (const step of steps) {
    const { body, summaryTokens = 0 } = await fit(step.messageCount)
    const messages: ParsedMessage[] = body?.messages.map(parseMessage) ?? []
    if (step.kind === 'scored') {
      const isUsable = body !== undefined && isValid(body, session, budget) && hasRequiredContent(messages, step)
      const cost = body && summaryTokens + computeInputCost(computeUsage(body, messages, previousMessages))
      scores.push({ usable: Number(isUsable), ...scoreRetention(isUsable ? messages : [], step), cost })
    }
    if (body) previousMessages = messages
  }
  return scores
}

function scoreRetention(messages: readonly ParsedMessage[], { earlierUserSentences, recentMessages }: Step) {
  const requestText = messages.map(({ fullText }) => fullText).join('\n')
  const keptSentences = earlierUserSentences.filter((sentence) => requestText.includes(sentence))
  const sentJson = new Set(messages.map(({ json }) => json))
  const keptMessages = recentMessages.filter(({ json }) => sentJson.has(json))
  return {
    userText: earlierUserSentences.length > 0 ? keptSentences.length / earlierUserSentences.length : undefined,
    recent: recentMessages.length > 0 ? sumTokens(keptMessages) / sumTokens(recentMessages) : undefined,
  }
}

function computeUsage(body: Body, messages: ParsedMessage[], previousMessages: ParsedMessage[]): Usage {
  const changedIndex = messages.findIndex(({ json }, index) => json !== previousMessages[index]?.json)
  const cachedMessages = changedIndex < 0 ? messages : messages.slice(0, changedIndex)
  const toolTokens = countToolTokens(body)
  return { input: toolTokens + sumTokens(messages), cached: toolTokens + sumTokens(cachedMessages) }
}

const isValid = (body: Body, session: Body, budget: number): boolean =>
  countToolTokens(body) + sumTokens(body.messages.map(parseMessage)) <= budget &&
  JSON.stringify(body.tools) === JSON.stringify(session.tools) &&
  findViolations('chat', body).length === 0

function hasRequiredContent(messages: readonly ParsedMessage[], step: Step): boolean {
  const userMessages = messages.filter(({ role }) => role === 'user')
  const results = messages.flatMap((message) => message.results)
  return (
    step.systemMessages.every(({ json }, index) => messages[index]?.json === json) &&
    step.newestUserTexts.every((text) => userMessages.some(({ fullText }) => fullText.includes(text))) &&
    step.newestResults.every(({ id, text }) =>
      results.some((result) => result.id === id && result.text.startsWith(text.slice(0, RESULT_PREFIX_LENGTH))),
    )
  )
}
