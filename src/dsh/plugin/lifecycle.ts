// Starts the plugin, and connects it to DSH's agent loop.
import { parseSettings } from '../../config/schema.ts'
import type { Settings } from '../../config/settings.ts'
import { getErrorMessage, InputError } from '../../core/errors.ts'
import { WindowDiscovery } from '../../http/window-discovery/window-discovery.ts'
import { ScopeRegistry } from '../../limits/scope.ts'
import type { Message } from '../log/events.ts'
import { ErrorMonitor } from '../session/error-monitor.ts'
import { REFIT_CODE } from '../session/failures.ts'
import { ProviderConfigCache } from '../session/providers.ts'
import type { PluginServices } from '../session/services.ts'
import { SessionStore } from '../session/state.ts'
import { detectHostApi } from '../versions/detect.ts'
import type { Agent, Context, Failure, HostApi, Session, StreamChunk } from '../versions/host.ts'
import { CompactCommandExtension, registerStatusCommand } from './commands.ts'
import { RangeChangedError } from './commit.ts'
import { createCompactionService } from './engine.ts'
import { prepareStep } from './fit-session.ts'
import { PresetOverride } from './preset-override.ts'
import { registerRecallTool } from './recall-tool.ts'
import { recoverRequest } from './recover-request.ts'
import { guardRequest } from './request-guard.ts'
import { fallBackToStock } from './stock-fallback.ts'

const PROXY_ADVICE = `For the same protection, run "plimsoll proxy --upstream URL" and set the provider's baseURL to its address.`

interface AgentEvent {
  readonly agent: Agent
  readonly signal: AbortSignal
}

/** Makes Plimsoll the host's compaction engine or, if that fails, leaves compaction to stock. */
export async function startPlugin(ctx: Context, config: unknown): Promise<void> {
  const [host, settings] = await Promise.allSettled([detectHostApi(), Promise.try(parseSettings, config)])
  if (settings.status === 'rejected') {
    const message = getErrorMessage(settings.reason)
    // A host that survives the error would run with no engine, since the patch file disables stock's.
    if (host.status === 'fulfilled' && host.value.exitsOnPluginError) throw new InputError(`plimsoll: ${message}`)
    return fallBackToStock(ctx, {}, `the config of the row "plimsoll" is invalid, so Plimsoll is off: ${message}`)
  }
  if (host.status === 'fulfilled') return mountPlugin(ctx, host.value, settings.value)
  const reason = `this version of DSH is not recognized (${getErrorMessage(host.reason)}). ${PROXY_ADVICE}`
  return fallBackToStock(ctx, settings.value, reason)
}

async function mountPlugin(ctx: Context, host: HostApi, settings: Settings): Promise<void> {
  let engineScope: ReturnType<Context['plugin']> | undefined
  const errors = new ErrorMonitor(async (reason) => {
    sessions.clear()
    await engineScope?.dispose()
    await fallBackToStock(ctx, settings, `${reason}. ${PROXY_ADVICE}`)
  })
  const services: PluginServices = {
    ctx,
    host,
    settings: { ...settings, summary: settings.summary ?? 'model' },
    scopes: new ScopeRegistry({}),
    providers: new ProviderConfigCache(ctx, host, errors),
    windowDiscovery: new WindowDiscovery(),
    errors,
  }
  const sessions = new SessionStore(services)

  try {
    ctx.on('session/disposed', (session: Session) => sessions.delete(session), { global: true })
    ctx.effect(() => () => sessions.clear())
    // These stay registered after a fallback: stored stubs still cite the tool, and an intercepted request still needs its retry.
    registerRecallTool(services, sessions)
    registerStatusCommand(services, sessions)
    listenToRequests(services, sessions)
    engineScope = ctx.plugin({
      name: 'plimsoll-engine',
      apply: (scope: Context) => mountEngine(scope, services, sessions),
    })
    await engineScope
  } catch (error) {
    await errors.fallBack(`the plugin failed to start (${getErrorMessage(error)})`)
  }
}

/** Records `error` unless it is an expected interruption. */
async function recordFailure({ errors }: PluginServices, error: unknown, signal: AbortSignal): Promise<void> {
  if (!signal.aborted && !(error instanceof RangeChangedError)) await errors.recordError(error)
}

/** Mounts all that conflicts with another engine. Disposing of `scope` removes it. */
function mountEngine(scope: Context, services: PluginServices, sessions: SessionStore): void {
  const { ctx, host, errors, providers } = services
  const compaction = createCompactionService(services, sessions)
  Object.assign(new host.CompactionEngine(scope), compaction)
  const presets = new PresetOverride(scope, compaction)
  const compactCommand = new CompactCommandExtension(scope, services, sessions)

  const attachAgent = (agent: Agent): void => {
    // `/compact` can precede the first step, which applies the override again and reports a failure.
    errors.callOptional("compaction of an agent preset's session", () => presets.apply(agent))
    compactCommand.add(agent)
  }
  scope.on('agent/created', ({ agent }: AgentEvent) => attachAgent(agent))
  errors.callOptional('the list of running agents', () => ctx.get('agents')?.list())?.forEach(attachAgent)

  scope.on(
    'agent/pre-step',
    async (event: AgentEvent & { step: number; messages: readonly Message[] }, next: () => unknown) => {
      const { agent, step, messages, signal } = event
      try {
        if (step === 1) providers.clear()
        presets.apply(agent)
        await prepareStep(sessions.get(agent.session), { agent, pendingMessages: messages, signal })
      } catch (error) {
        await recordFailure(services, error, signal)
      }
      return next()
    },
    { prepend: true },
  )
}

function listenToRequests(services: PluginServices, sessions: SessionStore): void {
  const { ctx, host, errors } = services
  ctx.on('llm/stream', (request: { sessionId: string; signal: AbortSignal }, next: () => AsyncIterable<StreamChunk>) =>
    errors.hasFallenBack ? next() : guardRequest(services, sessions, request, next),
  )
  ctx.on(
    'agent/request-error',
    async ({ agent, failure, signal }: AgentEvent & { failure: Failure }, next: () => unknown) => {
      let shouldRetry = failure.code === REFIT_CODE
      try {
        if (!errors.hasFallenBack && !signal.aborted)
          shouldRetry = await recoverRequest(sessions.get(agent.session), { agent, failure, signal })
      } catch (error) {
        if (error instanceof host.LlmError) throw error
        await recordFailure(services, error, signal)
        // Stock might have recovered. The retries are bounded, because each error counts toward the fallback.
        shouldRetry = true
      }
      return shouldRetry ? { kind: 'retry' } : next()
    },
    { prepend: true },
  )
}
