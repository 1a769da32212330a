import type { Part } from '../core/history.ts'
import { TruncationDetector } from '../limits/calibration.ts'
import type { ConversationLimits } from '../limits/limit-resolver.ts'
import type { KnownFailure } from '../limits/scope.ts'

interface ContentFailure extends KnownFailure {
  /** A request of at least this many tokens is diagnosed again. */
  readonly maxTokens: number
  /** So is a request that no longer has the rejected request's last message. */
  readonly lastMessageKey: string
}

/** What an adapter keeps between the requests of one conversation on one route. */
export interface RecoveryState extends ConversationLimits {
  readonly truncationDetector: TruncationDetector
  /** Images and documents that the provider refuses. The planner masks them. */
  rejectedMedia: readonly Part[]
  contentFailure?: ContentFailure | undefined
}

export const createRecoveryState = (): RecoveryState => ({
  limits: new Map(),
  truncationDetector: new TruncationDetector(),
  rejectedMedia: [],
})
