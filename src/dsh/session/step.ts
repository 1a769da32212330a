import type { LimitResolver } from '../../limits/limit-resolver.ts'
import type { RecoveryController } from '../../recovery/recovery-controller.ts'
import type { Rejection } from '../../rejections/classify.ts'
import type { Route } from './route.ts'

/** The state of one step of the agent loop: a model request, with its retries. */
export interface Step {
  readonly route: Route
  readonly limits: LimitResolver
  readonly recovery: RecoveryController
  /** The last attempt was intercepted, so the next is sent whatever its load. */
  wasIntercepted?: boolean
  /** The last attempt's rejection, which may be an empty response. */
  rejection?: Rejection | undefined
}

export const isRecoveryEnabled = ({ limits: { options } }: Step): boolean =>
  options.policy.auto && options.policy.maxOverflowRetries > 0
