import { formatHandle, isBinaryMedia, type HistoryMessage, type Part } from '../history.ts'
import { formatInteger, splitsSurrogatePair } from '../text.ts'
import { searchParts, type SearchHit } from './search.ts'
import { RECALL_TOOL } from './tool.ts'

const PAGE_LENGTH = 6000
const HITS_PER_PAGE = 8
const EXCERPT_LENGTH_BEFORE = 160
const EXCERPT_LENGTH_AFTER = 320
const MAX_QUERY_LENGTH = 1000
const HANDLE_RANGE_PATTERN = /^\W?(?:(?:handle|recall) )?m(\d{1,9})(?: ?(?:-|–|\.\.|to) ?m?(\d{1,9}))?\W?$/i

const PART_LABELS: Record<Part['kind'], string> = {
  userText: 'user',
  injectedText: 'note',
  checkpoint: 'checkpoint',
  assistantText: 'assistant',
  reasoning: 'reasoning',
  call: 'call',
  result: 'tool output',
  image: 'image',
  attachment: 'attachment',
}

export interface RecallSource {
  /** Every original message, by ascending id. */
  readonly originals: readonly HistoryMessage[]
  /** Whether the model can see the whole message without recall. Such a message is not searched. */
  readonly isVisible?: (message: HistoryMessage) => boolean
}

export interface RecallResult {
  readonly found: boolean
  readonly text: string
  /** The images of a message that was requested by its own handle. */
  readonly images?: readonly Part[]
}

/** Returns one page of the messages that `query` names by handle, or else of the excerpts that best match it. */
export function recallText(source: RecallSource, query: string, page: number = 1): RecallResult {
  const trimmedQuery = query.trim().slice(0, MAX_QUERY_LENGTH)
  if (trimmedQuery === '') return { found: false, text: 'Give a handle such as m123, or words to search for.' }
  if (!Number.isInteger(page) || page < 1) return { found: false, text: 'Pages are counted from 1.' }

  const [, firstId, lastId = firstId] = HANDLE_RANGE_PATTERN.exec(trimmedQuery) ?? []
  const messages =
    firstId === undefined ? [] : source.originals.filter(({ id }) => id >= Number(firstId) && id <= Number(lastId))
  if (messages.length > 0) {
    const text = messages.map(formatMessage).join('\n\n')
    const pageText = sliceText(text, (page - 1) * PAGE_LENGTH, page * PAGE_LENGTH)
    const images = firstId === lastId && page === 1 ? messages[0]!.parts.filter(({ kind }) => kind === 'image') : []
    return { ...formatPage(pageText, page, Math.ceil(text.length / PAGE_LENGTH)), images }
  }

  const hits = searchParts(listSearchableParts(source), trimmedQuery)
  if (hits.length === 0 && firstId === undefined)
    return { found: false, text: 'Nothing matches. Try fewer or other words.' }
  if (hits.length === 0) {
    const last = source.originals.at(-1)
    return { found: false, text: `No message has that handle.${last ? ` The last is ${formatHandle(last.id)}.` : ''}` }
  }
  const excerpts = hits.slice((page - 1) * HITS_PER_PAGE, page * HITS_PER_PAGE).map(formatExcerpt)
  return formatPage(excerpts.join('\n\n'), page, Math.ceil(hits.length / HITS_PER_PAGE))
}

/** Formats an original message, with a label before each part. */
export function formatMessage({ id, parts }: HistoryMessage): string {
  if (parts.length === 0) return `[${formatHandle(id)} is empty]`
  const formatContent = (part: Part): string =>
    isBinaryMedia(part) ? `(not text; ${formatInteger(part.load.bytes)} bytes)` : part.text
  return parts.map((part) => `${formatLabel(part)}\n${formatContent(part)}`).join('\n')
}

function formatPage(text: string, page: number, pageCount: number): RecallResult {
  if (page > pageCount) return { found: false, text: `The last page is ${formatInteger(pageCount)}.` }
  if (pageCount === 1) return { found: true, text }
  const hint = page < pageCount ? `; ask for page ${page + 1} for more` : ''
  return { found: true, text: `${text}\n\n[page ${page} of ${pageCount}${hint}]` }
}

/** Excludes earlier recall calls and their results, which would match their own query and duplicate other hits. */
function listSearchableParts({ originals, isVisible }: RecallSource): Part[] {
  const recallCallIds = new Set<string | undefined>()
  const parts: Part[] = []
  for (const message of originals) {
    const isSearched = !isVisible?.(message)
    for (const part of message.parts) {
      if (part.kind === 'call' && part.tool === RECALL_TOOL.name) recallCallIds.add(part.callId)
      else if (part.kind === 'call') recallCallIds.delete(part.callId)
      if (isSearched && (part.callId === undefined || !recallCallIds.has(part.callId))) parts.push(part)
    }
  }
  return parts
}

const formatLabel = ({ kind, origin, tool }: Part): string =>
  `[${formatHandle(origin)} ${PART_LABELS[kind]}${tool ? ` ${tool}` : ''}]`

function formatExcerpt({ part, offset, length }: SearchHit): string {
  const start = Math.max(0, offset - EXCERPT_LENGTH_BEFORE)
  const end = offset + length + EXCERPT_LENGTH_AFTER
  return `${formatLabel(part)}\n${start > 0 ? '…' : ''}${sliceText(part.text, start, end)}${end < part.text.length ? '…' : ''}`
}

/** Moves an end that splits a surrogate pair back by one, so that consecutive pages concatenate to the original. */
function sliceText(text: string, start: number, end: number): string {
  const align = (offset: number): number => (splitsSurrogatePair(text, offset) ? offset - 1 : offset)
  return text.slice(align(start), align(end)).toWellFormed()
}
