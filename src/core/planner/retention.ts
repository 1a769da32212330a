// Selects the folded messages that must stay in the request for it to be valid.
import { hasToolResults, SYNTHETIC_ID, type HistoryMessage, type RecallAccess } from '../history.ts'
import { addLoads, isWithinLimit, ZERO_LOAD, type Load } from '../load.ts'
import { findCallLinks, isResponseStart, type CallLink, type HistoryBoundaries } from './boundaries.ts'
import { maskResults } from './mask.ts'

/**
 * Returns the indices of the messages that set a key of `persistentKeys` last. Results that load tools are limited to
 * `budget`, newest first: the agent can load an older tool again.
 */
export function findPersistentIndices(
  messages: readonly HistoryMessage[],
  headLength: number,
  budget: Load,
): Set<number> {
  const keys = new Set<string>()
  const indices = new Set<number>()
  let resultLoad = ZERO_LOAD
  for (let index = messages.length - 1; index >= headLength; index--) {
    const { role, parts, load, persistentKeys } = messages[index]!
    if (persistentKeys === undefined || persistentKeys.every((key) => keys.has(key))) continue
    for (const key of persistentKeys) keys.add(key)
    if (role !== 'system' && parts.length > 0) {
      const isNewest = resultLoad === ZERO_LOAD
      // The previous message approximates the call, which is retained with its result.
      resultLoad = addLoads(addLoads(resultLoad, load), messages[index - 1]?.load ?? ZERO_LOAD)
      if (!isNewest && !isWithinLimit(resultLoad, budget)) continue
    }
    indices.add(index)
  }
  return indices
}

/** Returns the ascending indices of the newest part of each call that awaits a result. */
function findOpenCallIndices(messages: readonly HistoryMessage[], headLength: number): number[] {
  const indexByCallId = new Map<string, number>()
  for (let index = headLength; index < messages.length; index++) {
    for (const { callId, open } of messages[index]!.parts) {
      if (callId === undefined) continue
      if (indexByCallId.size > 0) indexByCallId.delete(callId)
      if (open) indexByCallId.set(callId, index)
    }
  }
  return [...indexByCallId.values()]
}

const isTurnStart = (message: HistoryMessage): boolean => message.role === 'user' && !hasToolResults(message)

/** Returns the response that must precede the one at `index` as the first of its turn (see `opensTurn`), or -1. */
function findTurnOpener(messages: readonly HistoryMessage[], index: number): number {
  if (index >= messages.length || messages[index]!.opensTurn) return -1
  let openerIndex = -1
  for (let previous = index - 1; previous >= 0 && !isTurnStart(messages[previous]!); previous--)
    if (messages[previous]!.role === 'assistant') openerIndex = previous
  return messages[openerIndex]?.opensTurn ? openerIndex : -1
}

interface DependencyOptions {
  readonly links: readonly CallLink[]
  /** Only indices from `startIndex` up to `endIndex` are returned. */
  readonly startIndex: number
  readonly endIndex: number
}

/**
 * Extends `seedIndices`, transitively, to whole responses, the results of their calls and the calls of their results.
 * With `includeOpeners`, the earliest response also gets its turn's opener. The indices are ascending.
 */
function findDependencies(
  messages: readonly HistoryMessage[],
  seedIndices: readonly number[],
  { links, startIndex, endIndex, includeOpeners }: DependencyOptions & { readonly includeOpeners: boolean },
): number[] {
  const indices = new Set<number>()
  let earliestResponseIndex = Infinity
  const add = (index: number): void => {
    if (index < startIndex || index >= endIndex) return
    indices.add(index)
    if (!includeOpeners || index >= earliestResponseIndex || messages[index]!.role !== 'assistant') return
    earliestResponseIndex = index
    add(findTurnOpener(messages, index))
  }
  seedIndices.toSorted((a, b) => a - b).forEach(add)
  if (indices.size === 0) return []

  const linksByCall = Map.groupBy(links, (link) => link.callIndex)
  const linksByResult = Map.groupBy(links, (link) => link.resultIndex)
  // Iteration also visits the indices that it adds.
  for (const index of indices) {
    if (messages[index]!.continuesPrevious) add(index - 1)
    if (messages[index + 1]?.continuesPrevious) add(index + 1)
    linksByCall.get(index)?.forEach((link) => add(link.resultIndex))
    linksByResult.get(index)?.forEach((link) => add(link.callIndex))
  }
  return [...indices].sort((a, b) => a - b)
}

