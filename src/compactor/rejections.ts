// Applies what is known about rejected content. The estimate cannot tell whether a provider accepts a particular image
// or file, so these edits do not depend on the load.
import {
  createPartMatcher,
  findLastAnswerIndex,
  isBinaryMedia,
  rewriteMessage,
  type HistoryMessage,
  type Part,
  type RecallAccess,
} from '../core/history.ts'
import { sumLoads, type Load } from '../core/load.ts'
import { maskPart } from '../core/planner/mask.ts'
import { hasFurtherUserText, isInputPart, type PartPredicate } from '../core/planner/user-input.ts'
import type { Conversation } from './conversation-store.ts'
import { matchRejectedInput } from './rejected-input.ts'
import type { ReplaySnapshot } from './replay.ts'

export interface RejectionOptions {
  /** The images and files that recovery found the provider rejects. */
  readonly rejectedMedia: readonly Part[]
  readonly recall: RecallAccess
}

export interface ReplayInput {
  readonly originals: readonly HistoryMessage[]
  readonly load: Load
  readonly snapshots: readonly ReplaySnapshot[]
  readonly wasRejected: PartPredicate | undefined
}

/**
 * Masks `rejectedMedia`, except the user's unanswered attachments, and masks the media whose rejection reached the
 * client once further user text follows them. Snapshots that still hold such media are discarded.
 */
export function applyRejections(conversation: Conversation, { rejectedMedia, recall }: RejectionOptions): ReplayInput {
  const { base, messages, load, replaySnapshots, state } = conversation
  const rejectedInput = matchRejectedInput(state, messages)
  if (rejectedInput.length + rejectedMedia.length === 0)
    return { originals: messages, load, snapshots: replaySnapshots, wasRejected: undefined }

  const wasRejected = createPartMatcher(rejectedInput)
  const lastAnswerIndex = findLastAnswerIndex(messages)
  const isListed = createPartMatcher([
    ...rejectedMedia.filter((part) => part.origin <= lastAnswerIndex || !isInputPart(part)),
    ...(hasFurtherUserText(messages, wasRejected) ? rejectedInput : []),
  ])
  const shouldMask = (part: Part): boolean => isBinaryMedia(part) && !part.locked && isListed(part)
  const needsMask = ({ parts }: HistoryMessage): boolean => parts.some(shouldMask)
  const mask = (part: Part): Part => (shouldMask(part) ? maskPart(part, recall, 'it was rejected') : part)
  const originals = messages.map((message) => (needsMask(message) ? rewriteMessage(message, mask) : message))
  const snapshots = replaySnapshots.filter((snapshot) => !snapshot.messages.some(needsMask))
  return { originals, load: sumLoads(originals, base), snapshots, wasRejected }
}
