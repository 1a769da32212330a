import type { JsonObject } from '../../../core/json.ts'
import type { SessionEvent } from '../events.ts'

/** An event read from a log. The fields of `data` and `surfaceOp` are not validated. */
export interface LogEvent extends SessionEvent {
  /** On a packed row of stream chunks, which is not expanded: the number of events that it represents. */
  readonly packedCount?: number
}

/** How one version of DSH's log stores an event as a JSON row. */
export interface LogFormat {
  /** Returns undefined if `row` is not a valid event. */
  decodeRow(row: JsonObject): LogEvent | undefined
  encodeRow(event: LogEvent): object
}
