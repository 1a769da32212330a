import {
  findLastAnswerIndex,
  findLastAssistantIndex,
  findPrefillIndex,
  findResponseStart,
  hasToolResults,
  type HistoryMessage,
  type PrefillOptions,
} from '../history.ts'

/** The indices at which a history can be divided. A group is one model response and the results of its calls. */
export interface HistoryBoundaries {
  /** The number of leading messages that are never edited. */
  readonly headLength: number
  /** Ascending. A fold replaces the messages from `headLength` up to one of these indices. */
  readonly cutIndices: readonly number[]
  /** The start of the group whose results are unanswered, or `prefillIndex` if there is no such group. */
  readonly newestGroupIndex: number
  /** The start of the prefill, or the history's length if there is none. */
  readonly prefillIndex: number
  /** The first message after the last answer. */
  readonly firstUnansweredIndex: number
  /** The newest message with user text, or -1. */
  readonly userTextIndex: number
  /** One link for each result, in the order of the results. */
  readonly callLinks: readonly CallLink[]
}

export interface CallLink {
  readonly callIndex: number
  readonly resultIndex: number
}

export function findBoundaries(messages: readonly HistoryMessage[], options: PrefillOptions): HistoryBoundaries {
  const headLength = findHeadLength(messages)
  const prefillIndex = findPrefillIndex(messages, options)
  const userTextIndex = messages.findLastIndex(({ parts }) => parts.some((part) => part.kind === 'userText'))
  const callLinks = findCallLinks(messages, headLength)
  return {
    headLength,
    cutIndices: findCutIndices(messages, headLength, callLinks),
    newestGroupIndex: findNewestGroupIndex(messages.slice(0, prefillIndex)),
    prefillIndex,
    firstUnansweredIndex: findLastAnswerIndex(messages, options) + 1,
    userTextIndex: userTextIndex < headLength ? -1 : userTextIndex,
    callLinks,
  }
}

/** Counts the leading system messages, and the messages up to the end of the group of a provider's own compaction. */
export function findHeadLength(messages: readonly HistoryMessage[]): number {
  let length = messages.findLastIndex((message) => message.endsHead) + 1
  for (; length < messages.length; length++) {
    const message = messages[length]!
    const continuesGroup =
      length > 0 && messages[length - 1]!.role !== 'system' && (message.continuesPrevious || hasToolResults(message))
    if (message.role !== 'system' && !continuesGroup) break
  }
  return length
}

export const isResponseStart = ({ role, continuesPrevious }: HistoryMessage): boolean =>
  role === 'assistant' && !continuesPrevious

/** Links each result to the newest earlier call with its id. An unmatched call or result has no link. */
export function findCallLinks(messages: readonly HistoryMessage[], startIndex: number): CallLink[] {
  const callIndices = new Map<string, number>()
  const links: CallLink[] = []
  for (let index = startIndex; index < messages.length; index++) {
    for (const { kind, callId } of messages[index]!.parts) {
      if (callId === undefined) continue
      if (kind === 'call') callIndices.set(callId, index)
      else if (callIndices.has(callId)) links.push({ callIndex: callIndices.get(callId)!, resultIndex: index })
    }
  }
  return links
}

// A checkpoint is a user message, so a user message may follow it only where two user messages were adjacent already.
function findCutIndices(messages: readonly HistoryMessage[], headLength: number, links: readonly CallLink[]): number[] {
  const pendingIndex = messages.findIndex((message) => message.pending)
  const endIndex = pendingIndex < 0 ? messages.length : pendingIndex
  const cutIndices: number[] = []
  let linkIndex = 0
  for (let index = headLength + 1; index < endIndex; index++) {
    const message = messages[index]!
    const followsUser = message.role === 'user' && messages[index - 1]!.role === 'user' && !hasToolResults(message)
    if (followsUser || isResponseStart(message)) cutIndices.push(index)
    // User messages between a call and its result stay in its group. After a later response, `retention.ts` applies.
    for (; (links[linkIndex]?.resultIndex ?? Infinity) <= index; linkIndex++) {
      const { callIndex } = links[linkIndex]!
      while ((cutIndices.at(-1) ?? -1) > callIndex && messages[cutIndices.at(-1)!]!.role === 'user') cutIndices.pop()
    }
  }
  if (endIndex > headLength) cutIndices.push(endIndex)
  return cutIndices
}

/** @param messages The history without its prefill. */
function findNewestGroupIndex(messages: readonly HistoryMessage[]): number {
  const assistantIndex = findLastAssistantIndex(messages)
  if (assistantIndex < 0) return messages.length
  // A history that ends with an assistant message may have a call that is still running.
  const isOpen = assistantIndex === messages.length - 1 || messages.slice(assistantIndex + 1).some(hasToolResults)
  return isOpen ? findResponseStart(messages, assistantIndex) : messages.length
}
