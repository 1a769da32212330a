// Resolves each agent's upstream from real files. Nothing connects to the resolved URLs.
import { mkdirSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { findAgent } from '../../src/launcher/agents/registry.ts'
import { replaceBaseUrl } from '../../src/launcher/base-url.ts'

interface Scenario {
  /** Relative to the home directory. The working directory is `project`. */
  files?: Record<string, string | object>
  env?: Record<string, string>
  args?: string[]
  upstream?: string
}

const getHome = () => process.env.PLIMSOLL_HOME!

async function configureAgent(command: string, { files = {}, env = {}, args = [], upstream }: Scenario) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(getHome(), path)), { recursive: true })
    const text = typeof content === 'string' ? content : JSON.stringify(content)
    writeFileSync(join(getHome(), path), text.replaceAll('$HOME', getHome()))
  }
  const upstreams: string[] = []
  const temporaryFiles: Record<string, string> = {}
  const overrides = await findAgent(command)!.configure({
    args,
    env,
    upstream: upstream ? new URL(upstream) : undefined,
    homeDirectory: getHome(),
    workingDirectory: join(getHome(), 'project'),
    archiveDirectory: '/archive',
    getProxiedUrl: async (url) => (upstreams.push(url.href), 'PROXY'),
    getResolverUrl: async () => 'RESOLVER',
    writeTemporaryFile: (name, text) => ((temporaryFiles[name] = text), `/temporary/${name}`),
  })
  return { ...overrides, upstreams, temporaryFiles }
}

const [A, B] = ['https://a.example/', 'https://b.example/']
const createClaudeSettings = (url: string) => ({ env: { ANTHROPIC_BASE_URL: url } })
const CLAUDE_TRUST = { '.claude.json': { projects: { $HOME: { hasTrustDialogAccepted: true } } } }
const CODEX_GATEWAY = `model_provider = "g"\n[model_providers.g]\nbase_url = "${A}v1"`
const CHATGPT_LOGIN = { '.codex/auth.json': { auth_mode: 'chatgpt', tokens: {} } }

test.each<[string, string, Scenario, string]>([
  ['claude', 'its default', {}, 'https://api.anthropic.com/'],
  ['/opt/bin/claude', 'the environment', { env: { ANTHROPIC_BASE_URL: A } }, A],
  [
    'claude',
    'user settings, over the environment',
    { env: { ANTHROPIC_BASE_URL: A }, files: { '.claude/settings.json': createClaudeSettings(B) } },
    B,
  ],
  [
    'claude',
    'settings with a BOM and CRLF',
    { files: { '.claude/settings.json': `\uFEFF{\r\n"env": {"ANTHROPIC_BASE_URL": "${A}"}\r\n}\r\n` } },
    A,
  ],
  [
    'claude',
    "a trusted project's local settings",
    {
      files: {
        ...CLAUDE_TRUST,
        'project/.claude/settings.json': createClaudeSettings(A),
        'project/.claude/settings.local.json': createClaudeSettings(B),
      },
    },
    B,
  ],
  [
    'claude',
    'only the enabled setting sources',
    {
      args: ['--setting-sources=project'],
      env: { ANTHROPIC_BASE_URL: A },
      files: { '.claude/settings.json': createClaudeSettings(B) },
    },
    A,
  ],
  [
    'claude',
    'any project in print mode',
    { args: ['-p'], files: { 'project/.claude/settings.json': createClaudeSettings(A) } },
    A,
  ],
  ['claude', '--upstream, without /v1', { upstream: `${A}v1`, env: { ANTHROPIC_BASE_URL: B } }, A],
  [
    'claude',
    'the Bedrock region',
    { env: { CLAUDE_CODE_USE_BEDROCK: '1', AWS_BEARER_TOKEN_BEDROCK: 'key', AWS_REGION: 'eu-west-1' } },
    'https://bedrock-runtime.eu-west-1.amazonaws.com/',
  ],
  ['codex', 'a ChatGPT login', { files: CHATGPT_LOGIN }, 'https://chatgpt.com/backend-api/codex'],
  [
    'codex',
    'a stored API key',
    { files: { '.codex/auth.json': { OPENAI_API_KEY: 'key' } } },
    'https://api.openai.com/v1',
  ],
  [
    'codex',
    'CODEX_API_KEY, over a login',
    { files: CHATGPT_LOGIN, env: { CODEX_API_KEY: 'key' }, args: ['exec', 'hi'] },
    'https://api.openai.com/v1',
  ],
  ['codex', 'a custom provider', { files: { '.codex/config.toml': `\uFEFF${CODEX_GATEWAY}` } }, `${A}v1`],
  [
    'codex',
    'a profile',
    {
      args: ['-p', 'work'],
      files: { '.codex/config.toml': CODEX_GATEWAY, '.codex/work.config.toml': `model_providers.g.base_url = "${B}"` },
    },
    B,
  ],
  [
    'codex',
    '-c options',
    {
      args: ['-c', 'model_provider=h', `--config=model_providers.h={base_url="${B}?v=1"}`],
      files: { '.codex/config.toml': CODEX_GATEWAY },
    },
    `${B}?v=1`,
  ],
  ['codex', 'a local provider', { args: ['--oss', '--local-provider', 'ollama'] }, 'http://localhost:11434/v1'],
  ['codex', '--upstream, with /v1', { upstream: A }, `${A}v1`],
  ['gemini', 'the default for a Google login', {}, 'https://cloudcode-pa.googleapis.com/'],
])('%s takes its upstream from %s', async (command, _, scenario, expected) => {
  expect((await configureAgent(command, scenario)).upstreams).toEqual([expected])
})

