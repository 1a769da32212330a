// Provider configurations other than the drivers' own.
import { readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { startGateway } from '../../kit/gateway.ts'
import { DRIVERS, type AgentName } from './drivers.ts'
import { createSession } from './session.ts'

test.each(Object.keys(DRIVERS) as AgentName[])(
  "--upstream replaces %s's provider, and its configuration files stay unchanged",
  async (name) => {
    await using session = await createSession(name)
    const upstream = await startGateway({ script: () => 'A reply from the upstream.' })
    onTestFinished(upstream.close)
    const { files = {} } = session.driver.configure({ origin: session.gateway.origin, contextWindow: 1 })
    const readFiles = () => Object.keys(files).map((path) => readFileSync(join(session.homeDirectory, path), 'utf8'))
    // Some agents migrate their own files at the first start.
    await session.runTurn('Hello.', {})
    const [filesBefore, requestCount] = [readFiles(), session.gateway.requests.length]

    const { stdout, stderr } = await session.runTurn('Hello again.', { runFlags: ['--upstream', upstream.origin] })
    expect(stdout).toContain('A reply from the upstream.')
    expect(stderr).toContain(`plimsoll: ${new URL(upstream.origin).host}: `)
    expect(session.gateway.requests).toHaveLength(requestCount)
    expect(readFiles()).toEqual(filesBefore)
  },
)

test('claude takes its provider from the environment, and a prompt from its first argument', async () => {
  await using session = await createSession('claude', { getArgs: (prompt) => [prompt, '-p'] })
  rmSync(join(session.homeDirectory, '.claude/settings.json'))
  Object.assign(session.env, { ANTHROPIC_BASE_URL: session.gateway.origin })
  const { stderr } = await session.runTurn('Hello.', { runFlags: [] })
  expect(session.steps[0]!.messages[0]!.texts).toContain('Hello.')
  expect(stderr).toContain(': 1 request, ')
})

test.each(['anthropic-messages', 'openai-responses', 'google-generative-ai', 'openai-codex-responses'])(
  "pi's %s requests reach the proxy",
  async (api) => {
    await using session = await createSession('pi')
    const path = join(session.homeDirectory, '.pi/agent/models.json')
    const config = JSON.parse(readFileSync(path, 'utf8'))
    // pi reads the account id from a ChatGPT token.
    const claims = { 'https://api.openai.com/auth': { chatgpt_account_id: 'account' } }
    Object.assign(config.providers.gateway, { api, apiKey: `x.${btoa(JSON.stringify(claims))}.x` })
    writeFileSync(path, JSON.stringify(config))
    const { stdout, stderr } = await session.runTurn('Hello.', { runFlags: [] })
    expect(stdout).toContain('The turn is complete.')
    expect(stderr).toContain(': 1 request, ')
  },
)
