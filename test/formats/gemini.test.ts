import { GoogleGenAI } from '@google/genai'
import { expect, test } from 'vitest'
import { createSyntheticMessage } from '../../src/core/parts.ts'
import { getOutputLimit } from '../../src/formats/read-body.ts'
import { FORMATS, readRequest } from '../../src/formats/registry.ts'
import { createResponseParser } from '../../src/formats/response-parser.ts'
import { buildSummaryRequest } from '../../src/formats/synthetic-request.ts'
import { createCompactor, recallTool } from '../../src/index.ts'
import { openAdapter, startStrictGateway } from '../http/adapters.ts'
import { createSessionBody } from '../http/histories.ts'
import { findViolations } from '../kit/wire-rules.ts'
import { generateSourceLines } from '../kit/workload.ts'
import { createBody, createRounds, readHistory } from './requests.ts'

const createCall = (args = {}) => ({ functionCall: { name: 'read', args }, thoughtSignature: 'QUJD' })
const createRound = (fields, args) => [
  { role: 'model', parts: [createCall(args)] },
  { role: 'user', parts: [{ functionResponse: { name: 'read', ...fields } }] },
]

function parseResponse(json) {
  const parser = createResponseParser(FORMATS.gemini, { status: 200, collectText: true })
  parser.write(Buffer.from(JSON.stringify(json)))
  parser.end()
  return parser.state
}

test("Code Assist's wrapper is fitted through the proxy, and keeps its other fields", async () => {
  const gateway = await startStrictGateway({ caps: [{ measure: 'messages', limit: 20, reply: 'opaque' }] })
  const { origin } = await openAdapter('proxy', gateway.origin)
  const wrapper = { model: 'mock-1', project: 'project-1', user_prompt_id: 'prompt-1' }
  const body = JSON.stringify({ ...wrapper, request: createSessionBody('gemini', 15, { session_id: 'session-1' }) })
  const headers = { 'content-type': 'application/json' }
  const response = await fetch(`${origin}/v1internal:streamGenerateContent?alt=sse`, { method: 'POST', headers, body })
  expect(await response.text()).toContain('Done.')
  expect(gateway.listAccepted('step').map(({ load }) => load.messages <= 20)).toEqual([true])
  expect(gateway.last.step.body).toMatchObject({ ...wrapper, request: { session_id: 'session-1' } })
})

test("fit takes the SDK's parameters, and the SDK sends the result", async () => {
  const gateway = await startStrictGateway({ caps: [{ measure: 'tokens', limit: 8000, countsOutput: true }] })
  const config = { systemInstruction: generateSourceLines(200), maxOutputTokens: 1000, tools: [recallTool.gemini] }
  const { contents } = createSessionBody('gemini', 20, { lines: 50 })
  const { body } = await createCompactor({ contextWindow: 8000 }).fit({ model: 'mock-1', contents, config })
  const client = new GoogleGenAI({ apiKey: 'key', httpOptions: { baseUrl: gateway.origin } })
  expect((await client.models.generateContent(body)).text).toBe('Done.')
  expect(gateway.last.step.body.tools).toEqual([recallTool.gemini])
})

test.each(
  ['Hello.', ['Hello.', { text: 'Again.' }], { role: 'user', parts: [{ text: 'Hello.' }] }].map((contents) => [
    contents,
  ]),
)("the SDK's shorthand for one message is read: %j", async (contents) => {
  const { report } = await createCompactor().fit({ model: 'mock-1', contents })
  expect([report.before.messages, report.changed]).toEqual([1, false])
})

test('snake-case fields are read as their camel-case forms are', async () => {
  const body = createSessionBody('gemini', 20, {
    lines: 20,
    systemInstruction: { parts: [{ text: generateSourceLines(50) }] },
  })
  const toSnakeCase = (value) =>
    JSON.parse(
      JSON.stringify(value).replaceAll(/"[a-z]+[A-Z]\w*":/g, (key) => key.replaceAll(/[A-Z]/g, '_$&').toLowerCase()),
    )
  const camelCase = await createCompactor({ contextWindow: 6000 }).fit(body)
  const snakeCase = await createCompactor({ contextWindow: 6000 }).fit(toSnakeCase(body))
  expect(camelCase.report.changed).toBe(true)
  expect(snakeCase.body).toEqual(toSnakeCase(camelCase.body))
})

test('an oversized structured response is clipped to an object, within an exact byte limit', async () => {
  const request = createBody('gemini', createRound({ response: { lines: generateSourceLines(2000).split('\n') } }))
  const { body, report } = await createCompactor({ maxBytes: 20_000 }).fit(request)
  expect(body.contents.at(-1).parts[0].functionResponse.response).toEqual({
    output: expect.stringContaining('clipped'),
  })
  expect(report.after.bytes).toBe(Buffer.byteLength(JSON.stringify(body)))
})

