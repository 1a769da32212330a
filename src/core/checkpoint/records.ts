// The data that a checkpoint is rendered from. A record refers to the original text and does not copy it.
import type { Part } from '../history.ts'

export type InstructionKind = 'projectFile' | 'skill' | 'system' | 'environment' | 'catalog'

/**
 * `relayed` is a tool result in which a harness passes on the user's reply or a project file. `agentSummary` is a summary
 * that the agent's own compaction wrote.
 */
export type TextKind = 'user' | 'relayed' | 'assistant' | 'reasoning' | 'agentSummary' | 'report' | 'output' | 'notice'

interface BaseRecord {
  /** The position in the session, which orders records from different lists. */
  readonly sequence: number
  /** The id of the original message. */
  readonly origin: number
}

export interface TextRecord<Kind = TextKind> extends BaseRecord {
  readonly kind: Kind
  readonly text: string
  readonly tokens: number
  /** The tool whose result contained the text. */
  readonly tool?: string | undefined
  /** On assistant text: no tool call followed it, so it ended a turn. */
  readonly endsTurn?: boolean | undefined
  /** On user text from a stored checkpoint: the agent had ended a turn after it. */
  readonly isPast?: boolean | undefined
  /** On assistant text: a program's output followed it, so it held a call in a text protocol. */
  readonly isAction?: boolean | undefined
  /** On a standing instruction: the number of older versions. */
  readonly olderVersionCount?: number | undefined
}

export type InstructionRecord = TextRecord<InstructionKind>

export interface CallRecord extends BaseRecord {
  readonly kind: 'call'
  readonly call: Part
  readonly results: readonly Part[]
  /** Whether another record holds the result. */
  readonly isResultRecorded: boolean
}

/** A call as an earlier checkpoint rendered it. */
export interface StoredCallRecord extends BaseRecord {
  readonly kind: 'storedCall'
  readonly tool: string
  readonly hasSideEffects: boolean
  readonly line: string
  readonly input: string
  readonly output: string
}

export type HistoryRecord = TextRecord | CallRecord | StoredCallRecord

/** What is known of the records that a checkpoint has no entry for. */
export interface Omissions {
  /** By tool name. */
  readonly sideEffectCounts: Map<string, number>
  /** By tool name or record kind. */
  readonly otherCounts: Map<string, number>
  /** Oldest first. */
  readonly changedPaths: Set<string>
  readonly readPaths: Set<string>
}