/**
 * Like `findDependencies`. The checkpoint becomes the start of a turn, so if possible an opener is the first response.
 * @param openerIndex The opener that the tail needs, or -1.
 */
function findDependenciesWithOpener(
  messages: readonly HistoryMessage[],
  seedIndices: readonly number[],
  openerIndex: number,
  options: DependencyOptions,
): number[] {
  const indices = findDependencies(messages, [...seedIndices, openerIndex], { ...options, includeOpeners: true })
  const firstIndex = indices.find((index) => messages[index]!.role === 'assistant')
  if (firstIndex === undefined) return indices
  // Only the first opener is needed, and the others may depend on further messages.
  const openerIndices = messages[firstIndex]!.opensTurn ? [firstIndex] : []
  return findDependencies(messages, [...seedIndices, ...openerIndices], { ...options, includeOpeners: false })
}

export interface RetentionOptions {
  readonly cutIndex: number
  /** Messages that are retained if they are in the folded range. */
  readonly pinnedIndices: readonly number[]
  /** Calls that never finish must not fill the request. `restoreFoldedCalls` handles the results of older ones. */
  readonly maxOpenCalls: number
}

/** Returns the ascending indices of the messages before `cutIndex` that follow the checkpoint. */
export function findRetainedIndices(
  messages: readonly HistoryMessage[],
  { headLength, callLinks }: HistoryBoundaries,
  { cutIndex, pinnedIndices, maxOpenCalls }: RetentionOptions,
): number[] {
  const openIndices = cutIndex < messages.length ? findOpenCallIndices(messages, headLength) : []
  const lateLinks = callLinks.filter((link) => link.callIndex < cutIndex && link.resultIndex >= cutIndex)
  const requiredIndices = [...pinnedIndices, ...openIndices.slice(Math.max(0, openIndices.length - maxOpenCalls))]
  const seedIndices = [...requiredIndices, ...lateLinks.map((link) => link.callIndex)]
  // A finished turn needs no opener, unless a later fold may retain one of its groups and put that first.
  const lastTurnIndex = messages.findLastIndex(isTurnStart)
  const mayBeRetainedLater = (index: number): boolean => index < lastTurnIndex && messages[index]!.role !== 'system'
  const needsOpener =
    lastTurnIndex < cutIndex ||
    requiredIndices.some(mayBeRetainedLater) ||
    callLinks.some((link) => link.callIndex < lastTurnIndex && link.resultIndex > lastTurnIndex)
  const openerIndex = needsOpener ? findTurnOpener(messages, cutIndex) : -1
  return findDependenciesWithOpener(messages, seedIndices, openerIndex, {
    links: callLinks,
    startIndex: headLength,
    endIndex: cutIndex,
  })
}

/**
 * Reinserts the folded call of each result in `messages`, with its group masked, after the checkpoint. Returns
 * `messages` itself if no call is missing.
 * @param originals The unedited messages up to the last of `messages`. A message's `id` is its index.
 */
export function restoreFoldedCalls(
  messages: readonly HistoryMessage[],
  originals: readonly HistoryMessage[],
  recall: RecallAccess,
): readonly HistoryMessage[] {
  if (messages[0]?.id !== SYNTHETIC_ID) return messages
  const presentIds = new Set(messages.map(({ id }) => id))
  const links = findCallLinks(originals, 0)
  const seedIndices = links
    .filter((link) => presentIds.has(link.resultIndex) && !presentIds.has(link.callIndex))
    .map((link) => link.callIndex)
  if (seedIndices.length === 0) return messages

  const insertionIndex = Math.max(1, messages.findIndex(isResponseStart))
  const indices = findDependenciesWithOpener(originals, seedIndices, -1, {
    links,
    startIndex: 0,
    endIndex: originals.length,
  })
  const restored = maskResults(
    indices.filter((index) => !presentIds.has(index)).map((index) => originals[index]!),
    { recall },
  )
  const rest = [...restored, ...messages.slice(insertionIndex)].sort((a, b) => a.id - b.id)
  return [...messages.slice(0, insertionIndex), ...rest]
}
