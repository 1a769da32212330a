// Checks the manual against the product. Examples run on the packed package, with a scripted gateway as every host.
import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, globSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { delimiter, dirname, join } from 'node:path'
import { promisify } from 'node:util'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { parse } from 'yaml'
import packageJson from '../package.json' with { type: 'json' }
import { parseSettings } from '../src/config/schema.ts'
import { SETTING_DEFINITIONS } from '../src/config/settings.ts'
import { createChatSession } from './compactor/chat-session.ts'
import { packTarball } from './kit/built-package.ts'
import { CHECKOUT, getHostDirectory } from './kit/dsh-host.ts'
import { compressLog } from './kit/dsh-log.ts'
import { startGateway } from './kit/gateway.ts'

const CODE_BLOCK = /^ *```(\w*)\n(.*?)^ *```$/gms
const FLAG = /(?<![\w-])--[a-z][\w-]*/g

const readText = (path) => readFileSync(join(CHECKOUT, path), 'utf8')
const findFiles = (pattern) => globSync(pattern, { cwd: CHECKOUT, exclude: ['**/node_modules', '**/.venv'] }).sort()
const readSources = (pattern) => findFiles(pattern).map(readText).join('\n')
const findMatches = (text, pattern) => [...text.matchAll(pattern)].map((match) => match.at(-1))
const stripComments = (code) => code.replace(/ +#.*/g, '')

function parsePage(path) {
  const text = readText(path)
  const prose = text.replace(CODE_BLOCK, '')
  return {
    path,
    text,
    prose,
    blocks: [...text.matchAll(CODE_BLOCK)].map(([, language, code]) => ({ path, language, code })),
    codeSpans: findMatches(prose, /`([^`]+)`/g),
  }
}

const PAGES = findFiles(['README*.md', 'CHANGELOG.md', 'docs/*.md']).map(parsePage)
const MANUAL = PAGES.map(({ text }) => text).join('\n')
const CODE_SPANS = PAGES.flatMap(({ codeSpans }) => codeSpans)
const SOURCE = readSources('src/**/*.ts')

const findBlocks = (...languages) =>
  PAGES.flatMap(({ blocks }) => blocks).filter(({ language }) => languages.includes(language))
const findCodeLines = (...languages) => findBlocks(...languages).flatMap(({ code }) => stripComments(code).split('\n'))

/** Asserts that the manual has such `items`, and that each satisfies `isValid`. */
function expectAll(items, isValid) {
  expect(items).not.toEqual([])
  expect([...new Set(items)].filter((item) => !isValid(item))).toEqual([])
}

describe('examples', () => {
  /** Stands in for the agent, which test/slow/agents runs: it sends one request to the base URL that it is given. */
  const AGENT_STUB = `#!/usr/bin/env node
const body = JSON.stringify({ model: 'some-model', max_tokens: 100, messages: [{ role: 'user', content: 'Hello' }] })
fetch(process.env.ANTHROPIC_BASE_URL + '/v1/messages', { method: 'POST', body })
  .then((response) => { process.exitCode = response.ok ? 0 : 1 })`

  const commandLines = [...new Set(findCodeLines('sh'))].filter((line) => /^(\w+=\S+ )?plimsoll /.test(line))
  const findCommandLines = (name) => commandLines.filter((line) => line.includes(`plimsoll ${name} `))
  const helpByCommand = new Map()
  let cwd, env, gateway

  const runFile = (file, args) => promisify(execFile)(file, args, { cwd, env })
  const substitutePlaceholders = (line) =>
    line
      .replace('…', 'none')
      .replace(/(https:\/\/)?\w+\.example\.com/, (_, scheme) =>
        scheme ? gateway.origin : new URL(gateway.origin).host,
      )
  const runCommandLine = (line) => runFile('sh', ['-c', substitutePlaceholders(line)])

  beforeAll(async () => {
    cwd = mkdtempSync(join(tmpdir(), 'plimsoll-docs-'))
    gateway = await startGateway({ caps: [{ measure: 'messages', limit: 2047, reply: 'opaque' }] })
    env = {
      PATH: [join(cwd, 'node_modules/.bin'), dirname(process.execPath), process.env.PATH].join(delimiter),
      HOME: cwd,
      PLIMSOLL_HOME: cwd,
      DSH_HOME: join(cwd, 'dsh'),
      ANTHROPIC_BASE_URL: gateway.origin,
      OPENAI_BASE_URL: gateway.url,
      OPENAI_API_KEY: 'none',
    }
    writeFileSync(join(cwd, 'package.json'), '{}')
    await promisify(execFile)('npm', ['install', '--prefer-offline', '--no-audit', await packTarball()], { cwd })
    symlinkSync(join(CHECKOUT, 'node_modules/openai'), join(cwd, 'node_modules/openai'), 'junction')
    writeFileSync(join(cwd, 'node_modules/.bin/claude'), AGENT_STUB, { mode: 0o755 })
    writeFileSync(join(cwd, 'request.json'), JSON.stringify(createChatSession(100)))
    writeFileSync(join(cwd, 'plimsoll.yml'), 'contextWindow: 32000')
    const log = compressLog(readText('test/stored/dsh-log-1-stubs.jsonl'))
    const sessionDirectory = join(env.DSH_HOME, 'sessions/project/session-1')
    mkdirSync(sessionDirectory, { recursive: true })
    for (const directory of [cwd, sessionDirectory]) writeFileSync(join(directory, 'session.jsonl.zstd'), log)

    const { stdout } = await runFile('plimsoll', ['--help'])
    const names = findMatches(stdout, /^ {2}([a-z]+) /gm).filter((name) => name !== 'help')
    await Promise.all(
      names.map(async (name) => helpByCommand.set(name, (await runFile('plimsoll', [name, '--help'])).stdout)),
    )
  })

  afterAll(async () => {
    await gateway.close()
    rmSync(cwd, { recursive: true })
  })

  const programs = new Map(findBlocks('js', 'ts').map((block) => [block.code, block]))

  test.each([...programs.values()])('runs program %# of $path', async ({ code }) => {
    expect((await runFile(process.execPath, ['--input-type=module', '-e', code])).stderr).toBe('')
  })

  // This precedes the other commands, because it stores the route that `limits --forget` names.
  test.each(findCommandLines('probe'))('%s', async (line) => {
    expect((await runCommandLine(line)).stdout).toContain('maxMessages: 2047')
  })

  test.each(findCommandLines('run'))('%s', async (line) => {
    expect((await runCommandLine(line)).stderr).toContain('1 request')
  })

  test.each(findCommandLines('proxy'))('%s', async (line) => {
    const proxy = spawn('sh', ['-c', `exec ${substitutePlaceholders(line)} --port 0`], { cwd, env })
    const exit = once(proxy, 'exit')
    try {
      const baseUrl = String((await once(proxy.stdout, 'data'))[0]).trim()
      const body = JSON.stringify(createChatSession(1100, 1))
      const response = await fetch(`${baseUrl}/v1/chat/completions`, { method: 'POST', body })
      expect((await response.json()).choices[0].message.content).toBe('Done.')
    } finally {
      proxy.kill()
      await exit
    }
  })

  test.each(commandLines.filter((line) => !/plimsoll (probe|run|proxy) /.test(line)))('%s', async (line) => {
    const { stdout, stderr } = await runCommandLine(line)
    expect(stdout + stderr).not.toBe('')
  })

  const getFlags = (command) => findMatches(helpByCommand.get(command), FLAG)
  const getAllFlags = () => [...helpByCommand.keys()].flatMap(getFlags)

  test('every quoted command line has an existing command and flags', () => {
    const lines = [...CODE_SPANS, ...findCodeLines('sh', 'console', 'text')]
    expectAll(
      lines.flatMap((line) => findMatches(line, /^(?:\$ |\w+=\S+ )?plimsoll ([a-z].*)/g)),
      (line) => {
        const [command] = line.split(' ')
        const flags = findMatches(line.split(' -- ')[0], FLAG)
        return helpByCommand.has(command) && flags.every((flag) => getFlags(command).includes(flag))
      },
    )
  })

  test('every quoted flag belongs to a command, to an agent that `run` configures, or to the evaluation', () => {
    const knownFlags = [
      ...getAllFlags(),
      ...findMatches(readSources(['src/launcher/**/*.ts', 'bench/eval/*.ts']), FLAG),
    ]
    expectAll(
      CODE_SPANS.filter((span) => span.startsWith('--')).flatMap((span) => findMatches(span, FLAG)),
      (flag) => knownFlags.includes(flag),
    )
  })

  test('every command and flag is documented', () => {
    expectAll([...helpByCommand.keys()], (command) => readText('docs/commands.md').includes(`\`${command}\``))
    const toSettingKey = (flag) => flag.replace(/^--(no-)?/, '').replace(/-(.)/g, (_, letter) => letter.toUpperCase())
    const documentedFlags = findMatches(MANUAL, FLAG)
    expectAll(getAllFlags(), (flag) => documentedFlags.includes(flag) || toSettingKey(flag) in SETTING_DEFINITIONS)
  })
})

