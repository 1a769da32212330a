// DSH's session events, live or stored. These accessors hide the differences between log versions 0, 3 and 4.
import { asRecord, isRecord } from '../../core/json.ts'
import { asCount } from './fields.ts'

export interface Block {
  readonly type: string
  readonly text?: string
  readonly id?: string
  readonly name?: string
  readonly arguments?: string
  readonly toolCallId?: string
  readonly isError?: boolean
  readonly content?: readonly Block[]
  readonly attachment?: { readonly bytes?: number }
}

export interface Message {
  readonly role: string
  readonly content: readonly Block[]
  readonly source: { readonly kind: string; readonly [field: string]: unknown }
  readonly toolCallId?: string
  readonly isError?: boolean
}

export interface Usage {
  readonly inputTokens: number
  readonly outputTokens: number
  readonly cacheReadTokens?: number
  readonly cacheWriteTokens?: number
}

export interface SessionEvent {
  readonly type: string
  readonly seq: number
  readonly time?: unknown
  readonly data: Readonly<Record<string, unknown>>
  /** On a message event: `'append'`, or the range of surface nodes that the message replaces. */
  readonly surfaceOp?: unknown
  readonly sourceEventSeqs?: readonly number[]
}

export type EventAt = (seq: number) => SessionEvent | undefined

export interface ToolResult {
  readonly callId: string
  readonly failed: boolean
  readonly blocks: readonly Block[]
}

/** The `data.error.name` of a tool result that `plimsoll doctor --repair` inserted. */
export const REPAIR_ERROR_NAME = 'PlimsollRepair'

/** The `data.error.code` of such a result if the repair also inserted the `tool/call` event before it. */
export const REPAIR_NOT_STARTED_CODE = 'TOOL_NEVER_STARTED'

/** Returns the message of an event that has a `surfaceOp`. */
export const getEventMessage = ({ type, data }: SessionEvent): Message =>
  (type === 'user/message' ? data : data.message) as Message

/** Whether any compaction engine wrote `message` as a checkpoint. */
export const isCheckpoint = ({ source }: Message): boolean =>
  source.kind === 'compact-checkpoint' || (source.kind === 'plugin' && source.plugin === 'compact')

/** In version 4 a tool result is a message with the role `tool`; earlier, it is the only block of a user message. */
export function getToolResult(message: Message): ToolResult | undefined {
  const container = message.role === 'tool' ? message : message.content[0]
  if (container?.toolCallId === undefined) return undefined
  return { callId: container.toolCallId, failed: container.isError === true, blocks: container.content ?? [] }
}

/** Returns a copy of the tool result `message` with `content` as its output. */
export const withResultBlocks = (message: Message, content: readonly Block[]): Message =>
  message.role === 'tool' ? { ...message, content } : { ...message, content: [{ ...message.content[0]!, content }] }

/** Returns the seqs of the first and last surface node that `event` replaces, or undefined if it replaces none. */
export function getReplacedRange({ surfaceOp }: SessionEvent): { start: number; end: number } | undefined {
  if (!isRecord(surfaceOp)) return undefined
  return {
    start: asCount(surfaceOp.startSeq ?? surfaceOp.start) ?? -1,
    end: asCount(surfaceOp.endSeq ?? surfaceOp.end) ?? -1,
  }
}

/** Returns the input tokens of a request, cached tokens included. Missing or malformed counts are 0. */
export function countInputTokens(usage: unknown): number {
  const { inputTokens, cacheReadTokens, cacheWriteTokens } = asRecord(usage)
  return (asCount(inputTokens) ?? 0) + (asCount(cacheReadTokens) ?? 0) + (asCount(cacheWriteTokens) ?? 0)
}

/** Whether `plimsoll doctor --repair` inserted `event`. */
export const isRepairResult = ({ type, data }: SessionEvent): boolean =>
  type === 'tool/result' && asRecord(data.error).name === REPAIR_ERROR_NAME

/** Returns 0 for an event that DSH wrote, 1 for an inserted result, and 2 for one whose `tool/call` was also inserted. */
export function countRepairEvents(event: SessionEvent): number {
  if (!isRepairResult(event)) return 0
  return asRecord(event.data.error).code === REPAIR_NOT_STARTED_CODE ? 2 : 1
}
