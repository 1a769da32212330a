import { isMedia, SYNTHETIC_ID, type HistoryMessage, type Part } from '../core/history.ts'
import { isRecord, type JsonObject } from '../core/json.ts'
import { PART_SEPARATOR } from '../core/parts.ts'
import { isTextRun } from './content.ts'
import { parseBody } from './json.ts'
import type { WireRequest } from './read-body.ts'

type JsonNode = Record<string | number, unknown>

/** Returns the request's body with `messages` as its history. Unedited values are the caller's own; none is mutated. */
export function writeBody(request: WireRequest, messages: readonly HistoryMessage[]): JsonObject {
  const written: unknown[] = []
  for (const message of messages) {
    const previous = written.at(-1)
    if (message.id !== SYNTHETIC_ID)
      written.push(message.original ? writeEditedMessage(request, message) : request.messages[message.id])
    else if (message.role === 'user' && isRecord(previous) && previous.role === 'user')
      written[written.length - 1] = mergeUserMessages(request, previous, message)
    else written.push(request.format.createMessage(message.role, writeContent(request, message), request.messages))
  }
  return request.format.withMessages(request.body, written)
}

const getValueAtPath = (root: unknown, path: Part['path']): unknown =>
  path.reduce((node, key) => (node as JsonNode)[key], root)

function writeEditedMessage(request: WireRequest, { id, parts }: HistoryMessage): JsonObject {
  const { format } = request
  const original = request.messages[id] as JsonNode
  const message = { ...original }
  // Joining a run of blocks shifts the indices after it, so the last part is written first.
  for (const part of parts.toReversed()) {
    if (!part.edit) continue
    // Each node on the path is copied once, however many of its parts are edited.
    let source = original
    let copy = message
    for (const key of part.path.slice(0, -1)) {
      source = source[key] as JsonNode
      if (copy[key] === source) copy[key] = Array.isArray(source) ? [...source] : { ...source }
      copy = copy[key] as JsonNode
    }
    const key = part.path.at(-1)!
    if (isTextRun(part)) joinTextRun(message, part)
    else if (isMedia(part)) copy[key] = writeBlock(request, part)
    else if (typeof source[key] === 'string') copy[key] = part.text
    else copy[key] = format.createEditedValue?.(part) ?? parseBody(part.text)
  }
  return format.normalizeEditedMessage?.(message) ?? message
}

/** Replaces the blocks of `part` with one that has its text. `message` must own the list that holds them. */
function joinTextRun(message: JsonNode, { path, text }: Part): void {
  const blocks = getValueAtPath(message, path.slice(0, -2)) as JsonObject[]
  const [startIndex, endIndex] = path.slice(-2) as [number, number]
  const breakpoint = blocks.slice(startIndex, endIndex).findLast((block) => block.cache_control)?.cache_control
  const joined = { ...blocks[startIndex], text, ...(breakpoint !== undefined && { cache_control: breakpoint }) }
  blocks.splice(startIndex, endIndex - startIndex, joined)
}

/** Returns `part` as a block of a user message. */
function writeBlock({ format, messages }: WireRequest, part: Part): unknown {
  const textBlock = format.createTextBlock(part.text)
  if (part.path.length <= 1) return textBlock
  const block = getValueAtPath(messages[part.origin], isMedia(part) ? part.path : part.path.slice(0, -1)) as JsonObject
  if (!isMedia(part)) return { ...block, text: part.text }
  if (!part.edit) return block
  return block.cache_control === undefined ? textBlock : { ...textBlock, cache_control: block.cache_control }
}

// Some servers accept only strings, so blocks are written only if the client wrote blocks.
function writeContent(request: WireRequest, { parts }: HistoryMessage): string | unknown[] {
  if (parts.some((part) => part.path.length > 1 || isMedia(part))) return parts.map((part) => writeBlock(request, part))
  return parts.map((part) => part.text).join(PART_SEPARATOR)
}

/** Appends the content of `second` to `first`, so that roles alternate. */
function mergeUserMessages(request: WireRequest, first: JsonObject, second: HistoryMessage): JsonObject {
  const { format } = request
  const contents = [first[format.contentKey], writeContent(request, second)]
  const merged = contents.every((content) => typeof content === 'string')
    ? contents.join(PART_SEPARATOR)
    : contents.flatMap((content) => (typeof content === 'string' ? [format.createTextBlock(content)] : content))
  return { ...first, [format.contentKey]: merged }
}
