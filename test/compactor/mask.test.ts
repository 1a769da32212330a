import { expect, test } from 'vitest'
import { ConversationStore } from '../../src/compactor/conversation-store.ts'
import { fitRequest } from '../../src/compactor/fit-request.ts'
import { computeBudget } from '../../src/config/budget.ts'
import { resolvePolicy } from '../../src/config/policy.ts'
import { readRequest } from '../../src/formats/registry.ts'
import { createCompactor, recallTool } from '../../src/index.ts'
import { generateSourceText } from '../kit/workload.ts'
import { createChatSession, createReadSteps, createToolStep } from './chat-session.ts'

const SETTINGS = { contextWindow: 16_000 }
const fit = (body, settings = SETTINGS) => createCompactor(settings).fit(body)
const fitWithRecall = (messages, settings) => fit({ messages, tools: [recallTool.chat] }, settings)
const OPENING = createChatSession(0).messages

test('old file reads are masked if the request offers recall, and only then do stubs name it', async () => {
  const { body, report } = await fitWithRecall(createChatSession(12, 5000).messages)
  expect(report).toMatchObject({ folded: 0, clipped: 0 })
  expect(body.messages[3].content).toMatch(/^\[output of 5,0\d\d characters masked; recall m3\]$/)
  const otherTool = { type: 'function', function: { name: 'recall', description: 'Reads long-term memory.' } }
  expect(JSON.stringify((await fit({ ...createChatSession(60), tools: [otherTool] })).body.messages)).not.toMatch(
    /recall/i,
  )
})

test('with an archive directory, stubs cite its files', async () => {
  const request = readRequest(createChatSession(12, 5000))
  const conversation = new ConversationStore().read(request)
  const budget = computeBudget(resolvePolicy(SETTINGS, undefined, 'm'), {})
  for (const archiveDirectory of ['/archive/a', '/archive/b']) {
    const { body, messages } = await fitRequest(request, conversation, { budget, recall: { archiveDirectory } })
    expect(body.messages[3].content).toContain(`masked; read ${archiveDirectory}/m3.txt]`)
    expect(messages[3].original).toBe(conversation.messages[3])
  }
})

test('command output is folded rather than masked, even with recall', async () => {
  const steps = Array.from({ length: 12 }, (_, index) =>
    createToolStep(`c${index}`, 'bash', { command: `make ${index}` }, generateSourceText(5000)),
  )
  expect((await fitWithRecall([...OPENING, ...steps.flat()])).report).toMatchObject({
    masked: 0,
    folded: expect.toSatisfy(Boolean),
  })
})

test.each([
  ['a skill', 'skill', { name: 'deploy' }],
  ['a project file', 'read', { path: '/repo/AGENTS.md' }],
  ["the user's reply to a question", 'ask_user_question', { questions: [{ question: 'Which database?' }] }],
])('%s is never masked, and outlasts many folds', async (_, tool, input) => {
  const content = 'Use PostgreSQL, and leave the old tables alone until the migration has run on staging.'
  const opening = [...OPENING, ...createToolStep('first', tool, input, content)]
  // No range is large enough to fold, so every other kind of result is masked too.
  for (const settings of [SETTINGS, { ...SETTINGS, minShadowedTokens: 1e9, retainTokens: 9000 }]) {
    const { body, report } = await fitWithRecall([...opening, ...createReadSteps(24)], settings)
    expect(report).toMatchObject({ folded: 0, masked: expect.toSatisfy(Boolean) })
    expect(body.messages[3].content).toBe(content)
  }
  const { body, report } = await fitWithRecall([...opening, ...createReadSteps(400)])
  expect(report.folded).toBeGreaterThan(0)
  expect(JSON.stringify(body)).toContain(content)
})

test('reads that a later read supersedes are masked before anything else is lost', async () => {
  const readConfig = (version) =>
    createToolStep(`v${version}`, 'read', { path: 'config.ts' }, `${version} ${generateSourceText(7000)}`)
  const messages = [...OPENING, ...createReadSteps(2), ...[1, 2, 3, 4, 5, 6].flatMap(readConfig)]
  const { body, report } = await fit({ messages })
  expect(report).toMatchObject({ folded: 0, masked: 5, clipped: 0 })
  expect(body.messages[7].content).toMatch(/masked because a later read supersedes it; handle m7\]$/)
  expect([body.messages[3], body.messages.at(-1)]).toEqual([messages[3], messages.at(-1)])
})

test('a failed read supersedes nothing', async () => {
  const readConfig = (id, content) => createToolStep(id, 'read', { path: 'config.ts' }, content)
  const steps = [...readConfig('found', generateSourceText(3000)), ...readConfig('missing', 'No such file.')]
  const { body, report } = await fit({ messages: [...OPENING, ...createReadSteps(7), ...steps] }, { maxMessages: 20 })
  expect(report.changed).toBe(true)
  expect(body.messages.slice(-4)).toEqual(steps)
})
