// A probe is a test request with the system prompt, tools and parameters of the client's request.
import { isBinaryMedia, SYNTHETIC_ID, type History, type HistoryMessage, type Part } from '../core/history.ts'
import { sumLoads, type Load } from '../core/load.ts'
import { createSyntheticMessage } from '../core/parts.ts'
import { findHeadLength } from '../core/planner/boundaries.ts'

/** The `max_tokens` of most probes. It is the minimum that the Responses API accepts. */
export const PROBE_OUTPUT_TOKENS = 16
export const PROBE_PROMPT = 'Reply with OK.'

const MAX_FILLER_TURN_COUNT = 10
/** One token to a tokenizer, and also to a gateway that counts four characters as a token. */
const TOKEN_FILLER = ' the'
/** Newlines take two bytes each in JSON and few tokens. The letter ends the run, since long runs stall tokenizers. */
const BYTE_FILLER = `${'\n'.repeat(64)}a`
const BYTE_FILLER_SIZE = JSON.stringify(BYTE_FILLER).length - 2

const appendParts = (message: HistoryMessage, parts: readonly Part[]): HistoryMessage => ({
  ...message,
  id: SYNTHETIC_ID,
  parts: [...message.parts, ...parts],
  load: sumLoads(parts, message.load),
})

export const getSystemMessages = ({ messages }: History): HistoryMessage[] =>
  messages.slice(0, findHeadLength(messages)).filter(({ role }) => role === 'system')

/** Returns the system messages of `history`, each of `userMessages` with an answer, and `PROBE_PROMPT`. */
function buildProbe(history: History, userMessages: readonly HistoryMessage[]): HistoryMessage[] {
  const answer = createSyntheticMessage('assistant', 'ok')
  const [first, ...rest] = userMessages.flatMap((message) => [message, answer])
  // OpenAI accepts a request for JSON output only if a message contains that word.
  const turns = first ? [appendParts(first, createSyntheticMessage('user', 'JSON').parts), ...rest] : []
  return [...getSystemMessages(history), ...turns, createSyntheticMessage('user', PROBE_PROMPT)]
}

/** Returns a probe of minimal messages. Roles alternate, so it has `count` or `count + 1` messages, and at least three. */
export function buildMessageCountProbe(history: History, count: number): HistoryMessage[] {
  const fixedCount = sumLoads(buildProbe(history, []), history.base).messages
  const turnCount = Math.max(1, Math.ceil((count - fixedCount) / 2))
  return buildProbe(history, Array<HistoryMessage>(turnCount).fill(createSyntheticMessage('user', 'hi')))
}

export const buildControlProbe = (history: History): HistoryMessage[] => buildMessageCountProbe(history, 0)

/** Returns a probe of synthetic text that has at least `tokens` and `bytes`, and no more messages than `history`. */
export function buildFillerProbe(
  history: History,
  { tokens = 0, bytes = 0 }: Partial<Pick<Load, 'tokens' | 'bytes'>>,
): HistoryMessage[] {
  const turnCount = Math.max(1, Math.min(MAX_FILLER_TURN_COUNT, (history.messages.length - 2) >> 1))
  const fixedLoad = sumLoads(getSystemMessages(history), history.base)
  const tokenFillerCount = Math.ceil(Math.max(0, tokens - fixedLoad.tokens) / turnCount)
  const missingBytes = (bytes - fixedLoad.bytes) / turnCount - TOKEN_FILLER.length * tokenFillerCount
  const byteFillerCount = Math.ceil(Math.max(0, missingBytes) / BYTE_FILLER_SIZE)
  const text = `a${TOKEN_FILLER.repeat(tokenFillerCount)}${BYTE_FILLER.repeat(byteFillerCount)}.`
  return buildProbe(history, Array<HistoryMessage>(turnCount).fill(createSyntheticMessage('user', text)))
}

/** Returns a probe whose one user message holds `text` and `media`. */
export const buildContentProbe = (history: History, text: string, media: readonly Part[] = []): HistoryMessage[] =>
  buildProbe(history, [appendParts(createSyntheticMessage('user', `.${text}`), media)])

/** Returns the images and documents that an adapter can copy into a synthetic user message. */
export const collectMedia = (messages: readonly HistoryMessage[]): Part[] =>
  messages.flatMap(({ role, parts }) =>
    parts.filter((part) => isBinaryMedia(part) && (!part.locked || (role === 'user' && part.kind === 'image'))),
  )
