import packageJson from '../../../package.json' with { type: 'json' }
import { DSH_0_1_0 } from '../../dsh/versions/v0-1-0.ts'
import { DSH_0_2_1 } from '../../dsh/versions/v0-2-1.ts'
import { DSH_0_2_LOG_VERSION } from '../stock.ts'
import type { LoggedRoute, Trace } from '../trace/trace.ts'
import type { Remediation } from './finding.ts'

// Every JSON string is a valid YAML string.
const quoteYaml = JSON.stringify

export const NO_ACTION: Remediation = { text: 'None needed: the session has recovered.' }

/** Suggests installing the plugin, or the remaining options if the log shows that it is installed. */
export function suggestPlugin(trace: Trace): Remediation {
  if (trace.usesPlimsoll) {
    return {
      text: 'Plimsoll already compacts this session. It never edits your newest message, so send a short one, and check that auto, learnLimits and maxOverflowRetries are not disabled. Or run:',
      code: '/compact',
    }
  }
  // Only the web profile gives a session a preset.
  const profile = trace.header.agentPreset === undefined ? 'headless' : 'web'
  return {
    text: 'Install Plimsoll from its tarball (built by npm pack) and restart DSH:',
    code: `dsh plugin --profile ${profile} add ./plimsoll-${packageJson.version}.tgz`,
  }
}

export const suggestMaxMessages = ({ provider, model }: LoggedRoute, maxMessages: number): Remediation => ({
  text: 'Set maxMessages for this route in $DSH_HOME/cordis.patch.yml, with your other Plimsoll settings:',
  code: `- id: plimsoll\n  config: { modelPolicies: [{ provider: ${quoteYaml(provider)}, model: ${quoteYaml(model)}, maxMessages: ${maxMessages} }] }`,
})

/** Suggests declaring the window of the session's current route. `basis` says where `window` comes from. */
export function suggestWindow({ header, route }: Trace, window: number | undefined, basis: string): Remediation {
  const { modelConfigLocation } = header.version < DSH_0_2_LOG_VERSION ? DSH_0_1_0 : DSH_0_2_1
  return {
    text: `Declare the window (${basis}) under the models of provider ${quoteYaml(route.provider)} in ${modelConfigLocation}:`,
    code: `- { id: ${quoteYaml(route.model)}, contextWindow: ${window ?? '<tokens>'} }`,
  }
}

export const suggestProbe = ({ model }: LoggedRoute): Remediation => ({
  text: "Measure the route's limits:",
  code: `plimsoll probe <baseURL> --model ${/^\w[\w./:@-]*$/.test(model) ? model : '<model>'}`,
})
