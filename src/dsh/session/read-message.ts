// Converts DSH's messages to the planner's. It needs no DSH package, so it serves stored logs too.
import type { HistoryMessage, Part } from '../../core/history.ts'
import { addLoads, sumLoads, ZERO_LOAD, type Load } from '../../core/load.ts'
import {
  countCallOverheadTokens,
  createPart,
  createUserPart,
  IMAGE_TOKENS,
  MESSAGE_TOKENS,
  type PartLocation,
} from '../../core/parts.ts'
import { measureText } from '../../core/tokens/estimate.ts'
import {
  findOriginalEvent,
  getReplacedEvents,
  isPlimsollCheckpoint,
  isPlimsollCheckpointEvent,
  joinTextBlocks,
} from '../log/checkpoints.ts'
import {
  getEventMessage,
  getToolResult,
  isCheckpoint,
  type Block,
  type EventAt,
  type Message,
  type SessionEvent,
} from '../log/events.ts'
import type { HandleResolver } from '../log/handles.ts'
import type { RequestHeader } from '../versions/host.ts'

// DSH's provider adapter serializes the request, so these byte counts are upper bounds.
const MESSAGE_OVERHEAD: Load = { tokens: MESSAGE_TOKENS, messages: 1, bytes: 64, images: 0 }
const BLOCK_OVERHEAD_BYTES = 64
const PARAMETER_BYTES = 400

/** The result that the provider adapter inserts for a call that has none. */
export const SYNTHETIC_RESULT_LOAD: Load = addLoads(MESSAGE_OVERHEAD, {
  ...ZERO_LOAD,
  tokens: 6,
  bytes: BLOCK_OVERHEAD_BYTES,
})

/** The placeholder text that is sent for an offloaded image. */
const OFFLOADED_IMAGE_LOAD: Load = { ...ZERO_LOAD, tokens: 100, bytes: 400 }

/** Sources with the user's authority: a person, their goal or answer, and the agent that started a subagent. */
const USER_SOURCE_KINDS = new Set(['user', 'goal', 'user-question-reply', 'coordinator'])

/** A retained text is matched to its original by this many characters, so that a clipped copy matches too. */
const BLOCK_KEY_LENGTH = 200

export interface MessageSource {
  readonly eventAt: EventAt
  readonly getHandle: HandleResolver
  /** In a subagent's session, the id of the session that started it. */
  readonly parentSessionId?: string | undefined
}

/** The first occurrence of a block that a checkpoint retains. */
interface BlockOrigin {
  readonly location: PartLocation
  readonly isFromUser: boolean
}

/**
 * Returns the kind of context that DSH injects again after a fold has removed it, or undefined for any other message.
 * A checkpoint does not repeat such a message.
 */
function getReinjectionKey({ role, source }: Message): string | undefined {
  if (role !== 'user') return undefined
  if (source.kind === 'runtime-context' || source.plugin === '@deepseek-ai/dsh-system-prompt') return 'runtime-context'
  const isBaseline = source.kind === 'agent-instructions' && source.baseline === true
  return isBaseline || source.kind === 'skill-catalog' ? source.kind : undefined
}

/** Whether DSH restores the content of `message` after a fold: injected context, the system prompt or tool changes. */
export const isRestoredByHost = (message: Message): boolean =>
  message.role === 'system' || message.role === 'developer' || getReinjectionKey(message) !== undefined

const getBlockKey = (block: Block): string =>
  block.text?.trim().slice(0, BLOCK_KEY_LENGTH) ?? JSON.stringify(block.attachment ?? block)

/** Each part's `origin` is its handle number, and its `path` is the seq of its event and the index of its block. */
export class MessageReader {
  readonly #source: MessageSource
  /** The retained blocks of the last checkpoint read. The next one usually retains the same blocks. */
  #lastCheckpoint: { readonly seq: number; readonly origins: Map<string, BlockOrigin> } | undefined

  constructor(source: MessageSource) {
    this.#source = source
  }

