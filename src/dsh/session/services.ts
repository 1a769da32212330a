import type { Settings } from '../../config/settings.ts'
import type { WindowDiscovery } from '../../http/window-discovery/window-discovery.ts'
import type { ScopeRegistry } from '../../limits/scope.ts'
import type { Context, HostApi } from '../versions/host.ts'
import type { ErrorMonitor } from './error-monitor.ts'
import type { ProviderConfigCache } from './providers.ts'

/** What all sessions share. */
export interface PluginServices {
  readonly ctx: Context
  readonly host: HostApi
  readonly settings: Settings
  readonly scopes: ScopeRegistry
  readonly providers: ProviderConfigCache
  readonly windowDiscovery: WindowDiscovery
  readonly errors: ErrorMonitor
}
