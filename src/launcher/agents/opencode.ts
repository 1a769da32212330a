import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { parseJsonConfig } from '../agent-config.ts'
import { createPluginSource } from '../fetch-hook.ts'
import type { AgentDescriptor } from './descriptor.ts'

export const opencode: AgentDescriptor = {
  async configure({ env, getResolverUrl, writeTemporaryFile }) {
    const pluginPath = writeTemporaryFile('plimsoll.js', createPluginSource(await getResolverUrl()))
    const config = parseJsonConfig(env.OPENCODE_CONFIG_CONTENT ?? '', 'OPENCODE_CONFIG_CONTENT')
    // opencode concatenates the plugin lists of all configuration sources.
    const plugin = [config.plugin ?? [], pathToFileURL(pluginPath).href].flat()
    return { env: { OPENCODE_CONFIG_CONTENT: JSON.stringify({ ...config, plugin }) } }
  },
  // opencode stores truncated tool output here, and lets all of its agents read it.
  findReadableDirectory: ({ env, homeDirectory }) =>
    join(env.XDG_DATA_HOME || join(homeDirectory, '.local/share'), 'opencode/tool-output'),
}
