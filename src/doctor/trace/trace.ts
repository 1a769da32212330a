import type { SessionEvent } from '../../dsh/log/events.ts'
import type { Damage } from '../../dsh/log/lines.ts'
import type { LogHeader } from '../../dsh/log/reader.ts'
import type { MigrationCheck } from '../repair/migration-check.ts'
import type { RequestComposition } from './composition.ts'
import type { RequestFailure } from './failure.ts'
import type { Surface } from './surface.ts'

export interface LoggedRoute {
  readonly provider: string
  readonly model: string
  readonly window: number | undefined
}

/** One model request of the conversation. Summary and title requests are not included. */
export interface LoggedRequest {
  readonly seq: number
  readonly turn: number
  readonly route: LoggedRoute
  readonly messages: number
  /** The provider's count of input tokens, or else its last count plus the estimated change. */
  readonly tokens: number
  readonly hasReportedUsage: boolean
  /** The system prompt, tools or parameters differ from those of the previous request. */
  readonly isReconfigured: boolean
  readonly failure?: RequestFailure | undefined
  /** The failure ended its turn. */
  isFatal?: boolean
}

export type FailureReason = 'not-smaller' | 'truncated' | 'empty' | 'aborted' | 'changed' | 'rejected' | 'other'

/** One `compaction/start` event and its outcome. */
export interface CompactionAttempt {
  readonly seq: number
  readonly turn: number
  /** The index of the next request. */
  readonly requestIndex: number
  readonly isManual: boolean
  readonly composition: RequestComposition
  /** `unknown`: its end event may be in a damaged part of the log. */
  outcome: 'succeeded' | 'failed' | 'unclosed' | 'unknown'
  reason?: FailureReason
  failure?: RequestFailure
  /** DSH's estimate of the replaced range and of its checkpoint. */
  tokens?: { readonly range: number; readonly checkpoint: number }
  replacedOnlyCheckpoint?: boolean
  isByPlimsoll?: boolean
}

export interface TurnCounts {
  started: number
  completed: number
  interrupted: number
  /** By DSH's error code. */
  errors: Record<string, number>
}

/** The requests and compactions that a log records. A fork's trace excludes those of its parent. */
export interface Trace {
  readonly header: LogHeader
  readonly surface: Surface
  readonly migration: MigrationCheck
  /** The first few of `damageCount`. */
  readonly damage: Damage[]
  damageCount: number
  eventCount: number
  inheritedEventCount: number
  pruneCount: number
  requests: LoggedRequest[]
  attempts: CompactionAttempt[]
  turns: TurnCounts
  route: LoggedRoute
  lastRequestHeader?: SessionEvent
  /** The output limit in `lastRequestHeader`. */
  maxOutputTokens?: number | undefined
  lastResumeSeq: number
  lastTurnSeq: number
  lastEventTime: number | undefined
  /** The last event that identifies a compaction engine identifies Plimsoll. */
  usesPlimsoll: boolean
}

export const isSameRoute = (a: LoggedRoute, b: LoggedRoute): boolean => a.provider === b.provider && a.model === b.model

/** Whether the provider accepted the request, even if DSH then discarded the response. */
export const wasAccepted = ({ failure }: LoggedRequest): boolean =>
  failure === undefined || failure.kind === 'usage-over-window'
