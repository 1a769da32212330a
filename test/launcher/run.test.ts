// `plimsoll run` as a process, with small Node programs in place of agents. test/slow/agents runs the real ones.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { text } from 'node:stream/consumers'
import { expect, onTestFinished, test } from 'vitest'
import { startGateway } from '../kit/gateway.ts'

const CLI_PATH = join(import.meta.dirname, '../../src/cli/main.ts')

function startRun(args: string[], env = {}) {
  const child = spawn(process.execPath, [CLI_PATH, 'run', ...args], {
    env: { PLIMSOLL_HOME: process.env.PLIMSOLL_HOME, HOME: process.env.PLIMSOLL_HOME, ...env },
  })
  let stdout = ''
  child.stdout.on('data', (chunk) => (stdout += chunk))
  const result = Promise.all([text(child.stderr), once(child, 'close')])
  return { child, result: result.then(([stderr, [code, signal]]) => ({ code, signal, stdout, stderr })) }
}

async function startTestGateway() {
  const gateway = await startGateway({ count: (content) => content.length / 4 })
  onTestFinished(gateway.close)
  return gateway
}

async function runScript(source: string, flags: string[] = []) {
  const gateway = await startTestGateway()
  return { gateway, ...startRun(['--upstream', gateway.url, ...flags, '--', process.execPath, '-e', source]) }
}

test("fits the requests of the official SDKs, and prints a summary after the command's output", async () => {
  const source = `
    const messages = Array.from({ length: 41 }, (_, i) => ({ role: i % 2 ? 'assistant' : 'user', content: 'Text ' + i }))
    const [{ OpenAI }, { Anthropic }] = await Promise.all([import('openai'), import('@anthropic-ai/sdk')])
    await new OpenAI({ apiKey: 'key' }).chat.completions.create({ model: 'm', messages })
    await new Anthropic({ apiKey: 'key' }).messages.create({ model: 'm', messages, max_tokens: 100 })
    console.error('done')`
  const { gateway, result } = await runScript(source, ['--max-messages', '20'])
  const { code, stdout, stderr } = await result
  expect(stderr).toMatch(/^done\nplimsoll: 127\.0\.0\.1:\d+: 2 requests, 2 compactions[^\n]*\n$/)
  expect([code, stdout]).toEqual([0, ''])
  expect(gateway.listAccepted().map(({ api, load }) => [api, load.messages <= 20])).toEqual([
    ['chat', true],
    ['anthropic', true],
  ])
})

test('passes standard input and the exit status through, and reports that no request arrived', async () => {
  const { child, result } = await runScript('process.stdin.pipe(process.stdout); process.exitCode = 42')
  child.stdin.end('input')
  expect(await result).toMatchObject({
    code: 42,
    stdout: 'input',
    stderr: expect.stringMatching(/^plimsoll: no model request reached the proxy\. .* OPENAI_BASE_URL/),
  })
})

test.each([
  ['SIGINT', 'process.on("SIGINT", () => process.exit(7))', { code: 7, signal: null }],
  ['SIGTERM', '', { code: null, signal: 'SIGTERM' }],
] as const)('forwards %s, and ends as the command did', async (signal, handler, expected) => {
  const { child, result } = await runScript(`${handler}; console.log('ready'); process.stdin.resume()`)
  await once(child.stdout, 'data')
  child.kill(signal)
  expect(await result).toMatchObject(expected)
})

test.each([
  [['--', 'aider'], 2, 'aider is not a known agent (claude, codex, opencode, pi, qwen, gemini). Pass --upstream'],
  [['--upstream', 'a.example', '--', 'pi'], 2, '--upstream must start with http://'],
  [['pi', '--help'], 127, 'cannot run pi: no such file or directory'],
])('run %j fails with status %i', async (args, code, message) => {
  const { result } = startRun(args, { PATH: process.env.PLIMSOLL_HOME })
  expect(await result).toMatchObject({ code, stdout: '', stderr: expect.stringContaining(message) })
})

/** Creates an executable that `run` takes for Qwen Code, and therefore starts with the fetch hook. */
function createHookedAgent(source: string): string {
  const path = join(process.env.PLIMSOLL_HOME!, 'qwen-code/qwen.mjs')
  mkdirSync(dirname(path))
  const prelude = `const post = (url, key) => fetch(url, { method: 'POST', headers: { authorization: key },
    body: JSON.stringify({ model: 'm', messages: [{ role: 'user', content: 'Hello' }] }) }).then((r) => r.text())`
  writeFileSync(path, `#!${process.execPath}\n${prelude}\n${source}`, { mode: 0o755 })
  return path
}

test('the fetch hook sends each key to its own provider, and is not inherited by tools', async () => {
  const [first, second] = [await startTestGateway(), await startTestGateway()]
  const agentPath = createHookedAgent(`
    await post('${first.url}/chat/completions', 'first key')
    await post('${second.url}/chat/completions', 'second key')
    console.log(process.env.NODE_OPTIONS)`)
  const { stdout, stderr } = await startRun(['--', agentPath], { NODE_OPTIONS: '--no-warnings' }).result
  expect([first, second].map(({ last }) => last.step!.headers.authorization)).toEqual(['first key', 'second key'])
  expect(stderr.match(/: 1 request,/g)).toHaveLength(2)
  expect(stdout).toBe('--no-warnings\n')
})

test("with --upstream, the fetch hook redirects model requests but not an MCP server's", async () => {
  const [upstream, configured, mcpServer] = [
    await startTestGateway(),
    await startTestGateway(),
    await startTestGateway(),
  ]
  const agentPath = createHookedAgent(`
    await post('${configured.url}/chat/completions', 'model key')
    await post('${mcpServer.origin}/messages', 'MCP key')`)
  await startRun(['--upstream', upstream.origin, '--', agentPath]).result
  expect([upstream, configured, mcpServer].map(({ requests }) => requests.length)).toEqual([1, 0, 1])
})
