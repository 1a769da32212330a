import {
  findLastAnswerIndex,
  rewriteMessage,
  type History,
  type HistoryMessage,
  type Part,
} from '../../core/history.ts'
import { maskPart } from '../../core/planner/mask.ts'
import type { SessionState } from '../session/state.ts'
import { commitResultEdits } from './commit.ts'
import { hasRecallTool } from './recall-tool.ts'

/** Lets recovery select the user's images too. The planner cannot mask them, but `removeRejectedMedia` can offload them. */
export const unlockImages = ({ base, messages }: History): History => ({
  base,
  messages: messages.map((message) => ({
    ...message,
    parts: message.parts.map((part) => (part.kind === 'image' ? { ...part, locked: false } : part)),
  })),
})

/** Call after a rejection of the request's content. Its new images are the likely cause, and would fail every turn. */
export function markUnansweredImagesRejected({ surface, recoveryState }: SessionState): void {
  const { messages } = surface.getHistory()
  const newParts = messages.slice(findLastAnswerIndex(messages, { isStored: true }) + 1).flatMap(({ parts }) => parts)
  recoveryState.rejectedMedia = [...recoveryState.rejectedMedia, ...newParts.filter(({ kind }) => kind === 'image')]
}

/** Removes the images that the provider refuses whatever the request's size, such as one with too many pixels. */
export function removeRejectedMedia(state: SessionState): void {
  const { session, log, surface } = state
  const { rejectedMedia } = state.recoveryState
  if (rejectedMedia.length === 0 || log.isLocked()) return
  // The seq in `path` changes when another block of the result is masked.
  const isRejected = ({ kind, origin, path }: Part): boolean =>
    kind === 'image' && rejectedMedia.some((part) => part.origin === origin && part.path[1] === path[1])
  const { messages } = surface.getHistory()
  const recall = hasRecallTool(session)
  const mask = (part: Part): Part => (isRejected(part) ? maskPart(part, recall, 'the provider rejected it') : part)
  commitResultEdits(
    state,
    messages,
    messages.map((message) => rewriteMessage(message, mask)),
  )

  // Unanswered input stays until its rejection has ended a turn, and the user has continued.
  const lastAnswerIndex = findLastAnswerIndex(messages, { isStored: true })
  const userMessages = messages.filter(
    ({ id, role }, index) => role === 'user' && (index < lastAnswerIndex || log.precedesFailedTurnEnd(id)),
  )
  offloadImages(state, userMessages, isRejected)
}

/** A user message cannot be rewritten, but since 0.2.1 DSH can send a placeholder for an image in it. */
function offloadImages(
  { services, session, log }: SessionState,
  messages: readonly HistoryMessage[],
  shouldOffload: (part: Part) => boolean,
): void {
  const targets = messages.flatMap(({ id, parts }) => {
    const imageParts = parts.filter((_, blockIndex) => log.messageAt(id).content[blockIndex]?.type === 'image')
    const imageIndexes = imageParts.flatMap((part, imageIndex) => (shouldOffload(part) ? [imageIndex] : []))
    return imageIndexes.length > 0 ? [{ seq: id, imageIndexes }] : []
  })
  if (targets.length > 0 && services.host.canOffloadImages)
    services.errors.callOptional('removing a rejected image', () => session.append('image/offload', { targets }))
}
