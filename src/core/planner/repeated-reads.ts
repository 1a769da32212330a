// Handles a call that repeats an earlier one: its result supersedes the earlier result, or only refers to it.
import {
  formatHandle,
  getOriginalPart,
  rewriteMessage,
  type HistoryMessage,
  type Part,
  type RecallAccess,
} from '../history.ts'
import { measureText } from '../tokens/estimate.ts'
import { describeCall, getCallKey } from '../tool-calls/describe.ts'
import { refersToEarlierResult } from '../tool-calls/result-kinds.ts'
import { changesDirectory } from '../tool-calls/shell.ts'
import { maskPart } from './mask.ts'

/** Longer arguments are not those of a read, and are not compared. */
const MAX_READ_ARGUMENTS_LENGTH = 1000
/** A later result below this fraction of the earlier one's length is probably an error that is not marked as one. */
const MIN_SUPERSEDING_RATIO = 0.25

/** Returns whether `part` is an unedited result such as "file unchanged since it was last read". */
export const isUnchangedResult = (part: Part): boolean =>
  part.kind === 'result' && part.edit === undefined && refersToEarlierResult(part.text)

/** Calls `visit` for each call that has text results, in the order of the results. */
function forEachTextResult(messages: readonly HistoryMessage[], visit: (call: Part, results: Part[]) => void): void {
  const calls = new Map<string, Part>()
  for (const { parts } of messages) {
    for (let index = 0; index < parts.length; index++) {
      const part = parts[index]!
      if (part.kind === 'call' && part.callId !== undefined) calls.set(part.callId, getOriginalPart(part))
      if (part.kind !== 'result') continue
      const results = [part]
      while (parts[index + 1]?.kind === 'result' && parts[index + 1]!.callId === part.callId)
        results.push(parts[++index]!)
      const call = calls.get(part.callId!)
      if (call !== undefined && call.text.length <= MAX_READ_ARGUMENTS_LENGTH) visit(call, results)
    }
  }
}

const sumLengths = (parts: readonly Part[]): number => parts.reduce((sum, part) => sum + part.text.length, 0)

/** Masks each result of a file read for which the history holds the unedited result of a later, identical call. */
export function maskSupersededReads(
  messages: readonly HistoryMessage[],
  headLength: number,
  recall: RecallAccess,
): readonly HistoryMessage[] {
  const newestByArguments = new Map<string, { readonly call: Part; readonly results: readonly Part[] }>()
  const superseded = new Set<Part>()
  forEachTextResult(messages, (call, results) => {
    const [first] = results as [Part]
    if (call.text.includes('cd ') && changesDirectory(describeCall(call).subject)) newestByArguments.clear()
    if (first.failed || (first.edit && first.edit.kind !== 'restore')) return
    const previous = newestByArguments.get(call.text)
    if (previous !== undefined && previous.call.tool === call.tool && previous.results[0]!.origin !== first.origin) {
      if (isUnchangedResult(first) || describeCall(call).kind !== 'read') return
      if (sumLengths(results) >= MIN_SUPERSEDING_RATIO * sumLengths(previous.results))
        for (const part of previous.results) superseded.add(part)
    }
    newestByArguments.set(call.text, { call, results })
  })
  if (superseded.size === 0) return messages
  const mask = (part: Part): Part =>
    superseded.has(part) ? maskPart(part, recall, 'a later read supersedes it') : part
  return messages.map((message, index) =>
    index >= headLength && message.parts.some((part) => superseded.has(part)) ? rewriteMessage(message, mask) : message,
  )
}

/** Maps the newest "unchanged" result for each file, query or skill to the results that it refers to. */
function findReferencedResults(originals: readonly HistoryMessage[]): Map<Part, readonly Part[]> {
  interface Content {
    readonly results: readonly Part[]
    unchangedResult?: Part
  }
  const contentBySubject = new Map<string, Content>()
  const contentByPaths = new Map<string, Content>()
  forEachTextResult(originals, (call, results) => {
    const { kind, paths } = describeCall(call)
    if (kind !== 'read' && kind !== 'query' && kind !== 'skill') return
    const subjectKey = getCallKey(call)
    const [first] = results as [Part]
    if (results.length === 1 && isUnchangedResult(first)) {
      const content = contentBySubject.get(subjectKey) ?? contentByPaths.get(paths.join('\n'))
      if (content) content.unchangedResult = first
    } else if (!first.failed) {
      const content = { results }
      contentBySubject.set(subjectKey, content)
      if (paths.length > 0) contentByPaths.set(paths.join('\n'), content)
    }
  })
  const referenced = new Map<Part, readonly Part[]>()
  for (const { results, unchangedResult } of contentBySubject.values())
    if (unchangedResult) referenced.set(unchangedResult, results)
  return referenced
}

/**
 * Replaces each "unchanged" result in `messages` from `startIndex` on with the content that it refers to, if that
 * content was folded, masked or clipped. Returns `messages` itself if there is no such result.
 * @param originals The unedited messages up to the last of `messages`.
 */
export function restoreUnchangedResults(
  messages: readonly HistoryMessage[],
  originals: readonly HistoryMessage[],
  startIndex: number,
): readonly HistoryMessage[] {
  const referenced = findReferencedResults(originals)
  const presentParts = new Set(messages.flatMap(({ parts }) => parts))
  const restoredTexts = new Set(
    [...presentParts].filter((part) => part.edit?.kind === 'restore').map(({ text }) => text),
  )

  const restore = (part: Part): Part => {
    const results = referenced.get(part)
    if (results === undefined || results.every((result) => presentParts.has(result))) return part
    const { origin } = results[0]!
    const heading = `[unchanged since ${formatHandle(origin)}, which was compacted; its content follows]`
    const text = [heading, ...results.map((result) => result.text)].join('\n')
    if (restoredTexts.has(text)) return part
    return { ...part, text, origin, load: measureText(text), edit: { kind: 'restore', original: part } }
  }
  const result = messages.map((message, index) =>
    index >= startIndex && message.parts.some((part) => referenced.has(part))
      ? rewriteMessage(message, restore)
      : message,
  )
  return result.some((message, index) => message !== messages[index]) ? result : messages
}
