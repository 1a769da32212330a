import { describeIrreducible } from '../../core/errors.ts'
import { planCompaction } from '../../core/planner/plan.ts'
import { isMediaError } from '../../recovery/rejected-media.ts'
import { mayBeSizeError } from '../../recovery/response-outcome.ts'
import { parseRejection } from '../../rejections/classify.ts'
import { REFIT_CODE, toRejection } from '../session/failures.ts'
import type { SessionState } from '../session/state.ts'
import { isRecoveryEnabled, type Step } from '../session/step.ts'
import type { Agent, Failure } from '../versions/host.ts'
import { fitSession, getPlanOptions } from './fit-session.ts'
import { markUnansweredImagesRejected, removeRejectedMedia, unlockImages } from './rejected-media.ts'
import { addFieldLoad, flushSessionLogAfterRejection, measureSessionLogField } from './session-log-field.ts'

interface FailedRequest {
  readonly agent: Agent
  readonly failure: Failure
  readonly signal: AbortSignal
}

/**
 * Resolves to whether DSH should retry the request.
 * @throws An `LlmError` for the user, if the request is too large and cannot be made smaller.
 */
export async function recoverRequest(state: SessionState, { agent, failure, signal }: FailedRequest): Promise<boolean> {
  const { surface, modelClient } = state
  const step = state.step ?? (await state.beginAgentStep(agent, signal))
  if (failure.code === REFIT_CODE) {
    await fitSession(state, step, { signal, isRetry: true })
    return true
  }

  const rejection = step.rejection ?? toRejection(failure)
  if (!isRecoveryEnabled(step) || rejection === undefined) return false
  const parsedRejection = parseRejection(rejection)
  if (!mayBeSizeError(parsedRejection) && !isMediaError(parsedRejection)) return false

  const mayBeByteLimit = parsedRejection.kind === 'opaque' || parsedRejection.kind === 'bytes'
  const field = mayBeByteLimit ? await measureSessionLogField(state, step, signal) : undefined
  if (field && (await flushSessionLogAfterRejection(state, step, { field, signal }))) return true

  const sentHistory = field ? addFieldLoad(surface.getHistory(), field) : surface.getHistory()
  const history = isMediaError(parsedRejection) ? unlockImages(sentHistory) : sentHistory
  const sendProbe = modelClient.createProbeSender(step)
  const action = await step.recovery.onRejected(rejection, history, { sendProbe, signal })
  if (action === 'resend') return true
  const generation = surface.getGeneration()
  if (action === 'refit') {
    await fitSession(state, step, { signal, isRetry: true, wasRejected: true })
    // Without the field the request may fit already. The guard then sends the field separately.
    const fitsWithoutField =
      field !== undefined && surface.getLoad().bytes + field.bytes > step.limits.getBudget().limit.bytes
    if (surface.getGeneration() !== generation || fitsWithoutField) return true
    step.recovery.onAbandoned()
  }
  if (rejection.isConnectionClosed && !step.recovery.isSizeFailure) return false
  if (step.recovery.isInputFailure && !step.recovery.isSizeFailure) {
    markUnansweredImagesRejected(state)
    // The marks do not survive a restart, and `dsh headless` runs each turn in a new process.
    removeRejectedMedia(state)
    if (surface.getGeneration() !== generation) return true
  }
  throwIfIrreducible(state, step, failure)
  return false
}

function throwIfIrreducible(state: SessionState, step: Step, { code, message }: Failure): void {
  const plan = planCompaction(state.surface.getHistory(), step.limits.getBudget(), getPlanOptions(state, step))
  if (plan.kind !== 'irreducible' || !(step.recovery.isSizeFailure || plan.reason.cause === 'system')) return
  throw new state.services.host.LlmError(
    `plimsoll: ${describeIrreducible(plan.reason)} The provider said: ${message}`,
    code,
  )
}
