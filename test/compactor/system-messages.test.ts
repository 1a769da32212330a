import { expect, test } from 'vitest'
import { createCompactor } from '../../src/index.ts'
import { generateSourceText } from '../kit/workload.ts'
import { createReadSteps } from './chat-session.ts'

const TASK = { role: 'user', content: 'Port the parser.' }
const ENVIRONMENT = { role: 'system', content: '# Environment\nThe working directory is /repo.', vendor: 1 }
const RULE = { role: 'developer', content: 'Never push to the release branch.' }

const createSteps = (stepCount, createNotice, firstIndex = 0) =>
  Array.from({ length: stepCount }, (_, offset) => [
    ...createReadSteps(1, 10, firstIndex + offset),
    ...(createNotice ? [{ role: 'system', content: createNotice(firstIndex + offset) }] : []),
  ]).flat()
const toLetters = (index) => String(index).replace(/\d/g, (digit) => 'abcdefghij'[digit])
const getSystemMessages = ({ messages }) => messages.filter(({ role }) => role === 'system' || role === 'developer')

test('later system and developer messages follow the checkpoint unchanged, through many folds', async () => {
  const messages = [TASK, ENVIRONMENT, ...createSteps(40), RULE, ...createSteps(200, undefined, 40)]
  const { body } = await createCompactor({ maxMessages: 20 }).fit({ messages })
  expect(body.messages.slice(0, 4)).toEqual([
    { role: 'user', content: expect.stringMatching(/^<checkpoint>/) },
    ENVIRONMENT,
    RULE,
    expect.objectContaining({ role: 'assistant' }),
  ])
})

test('a tagged block is replaced by its update', async () => {
  const createPermissions = (mode) => ({
    role: 'developer',
    content: `<permissions instructions>${mode}</permissions instructions>`,
  })
  const [readOnly, writable] = ['Read-only.', 'Writing is allowed.'].map(createPermissions)
  const messages = [TASK, readOnly, ...createSteps(20), writable, ...createSteps(40, undefined, 20)]
  const { body } = await createCompactor({ maxMessages: 20 }).fit({ messages })
  expect(getSystemMessages(body)).toEqual([writable])
})

test.each([
  ['differ in a number', { maxMessages: 24 }, (index) => `The time is ${index}.`],
  ['share an opening', { maxMessages: 24 }, (index) => `Changed files: ${toLetters(index)}.ts`],
  ['are all different', { maxMessages: 24 }, (index) => `${toLetters(index)}.ts changed.`],
  [
    'are long',
    { contextWindow: 8000 },
    (index) => `Retrieved context: ${toLetters(index)} ${generateSourceText(2500)}`,
  ],
])('per-step notices that %s count as history', async (_, settings, createNotice) => {
  const messages = [TASK, ENVIRONMENT, ...createSteps(2), RULE, ...createSteps(200, createNotice, 2)]
  const { body, report } = await createCompactor(settings).fit({ messages })
  expect(report.folded).toBeGreaterThan(550)
  expect(getSystemMessages(body)).toEqual(expect.arrayContaining([ENVIRONMENT, RULE, messages.at(-1)]))
})

test('items that declare tools or settings outlast a fold, and so does the system prompt after them', async () => {
  const createDialog = (length) =>
    Array.from({ length }, (_, index) => ({ role: index % 2 ? 'assistant' : 'user', content: `Line ${index}.` }))
  const head = [
    { type: 'configuration_update', reasoning: { effort: 'low' } },
    { role: 'developer', content: 'Be brief.' },
  ]
  const tools = { type: 'additional_tools', role: 'developer', tools: [{ type: 'function', name: 'deploy' }] }
  const input = [...head, ...createDialog(4), tools, ...createDialog(201)]
  const { body } = await createCompactor({ maxMessages: 30 }).fit({ input })
  expect(body.input.length).toBeLessThan(30)
  expect(body.input.slice(0, 4).toSpliced(2, 1)).toEqual([...head, tools])
})
