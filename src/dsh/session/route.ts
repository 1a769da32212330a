import { resolvePolicy } from '../../config/policy.ts'
import type { AcceptedExchange } from '../../http/window-discovery/window-discovery.ts'
import { LimitResolver } from '../../limits/limit-resolver.ts'
import { formatRouteName } from '../../limits/scope.ts'
import type { RecoveryState } from '../../recovery/recovery-state.ts'
import type { CallConfig } from '../versions/host.ts'
import { computeHostLimits, DEFAULT_WINDOW, LATER_DEFAULT_WINDOW } from './host-limits.ts'
import { isDeepSeekProvider } from './providers.ts'
import type { PluginServices } from './services.ts'

/** The provider and model that requests go to. */
export interface Route {
  readonly config: CallConfig
  /** The model's window according to DSH. */
  readonly window: number | undefined
}

export const isSameModel = (a: Partial<CallConfig>, b: Partial<CallConfig> | undefined): boolean =>
  a.provider === b?.provider && a.model === b?.model

export async function resolveRoute({ ctx }: PluginServices, config: CallConfig, signal?: AbortSignal): Promise<Route> {
  // A request to an unknown model fails with the host's own error. Otherwise the request itself shows the window.
  const info = await Promise.try(() => ctx.llm.resolveModelInfo(config.provider, config.model, signal)).catch(
    () => undefined,
  )
  return { config, window: info?.context?.contextWindow }
}

/** Whether `route.window` is only DSH's default. If the host hides its settings, the default's value is the evidence. */
export function isWindowUndeclared({ providers }: PluginServices, { config, window }: Route): boolean {
  if (isDeepSeekProvider(config.provider)) return false
  const { baseUrl, models } = providers.get(config.provider)
  const model = models?.find(({ id }) => id === config.model)
  if (model?.contextWindow !== undefined) return false
  // A model from DSH's catalog needs no baseURL, and may really have the larger window.
  return window === DEFAULT_WINDOW || (window === LATER_DEFAULT_WINDOW && model !== undefined && baseUrl !== undefined)
}

async function getJson(url: URL, signal: AbortSignal): Promise<unknown> {
  const response = await fetch(url, { signal, redirect: 'manual' })
  return response.ok ? response.json() : void (await response.body?.cancel())
}

/** After an accepted request, reads an undeclared window from the server's metadata. It sends no credential. */
export async function discoverWindow(
  services: PluginServices,
  route: Route,
  usage: Pick<AcceptedExchange, 'estimatedTokens' | 'reportedTokens'>,
): Promise<void> {
  const { provider, model } = route.config
  const { baseUrl } = services.providers.get(provider)
  if (baseUrl && isWindowUndeclared(services, route))
    await services.windowDiscovery.observe({ baseUrl, model, getJson, ...usage })
}

export function createLimitResolver(
  { settings, scopes, providers, windowDiscovery }: PluginServices,
  { config, window }: Route,
  conversation?: RecoveryState,
): LimitResolver {
  const { provider, model, maxTokens } = config
  const policy = resolvePolicy(settings, provider, model)
  const { baseUrl } = providers.get(provider)
  // By URL, a route has the same name as in the proxy and in `plimsoll probe`.
  const routeName = baseUrl ? formatRouteName(baseUrl, model) : `${provider}/${model}`
  return new LimitResolver({
    // Each provider has one credential, which the plugin never reads.
    scope: scopes.get(routeName, provider),
    policy,
    conversation,
    getServerLimit: baseUrl && (() => windowDiscovery.getLimit(baseUrl, model)),
    ...computeHostLimits(policy, { window, maxTokens }),
  })
}
