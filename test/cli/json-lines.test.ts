import { describe, expect, test } from 'vitest'
import { runCompact } from '../../src/cli/commands/compact.ts'
import { runRecall } from '../../src/cli/commands/recall.ts'
import { captureCommand, createTemporaryPath, writeTemporaryFile } from '../doctor/harness.ts'
import { LogWriter } from '../doctor/log-writer.ts'

const formatLines = (records: readonly object[]) => records.map((record) => `${JSON.stringify(record)}\n`).join('')
const compact = (text: string) => captureCommand(() => runCompact(writeTemporaryFile(text), { maxMessages: '12' }))
const recall = async (text: string, query: string) =>
  (await captureCommand(() => runRecall(writeTemporaryFile(text), query, { page: '1' }))).stdout

const createChatMessage = (isUser: boolean, text: string) => ({ role: isUser ? 'user' : 'assistant', content: text })
const createResponsesItem = (isUser: boolean, text: string) => ({
  type: 'message',
  role: isUser ? 'user' : 'assistant',
  content: [{ type: isUser ? 'input_text' : 'output_text', text }],
})
const createGeminiContent = (isUser: boolean, text: string) => ({ role: isUser ? 'user' : 'model', parts: [{ text }] })
const generateMessages = (createMessage: (isUser: boolean, text: string) => object) =>
  Array.from({ length: 41 }, (_, index) => createMessage(index % 2 === 0, `Item ${index}.`))

describe.each([
  ['messages', createChatMessage],
  ['input', createResponsesItem],
  ['contents', createGeminiContent],
])('the "%s" of a request as JSON Lines', (key, createMessage) => {
  const messages = generateMessages(createMessage)

  test('are fitted as in a body, and printed as JSON Lines', async () => {
    const expected = JSON.parse((await compact(JSON.stringify({ [key]: messages }))).stdout)[key]
    expect(expected.length).toBeLessThanOrEqual(12)
    expect((await compact(formatLines(messages))).stdout).toBe(formatLines(expected))
  })

  test('are searched, also with a byte order mark, CRLF, CR and blank lines, or as a single line', async () => {
    const text = `\uFEFF\r\n${formatLines(messages).replaceAll('\n', ' \r\n\r\n')}`
    expect(await recall(text, 'm7')).toBe('[m7 assistant]\nItem 7.\n')
    expect(await recall(text.replaceAll('\n', ''), 'm7')).toBe('[m7 assistant]\nItem 7.\n')
    expect(await recall(formatLines(messages.slice(0, 1)), 'item')).toBe('[m0 user]\nItem 0.\n')
  })
})

test.each([
  ['Claude Code', generateMessages(createChatMessage).map((message: any) => ({ type: message.role, message }))],
  ['Codex', generateMessages(createResponsesItem).map((payload) => ({ type: 'response_item', payload }))],
])('a %s session is searched, and is not rewritten', async (agent, records) => {
  const text = formatLines([{ type: 'metadata', payload: { id: 'a' } }, ...records])
  expect(await recall(text, 'Item 7.')).toMatch(/^\[m7 assistant\]\nItem 7\./)
  await expect(compact(text)).rejects.toThrow(`is a ${agent} session`)
})

test.each(['session.jsonl', 'session.jsonl.zstd'])('compact does not rewrite the DSH log %s', async (name) => {
  const path = new LogWriter().completeTurns(1).save(createTemporaryPath(name))
  await expect(runCompact(path, {})).rejects.toThrow('is a DSH session log')
})

test.each([
  [
    '{"role":"user","content":"a"}\n\n{"role":"assistant","content":"secret',
    /JSON Lines, but line 3 is not a JSON object$/,
  ],
  ['[{"role":"user","content":"a"}]', /is a JSON array/],
  ['{"messages":[]}\n{"messages":[]}\n', /JSON Lines, but its lines are not messages/],
])('%j is refused with the cause', async (text, message) => {
  await expect(compact(text)).rejects.toThrow(message)
  await expect(recall(text, 'a')).rejects.toThrow(message)
})

test('a final assistant message is a reply in JSON Lines, and a prefill in a request body', async () => {
  const image = { type: 'image_url', image_url: { url: 'https://example.test/scan.png' } }
  const messages = [{ role: 'user', content: [image, image] }, createChatMessage(false, 'They are equal.')]
  const getStatus = async (text: string) =>
    (await captureCommand(() => runCompact(writeTemporaryFile(text), { maxImages: '1' }))).status
  expect([await getStatus(formatLines(messages)), await getStatus(JSON.stringify({ messages }))]).toEqual([0, 3])
})