test('clipped arguments stay an object, and keep their signature', async () => {
  const request = createBody(
    'gemini',
    createRound({ response: { output: 'ok' } }, { content: generateSourceLines(2000) }),
  )
  const { body } = await createCompactor({ contextWindow: 8000 }).fit(request)
  expect(body.contents.at(-2).parts).toEqual([createCall({ content: expect.stringContaining('clipped') })])
})

test('a masked image of a response becomes a field of that response', async () => {
  const round = createRound({
    response: { output: 'ok' },
    parts: [{ inlineData: { mimeType: 'image/png', data: 'QUJD' } }],
  })
  const request = createBody('gemini', [...Array(6).fill(round).flat(), ...createRounds('gemini', 0, 1)])
  const { body, report } = await createCompactor({ maxImages: 4 }).fit(request)
  expect(findViolations('gemini', body)).toEqual([])
  expect(body.contents[2].parts[0].functionResponse).toEqual({
    name: 'read',
    response: { output: 'ok', maskedMedia: [expect.stringContaining('image masked')] },
  })
  expect(report.after.bytes).toBeGreaterThanOrEqual(JSON.stringify(body).length)
  expect((await createCompactor().fit(body)).report.before.tokens).toBe(report.after.tokens)
})

test('a request with cachedContent is not edited, because its start is on the server', async () => {
  const request = createSessionBody('gemini', 20, { cachedContent: 'cachedContents/a' })
  expect((await createCompactor({ maxMessages: 10 }).fit(request)).body).toBe(request)
})

test('a summary request forces neither JSON nor a call', () => {
  const request = readRequest({
    ...createSessionBody('gemini', 0),
    generationConfig: { temperature: 0, responseMimeType: 'application/json', responseSchema: {}, candidateCount: 2 },
    toolConfig: { functionCallingConfig: { mode: 'ANY' } },
  })
  const body = buildSummaryRequest(request, [createSyntheticMessage('user', 'Summarize.')], { maxTokens: 99 })
  expect(body).toEqual({
    generationConfig: { temperature: 0, maxOutputTokens: 99 },
    contents: [{ role: 'user', parts: [{ text: 'Summarize.' }] }],
  })
  expect(getOutputLimit(readRequest(body))).toBe(99)
})

test('a stream without alt=sse is a JSON array, and thoughts count as output', () => {
  const state = parseResponse([
    {
      candidates: [{ content: { parts: [{ text: 'Hm.', thought: true }, { text: 'A' }] } }],
      usageMetadata: { promptTokenCount: 8 },
    },
    {
      candidates: [{ content: { parts: [{ text: 'B' }] }, finishReason: 'STOP' }],
      usageMetadata: { promptTokenCount: 9, candidatesTokenCount: 2, thoughtsTokenCount: 5 },
    },
  ])
  expect(state).toMatchObject({ text: 'AB', stopReason: 'finished', inputTokens: 9, outputTokens: 7 })
})

test.each([
  { candidates: [{ finishReason: 'MALFORMED_FUNCTION_CALL' }] },
  { promptFeedback: { blockReason: 'SAFETY' } },
])('an empty response with a stated cause does not look like an overflow: %j', (fields) => {
  expect(parseResponse({ ...fields, usageMetadata: { promptTokenCount: 9 } }).stopReason).toBe('other')
})

test.each([
  ['by name and order', [{}, {}, {}], ['a', 'c', 'b']],
  ['by id', [{ id: 'c' }, { id: 'a' }, { id: 'b' }], ['c', 'a', 'b']],
])('responses are paired with calls in several model messages %s', (_name, ids, expectedCalls) => {
  const calls = [
    ['a', 'read'],
    ['b', 'list'],
    ['c', 'read'],
  ].map(([id, name]) => ({ role: 'model', parts: [{ functionCall: { id, name, args: { id } } }] }))
  const parts = ['read', 'read', 'list'].map((name, index) => ({
    functionResponse: { ...ids[index], name, response: {} },
  }))
  const history = readHistory(readRequest(createBody('gemini', [...calls, { role: 'user', parts }])))
  const callParts = history.slice(1, -1).flatMap((message) => message.parts)
  const pairedCalls = history
    .at(-1)
    .parts.map(({ callId }) => JSON.parse(callParts.find((call) => call.callId === callId).text).id)
  expect(pairedCalls).toEqual(expectedCalls)
  expect(history.slice(1, -1).map((message) => message.continuesPrevious)).toEqual([false, true, true])
})