test.each<[string, Scenario, string | RegExp]>([
  [
    'claude',
    { files: { 'project/.claude/settings.json': createClaudeSettings(A) } },
    /has not trusted it\. Pass --upstream/,
  ],
  [
    'claude',
    {
      env: { CLAUDE_CODE_USE_BEDROCK: '1', AWS_BEARER_TOKEN_BEDROCK: 'key' },
      files: { 'project/.claude/settings.json': { env: { AWS_REGION: 'a.example/' } } },
    },
    'set AWS_REGION, and Claude Code has not trusted it',
  ],
  ['claude', { env: { CLAUDE_CODE_USE_VERTEX: '1' } }, 'ANTHROPIC_VERTEX_BASE_URL is not set. Pass --upstream'],
  ['claude', { env: { CLAUDE_CODE_USE_BEDROCK: 'true' } }, 'Set AWS_BEARER_TOKEN_BEDROCK'],
  ['claude', { args: ['--settings', 'missing.json'] }, 'missing.json: no such file or directory'],
  [
    'claude',
    { files: { '.claude/settings.json': '{\n"key": secret}' } },
    /settings\.json is not valid JSON: \w+ on line 2$/,
  ],
  ['codex', {}, 'Pass --upstream with https://api.openai.com/v1 for an API key, or https://chatgpt.com/'],
  ['codex', { files: CHATGPT_LOGIN, env: { OPENAI_BASE_URL: A } }, 'OPENAI_BASE_URL is set'],
  [
    'codex',
    { files: { ...CHATGPT_LOGIN, '.codex/config.toml': 'cli_auth_credentials_store = "keyring"' } },
    'Pass --upstream',
  ],
  [
    'codex',
    { files: { '.codex/config.toml': '\nkey = secret' } },
    /config\.toml is not valid TOML: syntax error on line 2$/,
  ],
  [
    'gemini',
    { files: { '.gemini/.env': `CODE_ASSIST_ENDPOINT=${A}` } },
    '.env sets CODE_ASSIST_ENDPOINT. Pass --upstream',
  ],
])('%s with %j is refused', async (command, scenario, message) => {
  await expect(configureAgent(command, scenario)).rejects.toThrow(message)
})

test("claude keeps the user's --settings, and may only read the archive", async () => {
  const settings = { model: 'm', env: { ANTHROPIC_BASE_URL: A, OTHER: '1' }, permissions: { allow: ['Bash(ls)'] } }
  const { args, temporaryFiles } = await configureAgent('claude', {
    args: ['-p', '--settings', JSON.stringify(settings), 'hi'],
  })
  expect(args).toEqual(['--allowedTools=Read(//archive/**)', '--settings', '/temporary/settings.json', '-p', 'hi'])
  expect(JSON.parse(temporaryFiles['settings.json']!)).toEqual({
    model: 'm',
    env: { ANTHROPIC_BASE_URL: 'PROXY', OTHER: '1' },
    permissions: { allow: ['Bash(ls)'] },
  })
})

test('claude does not override a base URL in a settings file that was not read', async () => {
  const { env, args } = await configureAgent('claude', {})
  expect([env, args]).toEqual([{ ANTHROPIC_BASE_URL: 'PROXY' }, ['--allowedTools=Read(//archive/**)']])
})

test("codex's override follows the user's last -c option", async () => {
  const { args } = await configureAgent('codex', { upstream: A, args: ['exec', '-c', 'a=1', '--', '-c'] })
  expect(args).toEqual(['exec', '-c', 'a=1', '-c', 'openai_base_url="PROXY"', '--', '-c'])
})

test("opencode keeps the user's inline configuration", async () => {
  const { env } = await configureAgent('opencode', {
    env: { OPENCODE_CONFIG_CONTENT: '{"model": "m", "plugin": ["p"], /* c */}' },
  })
  expect(JSON.parse(env!.OPENCODE_CONFIG_CONTENT!)).toEqual({
    model: 'm',
    plugin: ['p', 'file:///temporary/plimsoll.js'],
  })
})

test.each([
  [`${A}api/paas/v4/chat/completions`, B, `${B}v1/chat/completions`],
  [`${A}v1/responses`, `${B}openai/v2/?key=1`, `${B}openai/v2/responses?key=1`],
  [`${A}anthropic/v1/messages?beta=true`, `${B}v1`, `${B}v1/messages?beta=true`],
  [`${A}v1beta/models/m:countTokens`, `${B}google`, `${B}google/v1beta/models/m:countTokens`],
])('%s with --upstream %s becomes %s', (url, upstream, expected) => {
  expect(replaceBaseUrl(new URL(url), new URL(upstream)).href).toBe(expected)
})
