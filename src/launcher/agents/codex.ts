import { join } from 'node:path'
import { asRecord, asString, type JsonObject } from '../../core/json.ts'
import { parseBaseUrl } from '../../http/upstream.ts'
import { readJsonConfig, readTomlConfig, parseTomlConfig } from '../agent-config.ts'
import { findOption, findOptions, insertOptions } from '../arguments.ts'
import { createAmbiguousUpstreamError, toOpenAiBaseUrl } from '../base-url.ts'
import type { AgentDescriptor, Invocation } from './descriptor.ts'

const API_KEY_BASE_URL = 'https://api.openai.com/v1'
const CHATGPT_BASE_URL = 'https://chatgpt.com/backend-api/codex'
const LOCAL_PROVIDER_PORTS: Record<string, number> = { ollama: 11434, lmstudio: 1234 }

// Codex's sandboxes allow reading any file, so the archive needs no permission rule.
export const codex: AgentDescriptor = {
  async configure(context) {
    const { args, env, upstream } = context
    const getSetting = readSettings(context)
    const getProxiedUrl = (getConfiguredUrl: () => string): Promise<string> =>
      context.getProxiedUrl(upstream ? toOpenAiBaseUrl(upstream) : parseBaseUrl(getConfiguredUrl(), "Codex's base URL"))

    const provider = args.includes('--oss')
      ? (findOption(args, '--local-provider') ?? getSetting('oss_provider'))
      : (getSetting('model_provider') ?? 'openai')
    if (provider === undefined || Object.hasOwn(LOCAL_PROVIDER_PORTS, provider)) {
      const url = await getProxiedUrl(() => {
        if (provider === undefined) throw createAmbiguousUpstreamError('--oss is given without --local-provider')
        return env.CODEX_OSS_BASE_URL || `http://localhost:${env.CODEX_OSS_PORT || LOCAL_PROVIDER_PORTS[provider]}/v1`
      })
      return { env: { CODEX_OSS_BASE_URL: url } }
    }

    const keyPath = provider === 'openai' ? ['openai_base_url'] : ['model_providers', provider, 'base_url']
    const url = await getProxiedUrl(() => {
      const configuredUrl = getSetting(...keyPath)
      if (configuredUrl) return configuredUrl
      if (provider !== 'openai') throw createAmbiguousUpstreamError(`Codex's provider "${provider}" has no base_url`)
      return getDefaultUrl(context, getSetting)
    })
    // `-c` options after a subcommand replace those before it, so ours must be beside the user's last one.
    const index = findOptions(args, '-c', '--config').at(-1)?.endIndex ?? 0
    return { args: insertOptions(args, ['-c', `${keyPath.join('.')}=${JSON.stringify(url)}`], index) }
  },
}

type GetSetting = (...keyPath: string[]) => string | undefined

const getCodexHome = ({ env, homeDirectory }: Invocation): string => env.CODEX_HOME || join(homeDirectory, '.codex')

/** Codex ignores provider settings in a project's `.codex/config.toml`, so that file is not a layer. */
function readSettings(invocation: Invocation): GetSetting {
  const { args } = invocation
  const profile = findOption(args, '-p', '--profile')
  const userFiles = [!args.includes('--ignore-user-config') && 'config.toml', profile && `${profile}.config.toml`]
  const layers = [
    readTomlConfig('/etc/codex/config.toml'),
    ...userFiles.flatMap((name) => (name ? readTomlConfig(join(getCodexHome(invocation), name)) : [])),
    ...findOptions(args, '-c', '--config').map(({ value }) => parseOverride(value)),
  ]
  return (...keyPath) =>
    layers
      .map((layer) => asString(keyPath.reduce<unknown>((value, key) => asRecord(value)[key], layer)))
      .findLast(Boolean)
}

/** Parses `key=value`, where the value is TOML or else a literal string. */
function parseOverride(override: string): JsonObject {
  const [key = '', ...valueParts] = override.split('=')
  let value: unknown = valueParts.join('=').trim()
  try {
    value = parseTomlConfig(`value=${value}`, '-c').value
  } catch {
    // Codex treats a value that is not valid TOML as a string.
  }
  return asRecord(
    key
      .trim()
      .split('.')
      .reduceRight((nested, name) => ({ [name]: nested }), value),
  )
}

/** The built-in provider's host depends on how the user logged in. */
function getDefaultUrl(invocation: Invocation, getSetting: GetSetting): string {
  const { args, env } = invocation
  if (env.OPENAI_BASE_URL)
    throw createAmbiguousUpstreamError('OPENAI_BASE_URL is set, which only some versions of Codex read')
  // Only `codex exec` reads this variable.
  if (env.CODEX_API_KEY && args.some((arg) => arg === 'exec' || arg === 'e')) return API_KEY_BASE_URL
  const isFileStore = (getSetting('cli_auth_credentials_store') ?? 'file') === 'file'
  const auth = isFileStore ? readJsonConfig(join(getCodexHome(invocation), 'auth.json')) : {}
  const authMode = auth.auth_mode ?? (auth.OPENAI_API_KEY ? 'apikey' : auth.tokens && 'chatgpt')
  if (authMode === 'apikey') return API_KEY_BASE_URL
  if (authMode === 'chatgpt' && !getSetting('chatgpt_base_url')) return CHATGPT_BASE_URL
  throw createAmbiguousUpstreamError(
    "Codex's auth.json has no login for OpenAI's own hosts",
    `${API_KEY_BASE_URL} for an API key, or ${CHATGPT_BASE_URL} for a ChatGPT login`,
  )
}