  /**
   * Reads a surface node, with its seq as `id`. A masked or clipped result refers to its original.
   * @param message The event's message as it is sent.
   */
  readNode(event: SessionEvent, message: Message = getEventMessage(event)): HistoryMessage {
    const originalEvent = findOriginalEvent(event, this.#source.eventAt)
    const handle = this.#source.getHandle(originalEvent.seq)
    const node = this.#read(message, event, handle)
    if (isRestoredByHost(message)) {
      const key = getReinjectionKey(message)
      return { ...node, parts: [], persistentKeys: key === undefined ? undefined : [key] }
    }
    if (originalEvent === event) return node
    const original = this.#read(getEventMessage(originalEvent), originalEvent, handle)
    const parts = node.parts.map((part, index): Part => {
      const originalPart = original.parts.length === node.parts.length ? original.parts[index] : undefined
      const isEdited = originalPart?.kind === 'result' && originalPart.text !== part.text
      return isEdited ? { ...part, edit: { kind: 'clip', original: originalPart } } : part
    })
    return { ...node, parts, original }
  }

  /** Reads an unedited message for recall or for a checkpoint, with its handle number as `id`. */
  readOriginal(event: SessionEvent): HistoryMessage {
    const handle = this.#source.getHandle(event.seq)
    return { ...this.#read(getEventMessage(event), event, handle), id: handle }
  }

  /** Reads a message that the step will append at about `seq`. */
  readPending(message: Message, seq: number): HistoryMessage {
    const event = { type: 'user/message', seq, data: {} }
    return { ...this.#read(message, event, seq), pending: true }
  }

  #read(message: Message, event: SessionEvent, handle: number): HistoryMessage {
    const parts = this.#readParts(message, event, handle)
    const role = getRole(message)
    return { id: event.seq, role, parts, load: measureMessage(message, parts) }
  }

  /** DSH can rewrite only a tool result in place, so every other part is locked. */
  #readParts(message: Message, event: SessionEvent, origin: number): Part[] {
    const locate = (blockIndex: number): PartLocation => ({ origin, path: [event.seq, blockIndex], locked: true })
    const result = getToolResult(message)
    if (result !== undefined) {
      const { callId, failed, blocks } = result
      if (blocks.length === 0) return [createPart('result', '', { ...locate(0), callId, failed })]
      return blocks.map((block, index) =>
        readBlock(block, 'result', { ...locate(index), callId, failed, locked: false }),
      )
    }
    if (isPlimsollCheckpoint(message)) {
      const origins = this.#findBlockOrigins(event)
      return message.content.map((block, index) => {
        if (index === 0) return readBlock(block, 'checkpoint', locate(0))
        const { location = locate(index), isFromUser = false } = origins.get(getBlockKey(block)) ?? {}
        return readBlock(block, isFromUser ? 'userText' : 'injectedText', location)
      })
    }
    // Stock writes its preamble and its summary as separate blocks.
    if (isCheckpoint(message)) return [createPart('checkpoint', joinTextBlocks(message.content, '\n'), locate(0))]
    const textKind =
      message.role === 'assistant' ? 'assistantText' : this.#isFromUser(message) ? 'userText' : 'injectedText'
    return message.content.map((block, index) => readBlock(block, textKind, locate(index)))
  }

  #isFromUser({ source }: Message): boolean {
    const { parentSessionId } = this.#source
    const isFromParent = parentSessionId !== undefined && source.senderSessionId === parentSessionId
    return USER_SOURCE_KINDS.has(source.kind) || (source.kind === 'agent-message' && isFromParent)
  }

