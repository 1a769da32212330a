// Finds tool output that arrives as text in a user message, where only the adjacent block or message identifies it.
import {
  FEEDBACK_BLOCK,
  FILE_SECTION_END,
  FILE_SECTION_START,
  OUTPUT_TEMPLATES,
  RESULT_HEADER,
  RESULT_WITH_FEEDBACK,
  TEXT_PROTOCOLS,
  USER_INPUT_TOOL,
  USER_REPLY_BLOCK,
} from './agent-markers.ts'
import type { HistoryMessage, Part } from './history.ts'
import { measureText } from './tokens/estimate.ts'

const isTextBlock = (part: Part | undefined): part is Part => part?.kind === 'userText' || part?.kind === 'injectedText'

/** Returns the parts of a user message, with tool output marked. `previous` is the message before it. */
export function markToolOutput(parts: readonly Part[], previous: HistoryMessage | undefined): Part[] {
  const marked = [...parts]
  for (let index = 0; index < parts.length; index++) {
    const part = parts[index]!
    if (!isTextBlock(part)) continue
    const header = RESULT_HEADER.exec(part.text)
    const tool = header?.groups?.tool ?? ''
    if (header && (tool === '' || callsTool(previous, tool))) {
      const content = part.text.slice(header[0].length)
      const next = parts[index + 1]
      marked[index] = markResult(part, tool, header[0].length)
      if (!/\S/.test(content) && isTextBlock(next)) marked[++index] = markResult(next, tool, 0)
    } else if (part.text.trim() === FILE_SECTION_START) {
      // Older releases of Gemini CLI send no end marker: the files end the message.
      const endIndex = parts.findLastIndex(({ text }) => text.trim() === FILE_SECTION_END)
      const lastIndex = endIndex > index ? endIndex : parts.length - 1
      for (let blockIndex = index; blockIndex <= lastIndex; blockIndex++)
        if (isTextBlock(parts[blockIndex])) marked[blockIndex] = toOutputPart(parts[blockIndex]!)
      index = lastIndex
    } else if (OUTPUT_TEMPLATES.some((template) => template.test(part.text)) || answersAction(part.text, previous))
      marked[index] = toOutputPart(part)
  }
  return marked
}

const callsTool = (message: HistoryMessage | undefined, tool: string): boolean =>
  message?.parts.some((part) => part.tool === tool || part.text.includes(`<${tool}>`)) ?? false

/** Whether `text` opens like the result of an action that `previous` states in its text. */
function answersAction(text: string, previous: HistoryMessage | undefined): boolean {
  return TEXT_PROTOCOLS.some(
    ({ action, result }) =>
      result.test(text) && previous?.parts.some((part) => part.kind === 'assistantText' && action.test(part.text)),
  )
}

const toOutputPart = (part: Part): Part => ({ ...part, kind: 'injectedText', mixedText: undefined, isToolOutput: true })

/** Marks the result of `tool`, which starts at `offset` in `part`, except for a reply that it relays from the user. */
function markResult(part: Part, tool: string, offset: number): Part {
  const { text } = part
  const content = text.slice(offset)
  const isReply = USER_INPUT_TOOL.test(tool)
  // A file can contain the same tags, so they count only where the harness puts them.
  if (!/\S/.test(content) || (!isReply && !RESULT_WITH_FEEDBACK.test(content))) return toOutputPart(part)
  const range = findTaggedText(content, isReply ? USER_REPLY_BLOCK : FEEDBACK_BLOCK)
  if (!range && !isReply && !content.trimStart().startsWith('{')) return toOutputPart(part)
  const [start, end] = range ?? [0, content.length]
  const userText = content.slice(start, end)
  if (!/\S/.test(userText)) return toOutputPart(part)
  const spans = [
    { text: text.slice(0, offset + start), isInjected: true },
    { text: userText, isInjected: false },
    { text: content.slice(end), isInjected: true },
  ].filter((span) => span.text !== '')
  return { ...part, kind: 'userText', isToolOutput: true, mixedText: { spans, userTextLoad: measureText(userText) } }
}

/** Returns the range from the first match of `openingTag`, which captures the name, to its last closing tag. */
function findTaggedText(text: string, openingTag: RegExp): [start: number, end: number] | undefined {
  const match = openingTag.exec(text)
  if (!match) return undefined
  const start = match.index + match[0].length
  const end = text.lastIndexOf(`</${match[1]}>`)
  return end < start ? undefined : [start, end]
}
