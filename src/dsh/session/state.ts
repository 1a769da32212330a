import { findLastAssistantIndex } from '../../core/history.ts'
import { RecoveryController } from '../../recovery/recovery-controller.ts'
import { createRecoveryState, type RecoveryState } from '../../recovery/recovery-state.ts'
import { logNotice } from '../../runtime/logger.ts'
import { SummaryScheduler } from '../../summary/scheduler.ts'
import { countInputTokens, getEventMessage } from '../log/events.ts'
import type { Agent, CallConfig, Session } from '../versions/host.ts'
import { ModelClient, type ModelResponse } from './model-client.ts'
import type { CheckpointCache } from './originals.ts'
import { createLimitResolver, isSameModel, resolveRoute, type Route } from './route.ts'
import type { PluginServices } from './services.ts'
import { SessionLog } from './session-log.ts'
import type { Step } from './step.ts'
import { SurfaceTracker } from './surface.ts'

/** What the plugin keeps in memory about one session. After a restart it is rebuilt from the log. */
export class SessionState {
  readonly services: PluginServices
  readonly session: Session
  readonly log: SessionLog
  readonly surface: SurfaceTracker
  readonly modelClient: ModelClient
  readonly summaryScheduler: SummaryScheduler<ModelResponse> = new SummaryScheduler()
  checkpointCache: CheckpointCache | undefined
  #step: Step | undefined
  #recoveryState = createRecoveryState()
  readonly #loggedTopics = new Set<string>()

  constructor(services: PluginServices, session: Session) {
    this.services = services
    this.session = session
    this.log = new SessionLog(services.host, session)
    this.surface = new SurfaceTracker(this.log)
    this.modelClient = new ModelClient(services, this.log)
  }

  /** The current step, or the last one of an idle session. */
  get step(): Step | undefined {
    return this.#step
  }

  /** What recovery has learned about this session on its current route. */
  get recoveryState(): RecoveryState {
    return this.#recoveryState
  }

  beginStep(route: Route): Step {
    const isNewRoute = !isSameModel(route.config, this.#step?.route.config)
    if (isNewRoute) this.#recoveryState = createRecoveryState()
    const limits = createLimitResolver(this.services, route, this.#recoveryState)
    const step = { route, limits, recovery: new RecoveryController(limits, this.#recoveryState) }
    if (isNewRoute) this.#restoreLastAcceptedRequest(step)
    return (this.#step = step)
  }

  /** Begins a step on the route that the session last used or, before its first request, on the agent's. */
  async beginAgentStep({ options }: Agent, signal?: AbortSignal): Promise<Step> {
    const { provider = '', model = '' } = options
    const config = this.session.requestHeader()?.config ?? { ...options, provider, model }
    const lastRoute = this.#step?.route
    return this.beginStep(
      lastRoute && isSameModel(config, lastRoute.config)
        ? { ...lastRoute, config }
        : await resolveRoute(this.services, config, signal),
    )
  }

  /** Logs `notice` to standard error once per session and `topic`. DSH does not display `ctx.logger`. */
  logOnce(topic: string, notice: string | undefined): void {
    if (notice === undefined || this.#loggedTopics.has(topic)) return
    this.#loggedTopics.add(topic)
    logNotice(notice)
  }

  /** The log shows the last accepted request and its usage, unless the surface was edited since. */
  #restoreLastAcceptedRequest({ route, recovery }: Step): void {
    const { base, messages } = this.surface.getHistory()
    const responseIndex = findLastAssistantIndex(messages)
    if (responseIndex < 0) return
    const response = this.log.eventAt(messages[responseIndex]!.id)!
    const sent = messages.slice(0, responseIndex)
    const isSameRoute = isSameModel(route.config, getEventMessage(response).source as Partial<CallConfig>)
    if (!isSameRoute || sent.some(({ id }) => id > response.seq)) return
    recovery.onAccepted({ base, messages: sent }, { inputTokens: countInputTokens(response.data.usage) || undefined })
  }
}

/** Holds the state of each loaded session. */
export class SessionStore {
  readonly #services: PluginServices
  readonly #states = new Map<Session, SessionState>()

  constructor(services: PluginServices) {
    this.#services = services
  }

  get(session: Session): SessionState {
    const state = this.#states.get(session) ?? new SessionState(this.#services, session)
    this.#states.set(session, state)
    return state
  }

  delete(session: Session): void {
    this.#states.get(session)?.summaryScheduler.stop()
    this.#states.delete(session)
  }

  clear(): void {
    for (const session of this.#states.keys()) this.delete(session)
  }
}
