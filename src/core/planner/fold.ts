import { SYNTHETIC_ID, type HistoryMessage, type Part } from '../history.ts'
import { addLoads, isWithinLimit, subtractLoads, sumLoads, ZERO_LOAD, type Load } from '../load.ts'
import type { PlanningContext } from './context.ts'
import { maskResults } from './mask.ts'
import { findRetainedIndices } from './retention.ts'
import { isInputPart } from './user-input.ts'

/** Upper bounds on what an adapter adds around the checkpoint's message, and around each retained part in it. */
const MESSAGE_OVERHEAD: Load = { tokens: 6, messages: 1, bytes: 96, images: 0 }
const PART_OVERHEAD: Load = { tokens: 2, messages: 0, bytes: 40, images: 0 }

const MAX_OPEN_CALLS = 8
/** Under a message limit, one open call is retained for each this many messages. */
const MESSAGES_PER_OPEN_CALL = 12

export interface Fold {
  /** The messages from the head up to the cut. Any that are retained also follow the checkpoint. */
  readonly range: readonly HistoryMessage[]
  /** The maximum load of the checkpoint's text. The plan counts all of it, so no cut depends on that text. */
  readonly checkpointBudget: Load
}

/** What a fold at one cut keeps. It does not depend on the checkpoint budget. */
export interface FoldLayout {
  readonly range: readonly HistoryMessage[]
  /** The parts of the range that follow the checkpoint verbatim, in its message. */
  readonly retainedParts: readonly Part[]
  /** The messages after the checkpoint's: those retained from the range, and the tail. */
  readonly followingMessages: readonly HistoryMessage[]
  /** The range holds nothing to remove but an earlier checkpoint. */
  readonly isLoneCheckpoint: boolean
}

export function createFoldLayout(context: PlanningContext, cutIndex: number): FoldLayout {
  const { messages, inputMessages, boundaries, pinnedIndices, limit, recall, userInput } = context
  const maxOpenCalls = Math.min(MAX_OPEN_CALLS, Math.floor(limit.messages / MESSAGES_PER_OPEN_CALL))
  const retainedIndices = findRetainedIndices(messages, boundaries, { cutIndex, pinnedIndices, maxOpenCalls })
  const retainedIndexSet = new Set(retainedIndices)
  const retainedParts = selectRetainedParts(context, cutIndex, retainedIndexSet)
  const retained = maskResults(
    retainedIndices.map((index) => messages[index]!),
    { recall, isProtected: userInput.isProtected },
  )

  const others = [...retained.filter((message) => !isSystem(message)), ...messages.slice(cutIndex)]
  // Anthropic accepts a system message only after a user message, and before an assistant message or at the end.
  const nextIndex = others.findIndex((message) => message.role === 'assistant' || isSystem(message))
  const systemIndex = nextIndex < 0 ? others.length : nextIndex
  const range = inputMessages.slice(boundaries.headLength, cutIndex)
  const removed = range.filter((_, offset) => !retainedIndexSet.has(boundaries.headLength + offset))
  return {
    range,
    retainedParts,
    followingMessages: [...others.slice(0, systemIndex), ...retained.filter(isSystem), ...others.slice(systemIndex)],
    isLoneCheckpoint: isLoneCheckpoint(removed, new Set(retainedParts)),
  }
}

const isSystem = (message: HistoryMessage): boolean => message.role === 'system'

/**
 * Selects the newest user text and all protected input. The rest of the newest user messages, such as reminders and
 * images, is retained if it is unanswered or fits its budget.
 */
function selectRetainedParts(
  { messages, boundaries, allocation, userInput }: PlanningContext,
  cutIndex: number,
  retainedIndices: ReadonlySet<number>,
): Part[] {
  const { headLength, firstUnansweredIndex, userTextIndex } = boundaries
  const lastInputIndex = messages.findLastIndex(
    ({ role, parts, persistentKeys }) => role === 'user' && !persistentKeys && parts.some(isInputPart),
  )
  const retainedParts: Part[] = []
  let optionalLoad = ZERO_LOAD
  for (let index = headLength; index < cutIndex; index++) {
    const isNewest = index === userTextIndex || index === lastInputIndex
    const isUnanswered = index >= firstUnansweredIndex
    if (!(isNewest || isUnanswered) || messages[index]!.role !== 'user' || retainedIndices.has(index)) continue
    for (const part of messages[index]!.parts.filter(isInputPart)) {
      if (!userInput.isProtected(part) && !userInput.isNewestUserText(part) && !(isNewest && isUnanswered)) {
        if (part.kind === 'userText') continue
        const load = addLoads(optionalLoad, addLoads(part.load, PART_OVERHEAD))
        if (!isWithinLimit(load, allocation.attachedParts)) continue
        optionalLoad = load
      }
      retainedParts.push(part)
    }
  }
  return retainedParts
}

function isLoneCheckpoint(removed: readonly HistoryMessage[], retainedParts: ReadonlySet<Part>): boolean {
  let checkpointCount = 0
  const addsNothing = (part: Part): boolean =>
    part.kind === 'checkpoint' ? ++checkpointCount === 1 : retainedParts.has(part) || isBlankText(part)
  const [first, ...others] = removed
  // Merging further messages into the checkpoint's still lowers the message count.
  const hasOnlyBlankOthers = others.every(({ parts }) => parts.every(isBlankText))
  return first !== undefined && hasOnlyBlankOthers && first.parts.every(addsNothing) && checkpointCount === 1
}

const isBlankText = ({ kind, text }: Part): boolean =>
  (kind === 'assistantText' || kind === 'injectedText' || kind === 'userText' || kind === 'reasoning') &&
  !/\S/.test(text)

/** Creates the user message that replaces a folded range. Its checkpoint is a placeholder until the plan is final. */
export function createCheckpointMessage(checkpointBudget: Load, retainedParts: readonly Part[]): HistoryMessage {
  const placeholder: Part = { kind: 'checkpoint', text: '', load: checkpointBudget, origin: SYNTHETIC_ID, path: [] }
  const parts = [placeholder, ...retainedParts.map((part) => (part.locked ? { ...part, locked: false } : part))]
  const overhead = addLoads(MESSAGE_OVERHEAD, PART_OVERHEAD, retainedParts.length)
  return { id: SYNTHETIC_ID, role: 'user', parts, load: sumLoads(parts, overhead) }
}

/** Returns the message of `createCheckpointMessage` with its placeholder replaced by `checkpoint`. */
export function replaceCheckpointPart(message: HistoryMessage, checkpoint: Part): HistoryMessage {
  const load = addLoads(message.load, subtractLoads(checkpoint.load, message.parts[0]!.load))
  return { ...message, parts: message.parts.with(0, checkpoint), load }
}
