import { expect, test } from 'vitest'
import { createCompactor } from '../../src/index.ts'
import { findViolations } from '../kit/wire-rules.ts'
import { generateSourceText } from '../kit/workload.ts'
import { createChatSession, createReadSteps, createToolStep } from './chat-session.ts'

const TASK = { role: 'user', content: 'Start the builds.' }
const createRange = (length) => Array.from({ length }, (_, index) => index)
const createAnthropicStep = (id, result = {}) => [
  { role: 'assistant', content: [{ type: 'tool_use', id, name: 'build', input: {} }] },
  { role: 'user', content: [{ type: 'tool_result', tool_use_id: id, content: 'ok', ...result }] },
]

test('calls that never finish do not fill a message limit, and a folded one returns with its late result', async () => {
  const messages = [
    TASK,
    ...createRange(60).flatMap((index) => createAnthropicStep(`build_${index}`, { status: 'running' })),
  ]
  const compactor = createCompactor({ maxMessages: 24 })
  expect(JSON.stringify((await compactor.fit({ messages })).body)).not.toContain('"build_3"')

  const [call, results] = createAnthropicStep('wait')
  results.content.push({ type: 'tool_result', tool_use_id: 'build_3', content: 'built' })
  const { body } = await compactor.fit({ messages: [...messages, call, results] })
  expect(body.messages.at(-1)).toBe(results)
  expect(findViolations('anthropic', body)).toEqual([])
})

test('loaded tools do not fill a message limit, and the newest stay loaded', async () => {
  const loadTool = (index) =>
    createAnthropicStep(`search_${index}`, { content: [{ type: 'tool_reference', tool_name: `tool_${index}` }] })
  const messages = [
    TASK,
    ...createRange(30).flatMap(loadTool),
    ...createRange(40).flatMap((index) => createAnthropicStep(`c${index}`)),
  ]
  const { body } = await createCompactor({ maxMessages: 24 }).fit({ messages })
  expect(findViolations('anthropic', body)).toEqual([])
  expect(JSON.stringify(body).match(/(?<="tool_name":")\w+/g)).toEqual(['tool_27', 'tool_28', 'tool_29'])
})

const UNCHANGED = 'Wasted call — file notes.txt unchanged since it was last read in this conversation.'
const readNotes = (id, content) => createToolStep(id, 'read_file', { file_path: '/repo/notes.txt' }, content)
const getResult = ({ messages }, id) => messages.find((message) => message.tool_call_id === id)?.content

test('an "unchanged" result gets the newest folded content back, and later requests extend that one', async () => {
  const messages = [
    TASK,
    ...readNotes('stale', 'The interval is five seconds.'),
    ...readNotes('current', 'The interval is nine seconds.'),
    ...createReadSteps(16, 10),
    ...readNotes('repeat', UNCHANGED),
  ]
  const compactor = createCompactor({ maxMessages: 30 })
  const { body, report } = await compactor.fit({ messages })
  expect(getResult(body, 'repeat')).toMatch(/^\[unchanged since m4,.*\]\nThe interval is nine seconds\.$/)
  expect(report.restored).toBe(1)
  const next = await compactor.fit({ messages: [...messages, ...readNotes('again', UNCHANGED)] })
  expect(next.body.messages).toEqual([...body.messages, ...readNotes('again', UNCHANGED)])
})

test('an "unchanged" result gets its content when a later fold removes the original', async () => {
  const messages = [
    TASK,
    ...readNotes('first', 'The interval is nine seconds.'),
    ...createReadSteps(10, 10),
    ...readNotes('repeat', UNCHANGED),
  ]
  const compactor = createCompactor({ maxMessages: 30 })
  expect((await compactor.fit({ messages })).report.changed).toBe(false)
  const { body } = await compactor.fit({ messages: [...messages, ...createReadSteps(3, 10, 10)] })
  expect(getResult(body, 'first')).toBeUndefined()
  expect(getResult(body, 'repeat')).toContain('The interval is nine seconds.')
})

test('restored content is clipped to the limits, and cites its original', async () => {
  const messages = [
    ...createChatSession(0).messages,
    ...readNotes('first', generateSourceText(200_000)),
    ...createReadSteps(30),
    ...readNotes('repeat', UNCHANGED),
  ]
  const { body, report } = await createCompactor({ contextWindow: 8000 }).fit({ messages })
  expect(report.after.tokens).toBeLessThanOrEqual(8000)
  expect(getResult(body, 'repeat')).toMatch(/^\[unchanged since m3.*characters clipped; handle m3\]/s)
})
