import { expect, test } from 'vitest'
import { createCompactor } from '../../src/index.ts'
import { measureTrueLoad } from '../kit/true-load.ts'
import { generateSourceText } from '../kit/workload.ts'
import { createChatSession, createToolStep } from './chat-session.ts'

const SETTINGS = { contextWindow: 16_000 }
const fit = (body) => createCompactor(SETTINGS).fit(body)
const createSearchStep = (content) => [
  { role: 'user', content: 'Look it up.' },
  { role: 'assistant', content: [{ type: 'tool_use', id: 'a', name: 'search', input: {} }] },
  { role: 'user', content: [{ type: 'tool_result', tool_use_id: 'a', content }] },
]

const RECORDS = Array.from({ length: 3000 }, (_, id) =>
  id === 1700
    ? { id, state: 'quarantined', note: 'replica diverged' }
    : { id, state: 'shipped', note: `order ${id * 7} left` },
)

test.each([
  ['a JSON array', JSON.stringify(RECORDS)],
  ['a log', RECORDS.map((record) => Object.values(record).join(' ')).join('\n')],
])('in %s, the rare record survives and the omitted ones are counted', async (_, output) => {
  const { body, report } = await fit({
    messages: [...createChatSession(0).messages, ...createToolStep('a', 'query', {}, output)],
  })
  const { content } = body.messages.at(-1)
  const omittedCount = content
    .matchAll(/\[([\d,]+) lines or records/g)
    .reduce((sum, match) => sum + Number(match[1].replace(',', '')), 0)
  expect(report.clipped).toBe(1)
  expect(content).toContain('replica diverged')
  expect(content.match(/shipped|quarantined/g).length + omittedCount).toBe(RECORDS.length)
  expect(content.match(/handle m3/g)).toHaveLength(1)
})

test('clipped arguments stay JSON, with their keys and numbers unchanged', async () => {
  const request = createChatSession(1)
  request.messages[2].tool_calls[0].function.arguments = `{"id": 12345678901234567890, "text": ${JSON.stringify(generateSourceText(300_000))}}`
  const { arguments: clipped } = (await fit(request)).body.messages[2].tool_calls[0].function
  expect(clipped).toMatch(/^\{"id": 12345678901234567890, "text": "/)
  expect(JSON.parse(clipped).text).toContain('characters clipped; handle m2')
})

test('injected text is clipped, and the user text beside it is not', async () => {
  const userText = `Mind this: ${generateSourceText(20_000)}`
  const { body } = await fit(
    createChatSession(0, 0, `<system-reminder>\n${generateSourceText(300_000)}\n</system-reminder>\n${userText}`),
  )
  expect(body.messages[1].content).toMatch(/^<system-reminder>.*characters clipped.*<\/system-reminder>/s)
  expect(body.messages[1].content.endsWith(userText)).toBe(true)
})

test('a document in a tool result is clipped, and its middle can be recalled', async () => {
  const data = `Opening line. ${generateSourceText(100_000)} The needle is 4417. ${generateSourceText(100_000)} Closing line.`
  const request = {
    messages: createSearchStep([
      { type: 'document', title: 'Notes', source: { type: 'text', media_type: 'text/plain', data } },
    ]),
  }
  const compactor = createCompactor(SETTINGS)
  const { body, report } = await compactor.fit(request)
  expect(JSON.stringify(body)).toMatch(/Opening line.*characters clipped.*Closing line/)
  expect(report.before.bytes).toBe(Buffer.byteLength(JSON.stringify(request)))
  expect(report.after.bytes).toBeGreaterThanOrEqual(Buffer.byteLength(JSON.stringify(body)))
  expect(compactor.recall(request, 'needle')).toContain('The needle is 4417.')
})

test('a clipped search result keeps its block type', async () => {
  const createResult = (length) => ({
    type: 'search_result',
    source: 'wiki',
    title: 'Notes',
    content: [{ type: 'text', text: generateSourceText(length) }],
  })
  const { body, report } = await fit({ messages: createSearchStep([createResult(200_000), createResult(100)]) })
  expect(report.clipped).toBe(1)
  expect(body.messages.at(-1).content[0].content).toMatchObject([
    { type: 'search_result', title: 'Notes' },
    createResult(100),
  ])
})

const REQUESTS = ['Port the parser.\nKeep the public names.', 'Now profile the lexer.', 'Publish a release.']
const TRANSCRIPT = REQUESTS.flatMap((request) => [
  `[User]: ${request}`,
  ...Array.from(
    { length: 150 },
    (_, index) => `[Assistant tool calls]: read(path="${index}.ts")\n\n[Tool result]: ${generateSourceText(1500)}`,
  ),
]).join('\n\n')
const CONVERSATION = `<conversation>\n${TRANSCRIPT}\n</conversation>\n\n`

test.each([
  ['pi', '', 'The messages above are a conversation to summarize. Use this format.'],
  ['pi, with an earlier summary', '', '<previous-summary>\nThe port started.\n</previous-summary>\n\nUpdate it.'],
  ['opencode', 'Here is the conversation so far:\n\n', 'Create a new anchored summary from the conversation history.'],
])(
  "the transcript in the summary request of %s is clipped, and keeps the user's text",
  async (_, prefix, instruction) => {
    const { body, report } = await fit(createChatSession(0, 0, prefix + CONVERSATION + instruction))
    const { content } = body.messages[1]
    expect(report.clipped).toBe(1)
    expect(measureTrueLoad('chat', body).tokens).toBeLessThan(16_000)
    expect(
      content.startsWith(`${prefix}<conversation>\n`) && content.endsWith(`\n</conversation>\n\n${instruction}`),
    ).toBe(true)
    expect(REQUESTS.filter((request) => !content.includes(request))).toEqual([])
  },
)

test("a transcript in anyone else's request is unanswered input", async () => {
  await expect(fit(createChatSession(0, 0, `${CONVERSATION}Count the tool calls.`))).rejects.toMatchObject({
    cause: 'words',
  })
})
