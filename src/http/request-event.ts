import { MEASURES, type Load, type Measure } from '../core/load.ts'
import type { ModelCall } from './model-call.ts'
import type { RecoveryResult } from './send-with-recovery.ts'

/** The outcome of one model request. It contains no credentials and no conversation text. */
export interface RequestEvent {
  /** The same object for every request of one conversation. Use it only as a `WeakMap` key. */
  readonly conversation: object
  readonly route: string
  readonly received: Load
  /** The load of the last attempt. */
  readonly sent: Load
  readonly edits: { readonly folded: number; readonly masked: number; readonly clipped: number }
  /** Whether this request caused a new compaction, as opposed to reusing an earlier one. */
  readonly compacted: boolean
  /** The HTTP status that the client received. */
  readonly status: number
  /** The finite limits that applied. */
  readonly limits: readonly { readonly name: 'window' | Measure; readonly value: number; readonly source: string }[]
}

export function createRequestEvent(
  { conversation, limits }: ModelCall,
  { report, isNewCompaction, response }: RecoveryResult,
): RequestEvent {
  const { before, after, folded, masked, clipped } = report
  return {
    conversation: conversation.state,
    route: limits.options.scope.route,
    received: before,
    sent: after,
    edits: { folded, masked, clipped },
    compacted: isNewCompaction && report.changed,
    status: response.status,
    limits: (['window', ...MEASURES] as const).flatMap((name) => {
      const limit = name === 'window' ? limits.resolveWindow() : limits.resolveLimit(name)
      return limit ? [{ name, value: limit.value, source: limit.description }] : []
    }),
  }
}