describe('settings', () => {
  /** Returns the code of the DSH package that reads a section or, for pnpm's, of the test that passes it to pnpm. */
  const readSectionSource = (id) =>
    id === 'allowBuilds'
      ? readText('test/slow/dsh/git-install.test.ts')
      : readFileSync(join(getHostDirectory(), `node_modules/@deepseek-ai/dsh-${id}/lib/index.js`), 'utf8')

  function parseSections({ path, code }) {
    const document = parse(code)
    if (Array.isArray(document)) return document.map(({ id, config }) => ({ path, id, config }))
    const { allowBuilds } = document
    return [allowBuilds ? { path, id: 'allowBuilds', config: allowBuilds } : { path, id: 'plimsoll', config: document }]
  }

  /** Lists the keys at every depth, except the names that the user chooses. */
  function listKeys(value, parentKey) {
    if (typeof value !== 'object') return []
    const hasFixedKeys = !Array.isArray(value) && !['providers', 'allowBuilds'].includes(parentKey)
    return Object.entries(value).flatMap(([key, child]) => [...(hasFixedKeys ? [key] : []), ...listKeys(child, key)])
  }

  const sections = findBlocks('yaml').flatMap(parseSections)

  test.each(sections.filter(({ id }) => id === 'plimsoll'))('accepts settings block %# of $path', ({ config }) => {
    expect(parseSettings(config)).not.toEqual({})
  })

  test.each(sections.filter(({ id }) => id !== 'plimsoll'))('$id in $path has only existing keys', ({ id, config }) => {
    const identifiers = findMatches(readSectionSource(id), /[\w-]+/g)
    expectAll([id, ...listKeys(config, id)], (key) => identifiers.includes(key))
  })

  test('the settings page has a row for each setting, and for no other key', () => {
    const documentedKeys = findMatches(readText('docs/settings.md'), /^\| `([a-z]\w*)`/gm)
    expect(documentedKeys.sort()).toEqual(Object.keys(SETTING_DEFINITIONS).sort())
  })
})

