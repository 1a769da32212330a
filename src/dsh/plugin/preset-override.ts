import type { Agent, CompactionService, Context } from '../versions/host.ts'

/**
 * In the web profile each agent preset mounts a private stock engine, which a patch file cannot disable.
 * This redirects those engines to Plimsoll until `scope` is disposed of.
 */
export class PresetOverride {
  readonly #scope: Context
  readonly #methods: CompactionService
  readonly #engines = new Set<object>()

  constructor(scope: Context, compaction: CompactionService) {
    this.#scope = scope
    // Stock's listeners keep calling `compactIfNeeded`, after Plimsoll's have done that work.
    this.#methods = { ...compaction, compactIfNeeded: async () => null }
    scope.effect(() => () => {
      for (const engine of this.#engines)
        for (const method of Object.keys(this.#methods)) Reflect.deleteProperty(engine, method)
    })
  }

  apply(agent: Agent): void {
    const engine = this.#scope.get('agentPresets')?.serviceFor(agent, 'compaction')
    // An engine with methods of its own is overridden already, or is Plimsoll mounted inside the preset.
    if (engine === undefined || Object.hasOwn(engine, 'compactNow')) return
    this.#engines.add(Object.assign(engine, this.#methods))
  }
}
