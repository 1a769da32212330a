import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { parseCheckpoint } from '../../src/core/checkpoint/parse.ts'
import { COMPLETED, createTextStep, startFixture } from './fixture.ts'
import { getCheckpoints } from './stock-events.ts'

const PROJECT_RULE = 'Run the heliotrope linter before each commit.'
const NESTED_RULE = 'Amounts in this directory are integer cents.'
const SKILL_DESCRIPTION = 'Publishes a release to the staging registry.'
const SKILL_BODY = 'Tag the release only after the changelog is merged.'
const RUNTIME_CONTEXT = 'Current runtime context'

/** Mounts DSH's own plugins for AGENTS.md and skills, on a workspace that has both. */
function startWithInstructions(options) {
  const cwd = mkdtempSync(join(tmpdir(), 'plimsoll-workspace-'))
  onTestFinished(() => rmSync(cwd, { recursive: true }))
  for (const directory of ['.git', 'billing', 'skills/release']) mkdirSync(join(cwd, directory), { recursive: true })
  writeFileSync(join(cwd, 'AGENTS.md'), PROJECT_RULE)
  writeFileSync(join(cwd, 'billing/AGENTS.md'), NESTED_RULE)
  writeFileSync(
    join(cwd, 'skills/release/SKILL.md'),
    `---\nname: release\ndescription: ${SKILL_DESCRIPTION}\n---\n${SKILL_BODY}`,
  )
  return startFixture({
    ...options,
    sessionOptions: { cwd },
    async setup({ mount }) {
      await mount('fs-local', { cwd })
      await mount('working-directory', { defaultDirectory: cwd })
      await mount('agent-instructions', { maxBytes: 65_536, dshHome: join(cwd, 'no-home') })
      await mount('skill', {})
      await mount('skill-filesystem', {
        includeDefaultRoots: false,
        customSkillDirs: [join(cwd, 'skills')],
        watch: false,
      })
      await mount('tool-skill', {})
    },
  })
}

test.each([
  ['before a step', { window: 24_000, output: 1000 }],
  ['after a rejection', { caps: [{ measure: 'tokens', limit: 20_000 }] }],
])('each request has every standing instruction exactly once, when the fold comes %s', async (_, options) => {
  const requests = []
  const interceptRequest = ({ kind, body }) => void (kind === 'step' && requests.push(JSON.stringify(body.messages)))
  const fixture = await startWithInstructions({ ...options, interceptRequest })
  const calls = [
    { name: 'skill', arguments: { name: 'release' } },
    { name: 'read', arguments: { file_path: 'billing/invoice.py', limit: 1 } },
  ]
  await fixture.runSteps(2, (index) => ({ calls: [calls[index]] }))
  requests.length = 0
  expect(await fixture.runSteps(20, createTextStep(150))).toEqual(COMPLETED)

  expect(fixture.countCompactions().committed).toBeGreaterThan(1)
  for (const text of [PROJECT_RULE, NESTED_RULE, SKILL_DESCRIPTION, SKILL_BODY, RUNTIME_CONTEXT])
    expect([text, ...new Set(requests.map((request) => request.split(text).length - 1))]).toEqual([text, 1])
})

test("a parent agent's message has the user's authority, and a child agent's has not", async () => {
  const fixture = await startFixture({ sessionOptions: { parentSession: 'parent' }, config: { summary: 'none' } })
  const { createUserMessage } = await fixture.host.importPackage('dsh-llm')
  for (const senderSessionId of ['parent', 'child']) {
    const content = [{ type: 'text', text: `This is from the ${senderSessionId}.` }]
    const source = { kind: 'agent-message', form: 'relay', senderSessionId }
    fixture.session.agent.followup(createUserMessage({ content, source }))
    await fixture.session.agent.whenIdle()
  }
  await fixture.runSteps(4, createTextStep(100))
  await fixture.session.runCommand('/compact')
  const { entries } = parseCheckpoint(getCheckpoints(fixture)[0])
  expect(entries.filter(({ kind }) => kind === 'user').map(({ text }) => text)).toEqual(['This is from the parent.'])
})

test('when Plimsoll is added to a stored session, folds cover the developer message and tools stay callable', async () => {
  const fixture = await startFixture({ engine: 'stock', config: {} })
  await fixture.runSteps(2, 10)
  await fixture.restart({ engine: 'plimsoll', config: { maxMessages: 20 } })
  expect(await fixture.runSteps(30, 10)).toEqual(COMPLETED)
  const developerEvent = fixture.getEvents().find(({ type }) => type === 'developer/message')
  expect(fixture.getSurface()).not.toContain(developerEvent.seq)
  expect(fixture.countCompactions()).toMatchObject({ failed: 0 })
  expect(fixture.gateway.last.step.body.tools.map((tool) => tool.function.name)).toEqual(['read', 'recall'])
})