  /** Searches what `checkpoint` replaced, newest first and through earlier checkpoints, for its retained blocks. */
  #findBlockOrigins(checkpoint: SessionEvent): Map<string, BlockOrigin> {
    const { eventAt, getHandle } = this.#source
    const missingKeys = new Set(getEventMessage(checkpoint).content.slice(1).map(getBlockKey))
    const origins = new Map<string, BlockOrigin>()
    const stack = [checkpoint]
    while (missingKeys.size > 0 && stack.length > 0) {
      const event = stack.pop()!
      const message = getEventMessage(event)
      if (event.seq === this.#lastCheckpoint?.seq) {
        for (const [key, origin] of this.#lastCheckpoint.origins) if (missingKeys.delete(key)) origins.set(key, origin)
      } else if (isPlimsollCheckpointEvent(event)) {
        if (!message.content.slice(1).some((block) => missingKeys.has(getBlockKey(block)))) continue
        for (const replaced of getReplacedEvents(event, eventAt))
          if (replaced.type === 'user/message') stack.push(replaced)
      } else {
        for (const [index, block] of message.content.entries()) {
          if (!missingKeys.delete(getBlockKey(block))) continue
          const location = { origin: getHandle(event.seq), path: [event.seq, index], locked: true }
          origins.set(getBlockKey(block), { location, isFromUser: this.#isFromUser(message) })
        }
      }
    }
    this.#lastCheckpoint = { seq: checkpoint.seq, origins }
    return origins
  }
}

function getRole(message: Message): HistoryMessage['role'] {
  if (getToolResult(message) !== undefined) return 'tool'
  return message.role === 'assistant' || message.role === 'user' ? message.role : 'system'
}

function readBlock(block: Block, textKind: Part['kind'], location: PartLocation): Part {
  const { type, text = '' } = block
  if (type === 'text')
    return textKind === 'userText' ? createUserPart(text, location) : createPart(textKind, text, location)
  if (type === 'reasoning') return createPart('reasoning', text, location)
  if (type === 'tool-call')
    return createPart('call', block.arguments ?? '', { ...location, callId: block.id, tool: block.name })
  if (type !== 'image') return createPart('attachment', '', location, measureText(JSON.stringify(block)))
  if ('offloaded' in block) return createPart('attachment', '', location, OFFLOADED_IMAGE_LOAD)
  const base64Bytes = Math.ceil((block.attachment?.bytes ?? 0) / 3) * 4
  const load = { tokens: IMAGE_TOKENS, messages: 0, bytes: base64Bytes + BLOCK_OVERHEAD_BYTES, images: 1 }
  return createPart('image', '', location, load)
}

function measureMessage(message: Message, parts: readonly Part[]): Load {
  // DSH does not send an empty message.
  if (parts.length === 0) return ZERO_LOAD
  let load = sumLoads(parts, addLoads(ZERO_LOAD, MESSAGE_OVERHEAD, isSentAsItems(message) ? parts.length : 1))
  for (const part of parts) {
    const { callId, tool } = part
    if (callId === undefined) continue
    const bytes = callId.length + (tool ? tool.length + BLOCK_OVERHEAD_BYTES : 0)
    load = addLoads(load, { ...ZERO_LOAD, tokens: countCallOverheadTokens(part), bytes })
  }
  // In an API whose tool results hold only text, their images follow in a separate message.
  return load.images > 0 && getToolResult(message) ? addLoads(load, MESSAGE_OVERHEAD) : load
}

/** The Responses API sends each block of an assistant message as one item. A message records its API. */
function isSentAsItems({ source }: Message): boolean {
  const { response } = (source.replayState ?? {}) as { response?: { api?: unknown } }
  return String(response?.api).endsWith('responses')
}

/** Measures what a request holds besides the surface: parameters, tools and, in DSH 0.1.0, the system prompt. */
export function measureHeader({ system, tools = [] }: Partial<RequestHeader>): Load {
  const systemLoad = system ? addLoads(measureText(system), MESSAGE_OVERHEAD) : ZERO_LOAD
  const schemas = tools.map((tool) => ({ type: 'function', function: tool }))
  const toolLoad = tools.length > 0 ? measureText(JSON.stringify(schemas)) : ZERO_LOAD
  return addLoads(addLoads(systemLoad, toolLoad), { ...ZERO_LOAD, bytes: PARAMETER_BYTES })
}
