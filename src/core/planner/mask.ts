import {
  formatReference,
  getOriginalPart,
  isMedia,
  rewriteMessage,
  rewritePart,
  type HistoryMessage,
  type Part,
  type RecallAccess,
} from '../history.ts'
import { addLoads, findExceededMeasures, subtractLoads, type Load } from '../load.ts'
import { formatInteger } from '../text.ts'
import { describeCall } from '../tool-calls/describe.ts'
import { getLoadedInstructionKind, isUserInputCall } from '../tool-calls/result-kinds.ts'

/** Replaces `part` with a one-line stub that cites its original, unless the stub would be larger. */
export function maskPart(part: Part, recall: RecallAccess, reason?: string): Part {
  if (part.edit?.kind === 'mask') return part
  const subject = isMedia(part) ? part.kind : `output of ${formatInteger(getOriginalPart(part).text.length)} characters`
  const reference = formatReference(part.origin, recall)
  return rewritePart(part, 'mask', `[${subject} masked${reason ? ` because ${reason}` : ''}; ${reference}]`)
}

/** The user's replies and loaded instructions, such as skills, stay in effect and cannot be fetched again. */
const hasLastingResult = (call: Part): boolean => isUserInputCall(call) || getLoadedInstructionKind(call) !== undefined

export interface MaskOptions {
  readonly recall: RecallAccess
  /** Mask only the text of file reads, which the agent can repeat, and media. */
  readonly onlyFileReads?: boolean
  readonly isProtected?: (part: Part) => boolean
}

/** Masks the results, images and attachments in `messages`, except the user's replies and loaded instructions. */
export function maskResults(
  messages: readonly HistoryMessage[],
  { recall, onlyFileReads, isProtected }: MaskOptions,
): HistoryMessage[] {
  const calls = new Map<string | undefined, Part>()
  const shouldMask = (part: Part): boolean => {
    if ((part.kind !== 'result' && !isMedia(part)) || part.edit?.kind === 'mask' || isProtected?.(part)) return false
    const call = part.callId === undefined ? undefined : calls.get(part.callId)
    if (call !== undefined && hasLastingResult(call)) return false
    return !onlyFileReads || isMedia(part) || (call !== undefined && !part.failed && describeCall(call).kind === 'read')
  }
  return messages.map((message) => {
    for (const part of message.parts) if (part.kind === 'call') calls.set(part.callId, getOriginalPart(part))
    if (!message.parts.some(shouldMask)) return message
    return rewriteMessage(message, (part) => (shouldMask(part) ? maskPart(part, recall) : part))
  })
}

interface MediaMaskOptions {
  /** The load of the whole request that contains the messages. */
  readonly load: Load
  readonly target: Load
  readonly recall: RecallAccess
  /** Default: all media. */
  readonly canMask?: (part: Part) => boolean
}

/** Masks the parts that `canMask` matches, oldest first, while that moves `load` toward `target`. */
export function maskMedia(
  messages: readonly HistoryMessage[],
  { load, target, recall, canMask = isMedia }: MediaMaskOptions,
): HistoryMessage[] {
  let remainingLoad = load
  const maskIfNeeded = (part: Part): Part => {
    if (!canMask(part) || !findExceededMeasures(remainingLoad, target).some((measure) => part.load[measure] > 0))
      return part
    const stub = maskPart(part, recall)
    remainingLoad = addLoads(remainingLoad, subtractLoads(stub.load, part.load))
    return stub
  }
  return messages.map((message) => (message.parts.some(canMask) ? rewriteMessage(message, maskIfNeeded) : message))
}
