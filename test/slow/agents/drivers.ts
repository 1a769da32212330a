// How a user configures and invokes each real agent, and how a model calls its tools. No driver mentions the proxy,
// and every agent keeps its default permission mode.
import type { Reply } from '../../kit/gateway-script.ts'

export type ToolCall = NonNullable<Reply['calls']>[number]

export interface DriverOptions {
  /** The scripted gateway's origin. */
  origin: string
  /** The context window that the agent is told. */
  contextWindow: number
}

export interface AgentDriver {
  /** Relative to the project. */
  rulesFile: string
  skillsDirectory: string
  /** Files relative to the home directory, and environment variables. */
  configure(options: DriverOptions): { files?: Record<string, string | object>; env?: Record<string, string> }
  getArgs(prompt: string, options: { isResume: boolean }): string[]
  readFile(path: string): ToolCall
  loadSkill(name: string, path: string): ToolCall
  /** The prompt that starts the agent's own compaction in headless mode, if it has one. */
  compactPrompt?: string
  /** Only for agents to which `plimsoll run` grants access. */
  writeFile?(path: string): ToolCall
}

export const API_KEY = 'dummy-key'
const MODEL = 'scripted-model'
const MAX_OUTPUT_TOKENS = 8192
const OFFLINE_SETTINGS = {
  general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
  privacy: { usageStatisticsEnabled: false },
  telemetry: { enabled: false },
}

const createToolCall = (name: string, args: object): ToolCall => ({ name, arguments: args })

