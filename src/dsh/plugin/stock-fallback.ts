import { mergePolicies } from '../../config/policy.ts'
import type { Policy, Settings } from '../../config/settings.ts'
import { getErrorMessage } from '../../core/errors.ts'
import { logNotice } from '../../runtime/logger.ts'
import type { Context } from '../versions/host.ts'
import { importHostPackage } from '../versions/detect.ts'

/** The row's id up to DSH 0.1.5, and later. */
const PRESET_REGISTRY_IDS = new Set<unknown>(['agent-presets', 'agent-preset-registry'])

/** Returns compaction to DSH's `compaction-basic`, and logs `reason`. It never rejects. */
export async function fallBackToStock(ctx: Context, settings: Settings, reason: string): Promise<void> {
  const result = await mountStockEngine(ctx, settings).then(
    () => "DSH's own compaction-basic compacts instead, until DSH restarts.",
    (error: unknown) => `compaction-basic failed to start too (${getErrorMessage(error)}), so nothing compacts.`,
  )
  logNotice(reason)
  logNotice(result)
}

/** Mounts the engine that `cordis.patch.yml` disabled. Plimsoll's settings that it supports override its own. */
async function mountStockEngine(ctx: Context, settings: Settings): Promise<void> {
  const rows = [...(ctx.get('loader')?.entries() ?? [])]
  // Each agent preset mounts its own engine.
  const hasPresets = rows.some(({ disabled, options }) => PRESET_REGISTRY_IDS.has(options.id) && !disabled)
  if (hasPresets || ctx.get('compaction')) return

  const engine = (await importHostPackage('compaction-basic')).default as { Config: { dict: object } }
  // An unknown key would stop the engine, and its keys differ by version.
  const selectSupported = (policy: object): Policy =>
    Object.fromEntries(
      Object.entries(policy).filter(([key, value]) => value !== undefined && key in engine.Config.dict),
    )
  const { modelPolicies = [], ...policy } = settings
  const ownConfig = rows.find(({ options }) => options.id === 'compaction-basic')?.options.config ?? {}
  const config = selectSupported(mergePolicies(ownConfig, selectSupported(policy)))
  // Stock requires a provider in each model policy.
  const stockPolicies = modelPolicies.flatMap(({ provider, model, auto: _auto, ...overrides }) =>
    provider === undefined ? [] : [{ provider, model, ...selectSupported(overrides) }],
  )
  await ctx.plugin(engine, stockPolicies.length > 0 ? { ...config, modelPolicies: stockPolicies } : config)
}
