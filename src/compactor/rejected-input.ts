// Tracks the user input whose rejection reached the client, so that a later request may edit it.
import { findLastAnswerIndex, type HistoryMessage, type Part } from '../core/history.ts'
import { isInputPart } from '../core/planner/user-input.ts'
import type { RejectedInputLog } from './rejected-input-log.ts'

export interface RejectedInputState {
  /** The input that was unanswered in a request whose rejection reached the client. */
  rejectedInput?: readonly Part[] | undefined
  readonly rejectedInputLog: RejectedInputLog | undefined
}

interface RejectedConversation {
  readonly messages: readonly HistoryMessage[]
  readonly state: RejectedInputState
}

export const isUserText = (part: Part): boolean => part.kind === 'userText'

export const getUnansweredInput = (messages: readonly HistoryMessage[]): Part[] =>
  messages
    .slice(findLastAnswerIndex(messages) + 1)
    .flatMap(({ role, parts }) => (role === 'user' ? parts.filter(isInputPart) : []))

/**
 * Records that the client received a rejection of this request. Its unanswered input may be edited in later requests,
 * once further user text follows it.
 */
export function markInputRejected({ messages, state }: RejectedConversation): void {
  const firstUnansweredIndex = findLastAnswerIndex(messages) + 1
  const unansweredInput = getUnansweredInput(messages)
  state.rejectedInput = [
    ...matchRejectedInput(state, messages).filter(({ origin }) => origin < firstUnansweredIndex),
    ...unansweredInput,
  ]
  state.rejectedInputLog?.add(unansweredInput)
}

/** Input that a model has answered without further user text was accepted after all, on a retry. */
export function discardAnsweredInput(state: RejectedInputState, messages: readonly HistoryMessage[]): void {
  const rejectedParts = matchRejectedInput(state, messages)
  if (findLastAnswerIndex(messages) <= (rejectedParts.at(-1)?.origin ?? Infinity)) return
  const rejected = new Set(rejectedParts)
  const furtherTextIndex = messages.findLastIndex(({ parts }) =>
    parts.some((part) => isUserText(part) && !rejected.has(part)),
  )
  const remaining = rejectedParts.filter(({ origin }) => origin <= furtherTextIndex)
  state.rejectedInput = remaining.length > 0 ? remaining : undefined
}

/** Returns the parts of `messages` that equal the rejected input, or none unless all of it is present. */
export function matchRejectedInput(
  { rejectedInput = [] }: RejectedInputState,
  messages: readonly HistoryMessage[],
): Part[] {
  const matches: Part[] = []
  for (const [origin, rejectedParts] of Map.groupBy(rejectedInput, (part) => part.origin)) {
    const parts = messages[origin]?.parts.filter(isInputPart) ?? []
    for (const [index, rejected] of rejectedParts.entries()) {
      const part = parts[index]
      if (part?.kind !== rejected.kind || part.text !== rejected.text || part.load.bytes !== rejected.load.bytes)
        return []
      matches.push(part)
    }
  }
  return matches
}
