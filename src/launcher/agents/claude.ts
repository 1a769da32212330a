import { dirname, join, resolve } from 'node:path'
import { InputError } from '../../core/errors.ts'
import { asRecord, type JsonObject } from '../../core/json.ts'
import { parseBaseUrl } from '../../http/upstream.ts'
import { findOption, removeOption } from '../arguments.ts'
import { createAmbiguousUpstreamError, toUnversionedBaseUrl } from '../base-url.ts'
import { formatReadRule, listAncestors, parseJsonConfig, readJsonConfig } from '../agent-config.ts'
import type { AgentDescriptor, Invocation } from './descriptor.ts'

export const claude: AgentDescriptor = {
  async configure(context) {
    const { args, upstream } = context
    const flagSettings = readFlagSettings(context)
    const { userEnv, projectEnv, isTrusted } = readSettingsEnv(context)
    const flagEnv = asRecord(flagSettings.env)
    const settingsEnv = { ...userEnv, ...projectEnv, ...flagEnv }
    const env = { ...context.env, ...settingsEnv }
    const { variable, defaultUrl, regionVariable } = selectProvider(env)
    // An untrusted project must not choose the host that receives the user's key.
    const hostVariables = regionVariable && !env[variable] ? [variable, regionVariable] : [variable]
    const projectVariable = hostVariables.find((name) => name in projectEnv && !(name in flagEnv))
    if (!upstream && !isTrusted && projectVariable)
      throw createAmbiguousUpstreamError(
        `this project's settings set ${projectVariable}, and Claude Code has not trusted it`,
      )
    const configuredUrl = env[variable] || defaultUrl
    if (!upstream && !configuredUrl) throw createAmbiguousUpstreamError(`${variable} is not set`)
    const baseUrl = upstream && variable === 'ANTHROPIC_BASE_URL' ? toUnversionedBaseUrl(upstream) : upstream
    const override = { [variable]: await context.getProxiedUrl(baseUrl ?? parseBaseUrl(`${configuredUrl}`, variable)) }

    const readPermissionOption = `--allowedTools=${formatReadRule(context.archiveDirectory)}`
    // Settings override the environment. If a file that was not read here sets the variable, its key therefore
    // bypasses the proxy instead of reaching the wrong provider.
    if (!(variable in settingsEnv)) return { env: override, args: [readPermissionOption, ...args] }

    const settings = JSON.stringify({ ...flagSettings, env: { ...flagEnv, ...override } })
    // The user's settings may contain a key, which must not appear in the process list.
    const value =
      Object.keys(flagSettings).length > 0 ? context.writeTemporaryFile('settings.json', settings) : settings
    return { env: override, args: [readPermissionOption, '--settings', value, ...removeOption(args, '--settings')] }
  },
}

interface ClaudeProvider {
  /** The environment variable for the base URL. */
  readonly variable: string
  readonly defaultUrl?: string | undefined
  /** The environment variable whose value is part of the host in `defaultUrl`. */
  readonly regionVariable?: string
}

function selectProvider(env: JsonObject): ClaudeProvider {
  const isEnabled = (name: string): boolean => /^(?:1|true|yes|on)$/i.test(`${env[`CLAUDE_CODE_USE_${name}`]}`.trim())
  if (isEnabled('BEDROCK')) {
    if (!env.AWS_BEARER_TOKEN_BEDROCK && !env.CLAUDE_CODE_SKIP_BEDROCK_AUTH)
      throw new InputError('a request with an AWS signature cannot be edited. Set AWS_BEARER_TOKEN_BEDROCK.')
    const defaultUrl = env.AWS_REGION ? `https://bedrock-runtime.${env.AWS_REGION}.amazonaws.com` : undefined
    return { variable: 'ANTHROPIC_BEDROCK_BASE_URL', defaultUrl, regionVariable: 'AWS_REGION' }
  }
  // The default hosts of these two depend on the model or on the resource.
  if (isEnabled('VERTEX')) return { variable: 'ANTHROPIC_VERTEX_BASE_URL' }
  if (isEnabled('FOUNDRY')) return { variable: 'ANTHROPIC_FOUNDRY_BASE_URL' }
  return { variable: 'ANTHROPIC_BASE_URL', defaultUrl: 'https://api.anthropic.com' }
}

/** Claude Code accepts one `--settings` option, so the user's is merged into ours. */
function readFlagSettings({ args, workingDirectory }: Invocation): JsonObject {
  const value = findOption(args, '--settings')
  if (value === undefined) return {}
  if (value.trimStart().startsWith('{')) return parseJsonConfig(value, '--settings')
  return readJsonConfig(resolve(workingDirectory, value), { isRequired: true })
}

interface SettingsEnv {
  readonly userEnv: JsonObject
  readonly projectEnv: JsonObject
  /** Whether Claude Code applies `projectEnv` without asking the user. */
  readonly isTrusted: boolean
}

/** Reads the `env` fields of the settings files that the invocation enables. */
function readSettingsEnv({ args, env, homeDirectory, workingDirectory }: Invocation): SettingsEnv {
  const sources = args.includes('--restricted') ? '' : (findOption(args, '--setting-sources') ?? 'user,project,local')
  const readEnv = (source: string, path: string): JsonObject =>
    sources.includes(source) ? asRecord(readJsonConfig(path).env) : {}
  const userSettingsPath = join(env.CLAUDE_CONFIG_DIR || join(homeDirectory, '.claude'), 'settings.json')
  const projectSettingsPath = join(workingDirectory, '.claude/settings.json')
  const state = readJsonConfig(join(env.CLAUDE_CONFIG_DIR || homeDirectory, '.claude.json'))
  return {
    userEnv: { ...asRecord(state.env), ...readEnv('user', userSettingsPath) },
    projectEnv: {
      ...(projectSettingsPath !== userSettingsPath && readEnv('project', projectSettingsPath)),
      ...readEnv('local', join(dirname(projectSettingsPath), 'settings.local.json')),
    },
    // Print mode applies project settings without asking.
    isTrusted:
      args.includes('-p') ||
      args.includes('--print') ||
      listAncestors(workingDirectory).some(
        (directory) => asRecord(asRecord(state.projects)[directory]).hasTrustDialogAccepted === true,
      ),
  }
}
