import { formatReadRule } from '../agent-config.ts'
import { insertOptions } from '../arguments.ts'
import { addPreload } from '../fetch-hook.ts'
import type { AgentDescriptor } from './descriptor.ts'

export const qwen: AgentDescriptor = {
  async configure({ args, env, archiveDirectory, getResolverUrl }) {
    const resolverUrl = await getResolverUrl()
    return {
      env: { NODE_OPTIONS: addPreload(env.NODE_OPTIONS, { resolverUrl, packageName: 'qwen-code', hookUndici: true }) },
      args: insertOptions(args, [`--allowed-tools=${formatReadRule(archiveDirectory)}`]),
    }
  },
}
