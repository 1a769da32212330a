import { asRecord } from '../../core/json.ts'
import type { Context, HostApi } from '../versions/host.ts'
import type { ErrorMonitor } from './error-monitor.ts'

export interface ProviderConfig {
  readonly baseUrl: URL | undefined
  /** The configured models, or undefined if the host does not show them. */
  readonly models: readonly { readonly id?: unknown; readonly contextWindow?: unknown }[] | undefined
}

/** Whether `provider` is DSH's own DeepSeek adapter. */
export const isDeepSeekProvider = (provider: string): boolean =>
  provider === 'deepseek-official' || provider === 'deepseek-account'

/** Reads providers' configuration from DSH's settings service, which serializes every plugin's schema on each call. */
export class ProviderConfigCache {
  readonly #configs = new Map<string, ProviderConfig>()
  readonly #readSection: (provider: string) => unknown

  constructor(ctx: Context, host: HostApi, errors: ErrorMonitor) {
    this.#readSection = (provider) =>
      errors.callOptional("reading a provider's baseURL", () => {
        const service = ctx.get('settings')
        const entry = ctx.llm.listConfigurableProviders().find((candidate) => candidate.provider === provider)
        if (service === undefined || entry === undefined) return undefined
        return entry.settingsPath.reduce(
          (node, key) => asRecord(node)[key],
          host.readSettings(service, entry.settingsNs),
        )
      })
  }

  get(provider: string): ProviderConfig {
    let config = this.#configs.get(provider)
    if (config === undefined) {
      const { baseURL = isDeepSeekProvider(provider) ? process.env.DEEPSEEK_BASE_URL : undefined, models } = asRecord(
        this.#readSection(provider),
      )
      config = {
        baseUrl: URL.parse(String(baseURL)) ?? undefined,
        models: Array.isArray(models) ? models.map(asRecord) : undefined,
      }
      this.#configs.set(provider, config)
    }
    return config
  }

  clear(): void {
    this.#configs.clear()
  }
}
