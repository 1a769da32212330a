import { describe, expect, test } from 'vitest'
import { createCompactor } from '../../src/index.ts'
import { measureTrueLoad } from '../kit/true-load.ts'
import { generateSourceText } from '../kit/workload.ts'
import { createChatSession, createReadSteps } from './chat-session.ts'

const SETTINGS = { contextWindow: 16_000, maxBytes: 200_000 }
const fit = (messages, settings = SETTINGS) => createCompactor(settings).fit({ messages })
const createUserMessage = (content) => ({ role: 'user', content })
const createText = (text) => ({ type: 'text', text })

const DOCUMENT = generateSourceText(100_000)
const QUESTION = createUserMessage('List all functions.')
const IMAGE = { type: 'image_url', image_url: { url: `data:image/png;base64,${'QUJD'.repeat(100_000)}` } }
const TEXT_DOCUMENT = { type: 'document', source: { type: 'text', media_type: 'text/plain', data: DOCUMENT } }

const PREFILL = { role: 'assistant', content: '{"total":' }
const EMPTY_RESPONSE = { role: 'assistant', content: '' }

test.each([
  ['user text', [createUserMessage(DOCUMENT)], 'words'],
  ['a document before a question', [createUserMessage(DOCUMENT), QUESTION], 'words'],
  ['an image', [createUserMessage([createText('Extract the total.'), IMAGE])], 'words'],
  ['a text attachment', [createUserMessage([TEXT_DOCUMENT, createText('Summarize it.')])], 'words'],
  ['an image after a long session', [...createChatSession(40).messages, createUserMessage([IMAGE])], 'words'],
  [
    'the only input, in a tag that agents use',
    [createUserMessage(`<user_instructions>\n${DOCUMENT}\n</user_instructions>`)],
    'words',
  ],
  ['a later system message', [QUESTION, { role: 'system', content: DOCUMENT }], 'system'],
  [
    'an answered developer message',
    [QUESTION, { role: 'developer', content: DOCUMENT }, ...createReadSteps(30)],
    'system',
  ],
])('%s over a limit is irreducible', async (_, messages, cause) => {
  for (const suffix of [[], [PREFILL], [EMPTY_RESPONSE]])
    await expect(fit([...messages, ...suffix])).rejects.toMatchObject({ name: 'IrreducibleError', cause })
})

test('an empty response in the middle of a request is no answer', async () => {
  await expect(fit([createUserMessage(DOCUMENT), EMPTY_RESPONSE, QUESTION])).rejects.toMatchObject({ cause: 'words' })
})

test('the last response of a stored conversation is an answer', async () => {
  const messages = [createUserMessage([createText('Extract the total.'), IMAGE]), { role: 'assistant', content: '12' }]
  const { report } = await createCompactor(SETTINGS).fit({ messages }, { isStored: true })
  expect(report.masked).toBe(1)
})

test('a prefill stays last, after the same newest result as without it', async () => {
  const { messages } = createChatSession(40)
  const { body, report } = await fit([...messages, PREFILL])
  expect(report.folded).toBeGreaterThan(0)
  expect(body.messages.slice(-3)).toEqual([...messages.slice(-2), PREFILL])
})

test('thousands of unanswered messages are merged verbatim to meet a message limit', async () => {
  const lines = Array.from({ length: 3000 }, (_, index) => `Line ${index}.`)
  const { body } = await fit(lines.map(createUserMessage), { maxMessages: 100 })
  expect(body.messages.length).toBeLessThanOrEqual(100)
  expect(
    body.messages
      .map(({ content }) => content)
      .join('\n\n')
      .endsWith(lines.join('\n\n')),
  ).toBe(true)
})

test('a fold keeps an unanswered document intact although another message follows it', async () => {
  const document = generateSourceText(18_000)
  const { body, report } = await fit([
    ...createChatSession(20).messages,
    { role: 'assistant', content: 'Done.' },
    createUserMessage(document),
    createUserMessage(`Compare it with this: ${generateSourceText(9000).toUpperCase()}`),
  ])
  expect(report.folded).toBeGreaterThan(0)
  expect(body.messages.some(({ content }) => content?.includes(document))).toBe(true)
})

test('a file is not rejected on the estimate of its tokens alone', async () => {
  const file = { type: 'file', file: { file_data: `data:application/pdf;base64,${'QUJD'.repeat(2_000_000)}` } }
  expect(
    (await fit([createUserMessage([createText('Read this.'), file])], { contextWindow: 16_000 })).report.changed,
  ).toBe(false)
})

test('the newest user text stays pinned once it is answered, until newer user text follows', async () => {
  const { messages } = createChatSession(2, 100, DOCUMENT)
  await expect(fit(messages)).rejects.toMatchObject({ measure: 'tokens', limit: 16_000, cause: 'words' })
  const { body } = await fit([...messages, { role: 'assistant', content: 'Done.' }, QUESTION])
  expect(measureTrueLoad('chat', body).tokens).toBeLessThan(16_000)
})

describe.each([
  ['text', [createText(DOCUMENT)]],
  ['an image', [createText('Extract the total.'), IMAGE]],
])('after the rejection of %s', (_, blocks) => {
  const rejected = [createUserMessage(blocks)]
  const continuations = [
    ['a further message', [...rejected, QUESTION]],
    ['a further block of the same message', [createUserMessage([...blocks, createText(QUESTION.content)])]],
  ]
  async function createRejectingCompactor() {
    const compactor = createCompactor(SETTINGS)
    await expect(compactor.fit({ messages: rejected })).rejects.toThrow(/cannot fit/)
    return compactor
  }

  test('a retry is rejected again', async () => {
    await expect((await createRejectingCompactor()).fit({ messages: rejected })).rejects.toThrow(/cannot fit/)
  })

  test.each(continuations)('%s keeps the session usable', async (_name, messages) => {
    const compactor = await createRejectingCompactor()
    for (const stepCount of [0, 1, 30]) {
      const { body, report } = await compactor.fit({ messages: [...messages, ...createReadSteps(stepCount)] })
      expect(report.changed).toBe(true)
      expect(JSON.stringify(body)).toContain(QUESTION.content)
    }
  })

  test('another request with the same content is rejected', async () => {
    const messages = [createUserMessage([createText('Another task.'), ...blocks]), QUESTION]
    await expect((await createRejectingCompactor()).fit({ messages })).rejects.toThrow(/cannot fit/)
  })
})

test('a document that a fold moved beside the question is history once both are answered', async () => {
  const messages = [...createChatSession(20).messages, createUserMessage(DOCUMENT), QUESTION, ...createReadSteps(1)]
  expect(JSON.stringify((await fit(messages)).body)).toContain(QUESTION.content)
})
