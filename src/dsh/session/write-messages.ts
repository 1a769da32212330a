// Converts the planner's messages to DSH's.
import { isMedia, SYNTHETIC_ID, type HistoryMessage, type Part } from '../../core/history.ts'
import { PART_SEPARATOR } from '../../core/parts.ts'
import { getToolResult, withResultBlocks, type Block, type Message } from '../log/events.ts'
import type { CallConfig, HostApi } from '../versions/host.ts'

/** Returns the message of the event at `seq`. */
type MessageAt = (seq: number) => Message

const getBlocks = (message: Message): readonly Block[] => getToolResult(message)?.blocks ?? message.content

/** Returns the block that `part` was read from. */
export const getSourceBlock = ({ path: [seq, blockIndex] }: Part, messageAt: MessageAt): Block =>
  getBlocks(messageAt(seq as number))[blockIndex as number]!

/** Returns the blocks of a message that Plimsoll created. */
export const buildSyntheticBlocks = ({ parts }: HistoryMessage, messageAt: MessageAt): Block[] =>
  parts.map((part, index) =>
    isMedia(part) && !part.edit
      ? getSourceBlock(part, messageAt)
      : { type: 'text', text: addSeparators(part, parts[index - 1], parts[index + 1]) },
  )

/** Provider adapters concatenate text blocks. User text stays verbatim, so the adjacent blocks get the separator. */
function addSeparators({ kind, text }: Part, previous: Part | undefined, next: Part | undefined): string {
  if (kind === 'userText') return text
  const prefix = previous?.kind === 'userText' && !text.startsWith('\n') ? PART_SEPARATOR : ''
  const suffix = next === undefined || text.endsWith('\n') ? '' : PART_SEPARATOR
  return prefix + text + suffix
}

/** Returns a surface node's message with the planner's edits. Every other field is unchanged. */
export function buildEditedMessage({ id, parts }: HistoryMessage, messageAt: MessageAt): Message {
  const message = messageAt(id)
  if (!parts.some((part) => part.edit)) return message
  const content = getBlocks(message).map((block, index): Block => {
    const part = parts[index]
    return part?.edit ? { ...(block.type === 'text' && block), type: 'text', text: part.text } : block
  })
  return getToolResult(message) ? withResultBlocks(message, content) : { ...message, content }
}

/** Returns the messages of a probe or a summary request. */
export const toHostMessages = (
  host: HostApi,
  messages: readonly HistoryMessage[],
  messageAt: MessageAt,
  { provider, model }: CallConfig,
): Message[] =>
  messages
    .filter(({ load }) => load.messages > 0)
    .map((message) => {
      if (message.id !== SYNTHETIC_ID) return buildEditedMessage(message, messageAt)
      const content = buildSyntheticBlocks(message, messageAt)
      return message.role === 'assistant'
        ? host.createAssistantMessage({ content, source: { provider, model } })
        : host.createUserMessage({ content, source: { kind: 'plugin', plugin: 'plimsoll' } })
    })