export const DRIVERS = {
  claude: {
    rulesFile: 'CLAUDE.md',
    skillsDirectory: '.claude/skills',
    configure: ({ origin, contextWindow }) => ({
      files: { '.claude/settings.json': { env: { ANTHROPIC_BASE_URL: origin } } },
      env: {
        ANTHROPIC_API_KEY: API_KEY,
        CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1',
        DISABLE_TELEMETRY: '1',
        DISABLE_AUTOUPDATER: '1',
        CLAUDE_CODE_AUTO_COMPACT_WINDOW: `${contextWindow}`,
        CLAUDE_CODE_MAX_OUTPUT_TOKENS: `${MAX_OUTPUT_TOKENS}`,
      },
    }),
    getArgs: (prompt, { isResume }) => ['-p', prompt, '--permission-mode=default', ...(isResume ? ['--continue'] : [])],
    readFile: (path) => createToolCall('Read', { file_path: path }),
    loadSkill: (skill) => createToolCall('Skill', { skill }),
    compactPrompt: '/compact',
    writeFile: (path) => createToolCall('Write', { file_path: path, content: 'x' }),
  },
  codex: {
    rulesFile: 'AGENTS.md',
    skillsDirectory: '.agents/skills',
    configure: ({ origin, contextWindow }) => ({
      files: {
        '.codex/config.toml': `
          model = "gpt-5.5"
          model_provider = "gateway"
          model_context_window = ${contextWindow}
          check_for_update_on_startup = false
          analytics.enabled = false
          feedback.enabled = false
          features = { plugins = false, apps = false, shell_snapshot = false }
          model_providers.gateway = { name = "gateway", base_url = "${origin}/v1", env_key = "GATEWAY_KEY" }`,
      },
      env: { GATEWAY_KEY: API_KEY },
    }),
    getArgs: (prompt, { isResume }) => ['exec', ...(isResume ? ['resume', '--last'] : []), prompt],
    readFile: (path) => createToolCall('exec_command', { cmd: `cat ${path}`, login: false }),
    loadSkill: (_, path) => createToolCall('exec_command', { cmd: `cat ${path}`, login: false }),
  },
  opencode: {
    rulesFile: 'AGENTS.md',
    skillsDirectory: '.agents/skills',
    configure: ({ origin, contextWindow }) => ({
      files: {
        '.config/opencode/opencode.json': {
          model: `gateway/${MODEL}`,
          snapshot: false,
          provider: {
            gateway: {
              npm: '@ai-sdk/openai-compatible',
              options: { baseURL: `${origin}/v1`, apiKey: API_KEY },
              models: { [MODEL]: { limit: { context: contextWindow, output: MAX_OUTPUT_TOKENS } } },
            },
          },
        },
      },
      env: {
        OPENCODE_DISABLE_AUTOUPDATE: '1',
        OPENCODE_DISABLE_MODELS_FETCH: '1',
        OPENCODE_DISABLE_LSP_DOWNLOAD: '1',
        // At startup, opencode installs its plugin SDK from npm.
        npm_config_offline: 'true',
      },
    }),
    getArgs: (prompt, { isResume }) => ['run', ...(isResume ? ['--continue'] : []), prompt],
    readFile: (path) => createToolCall('read', { filePath: path }),
    loadSkill: (name) => createToolCall('skill', { name }),
  },
  pi: {
    rulesFile: 'AGENTS.md',
    skillsDirectory: '.agents/skills',
    configure: ({ origin, contextWindow }) => ({
      files: {
        '.pi/agent/models.json': {
          providers: {
            gateway: {
              baseUrl: `${origin}/v1`,
              api: 'openai-completions',
              apiKey: API_KEY,
              models: [{ id: MODEL, contextWindow, maxTokens: MAX_OUTPUT_TOKENS }],
            },
          },
        },
      },
      env: { PI_OFFLINE: '1', PI_TELEMETRY: '0' },
    }),
    getArgs: (prompt, { isResume }) => [
      '--model',
      `gateway/${MODEL}`,
      ...(isResume ? ['--continue'] : []),
      '-p',
      prompt,
    ],
    readFile: (path) => createToolCall('read', { path }),
    loadSkill: (_, path) => createToolCall('read', { path }),
  },
  qwen: {
    rulesFile: 'QWEN.md',
    skillsDirectory: '.qwen/skills',
    configure: ({ origin, contextWindow }) => ({
      files: {
        '.qwen/settings.json': {
          ...OFFLINE_SETTINGS,
          memory: { enableManagedAutoMemory: false },
          security: { auth: { selectedType: 'openai' } },
          tools: { approvalMode: 'default' },
          permissions: { allow: ['Skill'] },
          model: { name: MODEL },
          modelProviders: {
            openai: [
              {
                id: MODEL,
                baseUrl: `${origin}/v1`,
                envKey: 'GATEWAY_KEY',
                generationConfig: {
                  contextWindowSize: contextWindow,
                  samplingParams: { max_tokens: MAX_OUTPUT_TOKENS },
                },
              },
            ],
          },
        },
      },
      env: { GATEWAY_KEY: API_KEY },
    }),
    getArgs: (prompt, { isResume }) => [...(isResume ? ['--continue'] : []), '-p', prompt],
    readFile: (path) => createToolCall('read_file', { file_path: path }),
    loadSkill: (skill) => createToolCall('skill', { skill }),
    compactPrompt: '/compress',
    writeFile: (path) => createToolCall('write_file', { file_path: path, content: 'x' }),
  },
  gemini: {
    rulesFile: 'GEMINI.md',
    skillsDirectory: '.gemini/skills',
    configure: ({ origin, contextWindow }) => ({
      files: {
        '.gemini/settings.json': {
          ...OFFLINE_SETTINGS,
          security: { auth: { selectedType: 'gemini-api-key' } },
          tools: { allowed: ['activate_skill'] },
          // The window is fixed at 2^20 tokens, of which the default threshold is half.
          model: { name: 'gemini-2.5-pro', disableLoopDetection: true, compressionThreshold: contextWindow / 2 ** 21 },
        },
      },
      env: { GOOGLE_GEMINI_BASE_URL: origin, GEMINI_API_KEY: API_KEY, GEMINI_CLI_TRUST_WORKSPACE: 'true' },
    }),
    getArgs: (prompt, { isResume }) => [...(isResume ? ['--resume', 'latest'] : []), '-p', prompt],
    readFile: (path) => createToolCall('read_file', { file_path: path }),
    loadSkill: (name) => createToolCall('activate_skill', { name }),
  },
} satisfies Record<string, AgentDriver>

export type AgentName = keyof typeof DRIVERS
