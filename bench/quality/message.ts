// Parses Chat messages for scoring. It shares no code with the product, so that the scores are independent of it.
import { countLoad, countO200kTokens } from '../../test/kit/true-load.ts'
import { parseWireMessages, type Body, type WireMessage } from '../../test/kit/wire-messages.ts'
import { sum } from '../harness/statistics.ts'

const MIN_SENTENCE_LENGTH = 12
const INJECTED_TEXT_PATTERN =
  /^\s*(?:<[a-z]+[-_ ][\w -]+>|<skill>|# AGENTS\.md instructions|Base directory for this skill|\[Request interrupted|This session is being continued)/

export interface ParsedMessage extends WireMessage {
  readonly tokens: number
  /** Everything that a model reads in the message, with call arguments decoded. */
  readonly fullText: string
  readonly json: string
}

const parsedMessages = new WeakMap<object, ParsedMessage>()

export function parseMessage(message: Body): ParsedMessage {
  return parsedMessages.getOrInsertComputed(message, () => {
    const body = { messages: [message] }
    const wireMessage = parseWireMessages('chat', body)[0]!
    const { texts, reasoning, calls, results } = wireMessage
    const argumentValues = calls.flatMap((call) => decodeArguments(call.arguments))
    return {
      ...wireMessage,
      fullText: [...texts, ...reasoning, ...argumentValues, ...results.map(({ text }) => text)].join('\n'),
      tokens: countLoad('chat', body, countO200kTokens).tokens,
      json: JSON.stringify(message),
    }
  })
}

export const sumTokens = (messages: readonly ParsedMessage[]): number => sum(messages.map(({ tokens }) => tokens))
export const countMessageTokens = (messages: readonly Body[]): number => sumTokens(messages.map(parseMessage))
export const countToolTokens = ({ tools }: Body): number => countLoad('chat', { tools }, countO200kTokens).tokens

const collectLeafValues = (value: unknown): string[] =>
  typeof value === 'object' ? Object.values(value ?? {}).flatMap(collectLeafValues) : [String(value)]

function decodeArguments(json: string): string[] {
  try {
    return collectLeafValues(JSON.parse(json))
  } catch {
    return [json]
  }
}

/** Returns the texts of a user message, without those that look injected by the agent. */
export function extractUserTexts({ role, texts }: ParsedMessage): string[] {
  if (role !== 'user') return []
  return texts
    .flatMap((text) => text.split(/<system-reminder>[^]*?<\/system-reminder>/))
    .map((text) => text.trim())
    .filter((text) => text !== '' && !INJECTED_TEXT_PATTERN.test(text))
}

export const splitSentences = (text: string): string[] =>
  text
    .split(/\n|(?<=[.!?])\s|(?<=[。！？])/)
    .map((sentence) => sentence.trim())
    .filter((sentence) => sentence.length >= MIN_SENTENCE_LENGTH || /\p{Script=Han}{4}/u.test(sentence))
