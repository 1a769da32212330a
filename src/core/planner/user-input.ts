// Decides which parts of user messages the planner must leave intact.
import { isMedia, type HistoryMessage, type Part } from '../history.ts'
import { addLoads, ZERO_LOAD, type Load } from '../load.ts'
import type { HistoryBoundaries } from './boundaries.ts'

export type PartPredicate = (part: Part) => boolean

export interface UserInput {
  /** Matches the user's unanswered text and attachments, which are never edited or folded. */
  readonly isProtected: PartPredicate
  /** Matches input that may be clipped or masked, because it was rejected and the user has written again since. */
  readonly isReleased: PartPredicate
  /** Matches the user text of the newest original message that has any. It stays verbatim after it is answered. */
  readonly isNewestUserText: PartPredicate
  /** The load of the protected parts and of the newest user text, by message index. */
  readonly pinnedLoads: ReadonlyMap<number, Load>
}

/** Returns whether a part of a user message is neither a tool result nor a checkpoint. */
export const isInputPart = (part: Part): boolean => part.callId === undefined && part.kind !== 'checkpoint'

/** Returns whether the newest message with user text has any that was not rejected. */
export const hasFurtherUserText = (messages: readonly HistoryMessage[], wasRejected: PartPredicate): boolean =>
  messages
    .findLast(({ parts }) => parts.some((part) => part.kind === 'userText'))
    ?.parts.some((part) => part.kind === 'userText' && !wasRejected(part)) ?? false

export function analyzeUserInput(
  messages: readonly HistoryMessage[],
  { headLength, firstUnansweredIndex, userTextIndex }: HistoryBoundaries,
  isReleased: PartPredicate = () => false,
): UserInput {
  const unansweredIndices: number[] = []
  for (let index = Math.max(headLength, firstUnansweredIndex); index < messages.length; index++)
    if (messages[index]!.role === 'user') unansweredIndices.push(index)
  // Origins identify the parts also after a fold has moved them into the checkpoint's message.
  const unansweredOrigins = new Set<number>()
  for (const index of unansweredIndices)
    for (const part of messages[index]!.parts) if (isInputPart(part)) unansweredOrigins.add(part.origin)
  // In a first request without user text, text that looks injected is the input itself.
  const protectsInjectedText = firstUnansweredIndex === 0 && userTextIndex < 0
  const isProtected = (part: Part): boolean =>
    isInputPart(part) &&
    unansweredOrigins.has(part.origin) &&
    (part.kind === 'userText' || isMedia(part) || protectsInjectedText) &&
    !isReleased(part)

  const newestOrigin = messages[userTextIndex]?.parts.findLast((part) => part.kind === 'userText')?.origin
  const isNewestUserText = (part: Part): boolean => part.kind === 'userText' && part.origin === newestOrigin

  const pinnedLoads = new Map<number, Load>()
  for (const index of new Set([userTextIndex, ...unansweredIndices])) {
    let load = ZERO_LOAD
    for (const part of messages[index]?.parts ?? [])
      if (isProtected(part) || (isNewestUserText(part) && !isReleased(part)))
        load = addLoads(load, part.mixedText?.userTextLoad ?? part.load)
    if (load !== ZERO_LOAD) pinnedLoads.set(index, load)
  }
  return { isProtected, isReleased, isNewestUserText, pinnedLoads }
}