describe('references', () => {
  const listAnchors = (path) =>
    findMatches(parsePage(path).prose, /^#+ (.+)/gm).map((title) =>
      title
        .toLowerCase()
        .replace(/[^\p{L}\p{N}_ -]/gu, '')
        .replaceAll(' ', '-'),
    )
  const listLinks = ({ path, prose }) =>
    findMatches(prose, /\]\((?!https?:)([^)]+)\)/g).map((link) => {
      const [file, anchor] = link.split('#')
      return { source: path, target: file ? join(dirname(path), file) : path, anchor }
    })

  test('every link and anchor resolves', () => {
    expectAll(
      PAGES.flatMap(listLinks),
      ({ target, anchor }) => existsSync(join(CHECKOUT, target)) && (!anchor || listAnchors(target).includes(anchor)),
    )
  })

  test('the README links to every page', () => {
    const targets = listLinks(parsePage('README.md')).map(({ target }) => target)
    expectAll(findFiles('docs/*.md'), (path) => targets.includes(path))
  })

  test('every quoted repository path exists', () => {
    expectAll(
      CODE_SPANS.filter((span) => /^(src|test|scripts|\.ci)\/\S*$/.test(span)),
      (path) => existsSync(join(CHECKOUT, path)),
    )
  })

  test('every quoted npm script exists', () => {
    expectAll(findMatches(MANUAL, /npm run ([\w:]+)/g), (name) => name in packageJson.scripts)
  })

  test("every tarball name has the package's version", () => {
    expectAll(findMatches(MANUAL, /plimsoll-(\S+)\.tgz/g), (version) => version === packageJson.version)
  })

  test('every environment variable and header of ours is in the source', () => {
    expectAll(findMatches(MANUAL, /PLIMSOLL_[A-Z_]+|x-plimsoll-[a-z-]+/g), (name) => SOURCE.includes(name))
  })

  test('every error text of ours in the troubleshooting page is in the source', () => {
    const section = readText('docs/troubleshooting.md').match(/^## Errors from Plimsoll$(.*?)^## /ms)[1]
    expectAll(findMatches(section, /^### `(.+)`$/gm), (message) => SOURCE.includes(message))
  })
})

test('both READMEs have the same headings and code blocks', () => {
  const getStructure = ({ prose, blocks }) => ({
    headingLevels: findMatches(prose, /^#+ /gm),
    blocks: blocks.map(({ language, code }) => ({ language, code: stripComments(code) })),
  })
  expect(getStructure(parsePage('README.zh.md'))).toEqual(getStructure(parsePage('README.md')))
})
