import type { Settings } from '../../config/settings.ts'
import type { Context } from '../versions/host.ts'

export interface DshPlugin {
  readonly name: string
  readonly inject: readonly string[]
  apply(ctx: unknown, config?: Settings): Promise<void>
}

/** The DSH plugin. Its code and DSH's packages are loaded only when a host applies it. */
export const plugin: DshPlugin = {
  name: 'plimsoll',
  inject: ['llm', 'tokenMeter', 'sessions'],
  async apply(ctx, config) {
    const { startPlugin } = await import('./lifecycle.ts')
    await startPlugin(ctx as Context, config)
  },
}
