import type { VersionAdapter } from './host.ts'
import { DSH_0_1_5 } from './v0-1-5.ts'

interface SettingsService {
  describe(): readonly { readonly ns: string; readonly value: unknown }[]
}

/** DSH 0.2.1, log version 4. */
export const DSH_0_2_1: VersionAdapter = {
  ...DSH_0_1_5,
  readSettings: (service, namespace) =>
    (service as SettingsService).describe().find(({ ns }) => ns === namespace)?.value,
  canOffloadImages: true,
  modelConfigLocation: 'the row "llm-pi-ai" of cordis.patch.yml, in $DSH_HOME or $DSH_HOME/profiles/<profile>',
}
