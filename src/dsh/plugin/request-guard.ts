import type { Usage } from '../log/events.ts'
import { EMPTY_RESPONSE_CODE, REFIT_CODE, toResponseOutcome } from '../session/failures.ts'
import { isOutputChunk } from '../session/model-client.ts'
import { discoverWindow, isSameModel } from '../session/route.ts'
import type { PluginServices } from '../session/services.ts'
import type { SessionState, SessionStore } from '../session/state.ts'
import { isRecoveryEnabled, type Step } from '../session/step.ts'
import type { FinishReason, StreamChunk } from '../versions/host.ts'
import { isOverLimit, planSessionCompaction } from './fit-session.ts'
import { flushSessionLogBeforeRequest } from './session-log-field.ts'

interface StreamRequest {
  readonly sessionId: string
  readonly signal: AbortSignal
}

const createFailureChunk = (code: string, message: string): StreamChunk => ({
  type: 'finish',
  reason: { kind: 'error', failure: { code, message } },
})

/**
 * Wraps each request of the agent loop. Its route, tools and messages are final only here, so a request can exceed a
 * limit after all, as after a model switch. It is then intercepted: it fails with `REFIT_CODE`, and is fitted and retried.
 * After an internal error, the request and its response pass through unchanged.
 */
export async function* guardRequest(
  { ctx, host, errors }: PluginServices,
  sessions: SessionStore,
  request: StreamRequest,
  send: () => AsyncIterable<StreamChunk>,
): AsyncIterable<StreamChunk> {
  const recordError = async (error: unknown): Promise<undefined> =>
    void (request.signal?.aborted || (await errors.recordError(error)))
  const attempt = await Promise.try(async () => {
    const session = host.isAgentLoopRequest(request) ? ctx.sessions.get(request.sessionId) : undefined
    if (session?.requestHeader() === undefined) return undefined
    const state = sessions.get(session)
    return { state, step: await beginAttempt(state, request.signal) }
  }).catch(recordError)
  if (attempt === undefined) return yield* send()
  const { state, step } = attempt
  if (step.wasIntercepted)
    return yield createFailureChunk(REFIT_CODE, 'Plimsoll intercepted the request to fit it to its limits.')

  let usage: Usage | undefined
  let outputChunkCount = 0
  for await (const chunk of send()) {
    if (chunk.type === 'usage') usage = chunk.usage
    if (isOutputChunk(chunk) && ++outputChunkCount === 2) step.recovery.releaseLock()
    if (chunk.type !== 'finish') {
      yield chunk
      continue
    }
    const response = { reason: chunk.reason, usage, outputChunkCount }
    await recordResponse(state, step, response).catch(recordError)
    // DSH would end the turn at a response that was cut off at once. As a failure, it reaches recovery.
    const isImplicitRejection = step.rejection && !chunk.reason.failure && isRecoveryEnabled(step)
    yield isImplicitRejection
      ? createFailureChunk(EMPTY_RESPONSE_CODE, 'The model returned no output; its context window may be full.')
      : chunk
  }
}

async function beginAttempt(state: SessionState, signal: AbortSignal): Promise<Step> {
  const step = getRequestStep(state)
  const mayIntercept = step.limits.options.policy.auto && !step.wasIntercepted
  step.rejection = undefined
  step.wasIntercepted =
    mayIntercept &&
    isOverLimit(state, step) &&
    !state.log.isLocked() &&
    planSessionCompaction(state, step, state.surface.getHistory()) !== undefined
  if (!step.wasIntercepted) await flushSessionLogBeforeRequest(state, step, signal)
  return step
}

/** Returns the current step, or begins one if the request's route is not the one that the step was prepared for. */
function getRequestStep(state: SessionState): Step {
  const { session, step } = state
  const { config } = session.requestHeader()!
  const window = session.requestContext()?.contextWindow
  const isPrepared =
    step !== undefined &&
    isSameModel(config, step.route.config) &&
    config.maxTokens === step.route.config.maxTokens &&
    window === step.route.window
  return isPrepared ? step : state.beginStep({ config, window })
}

async function recordResponse(
  { services, surface }: SessionState,
  step: Step,
  { reason, usage, outputChunkCount }: { reason: FinishReason; usage: Usage | undefined; outputChunkCount: number },
): Promise<void> {
  const outcome = toResponseOutcome(reason, usage, outputChunkCount)
  if (outcome === undefined) return step.recovery.releaseLock()
  const history = surface.getHistory()
  step.rejection = step.recovery.findRejection(outcome, history)
  if (step.rejection !== undefined || reason.failure !== undefined) return
  const { contextWindow, learnLimits } = step.limits.options.policy
  if (contextWindow === undefined && learnLimits) {
    const estimatedTokens = surface.getLoad().tokens
    await discoverWindow(services, step.route, { estimatedTokens, reportedTokens: outcome.inputTokens })
  }
  step.recovery.onAccepted(history, outcome)
}
