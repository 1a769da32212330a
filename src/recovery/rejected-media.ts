import { createPartMatcher, findLastAnswerIndex, isBinaryMedia, type History, type Part } from '../core/history.ts'
import type { ParsedRejection } from '../rejections/parsed-rejection.ts'

/** A media block of at most this size is a URL or a file id. */
const MAX_REFERENCE_BYTES = 4096
/** The selections for one request that are narrow. Later ones take every candidate, to bound the rejections. */
const NARROW_SELECTION_COUNT = 2

export const isMediaReference = (part: Part): boolean => isBinaryMedia(part) && part.load.bytes <= MAX_REFERENCE_BYTES

/** Whether masking individual parts resolves the error. */
export const isMediaError = ({ kind, appliesTo }: ParsedRejection): boolean =>
  appliesTo === 'media-url' || (kind === 'images' && appliesTo !== undefined)

/**
 * Selects the parts to mask after a media error, which does not identify them. Returns no part that is in `knownParts`.
 *
 * @param selectionIndex The number of earlier selections for the same request.
 */
export function selectRejectedMedia(
  { messages }: History,
  { appliesTo, maxImageBytes = Infinity }: ParsedRejection,
  knownParts: readonly Part[],
  selectionIndex: number,
): Part[] {
  const isCandidate = (part: Part): boolean =>
    appliesTo === 'media-url'
      ? isMediaReference(part)
      : isBinaryMedia(part) && part.kind === (appliesTo === 'pages' ? 'attachment' : 'image')
  const isKnown = createPartMatcher(knownParts)
  const listCandidates = (startIndex: number, endIndex?: number): Part[] =>
    messages
      .slice(startIndex, endIndex)
      .flatMap(({ parts }) => parts.filter(isCandidate))
      .filter((part) => !part.edit && !part.locked && !isKnown(part))
  const unansweredIndex = findLastAnswerIndex(messages) + 1
  const answered = listCandidates(0, unansweredIndex)
  const unanswered = listCandidates(unansweredIndex)
  const all = [...answered, ...unanswered]
  const isNarrow = selectionIndex < NARROW_SELECTION_COUNT

  // The provider has accepted each answered image before, unless the model has changed since.
  const singleImageGroups = [
    all.filter(({ load }) => load.bytes > maxImageBytes),
    unanswered,
    isNarrow ? all.toSorted((left, right) => right.load.bytes - left.load.bytes).slice(0, 1) : all,
  ]
  // For a limit on a total, the oldest parts are worth least. The oldest URLs also expire first.
  const oldestFirstGroups = [isNarrow ? answered.slice(0, Math.ceil(answered.length / 2)) : answered, unanswered]
  return (appliesTo === 'item' ? singleImageGroups : oldestFirstGroups).find((group) => group.length > 0) ?? []
}
