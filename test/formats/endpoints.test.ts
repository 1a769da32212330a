import { crc32 } from 'node:zlib'
import { expect, test } from 'vitest'
import { FORMATS, getModelUrl, isUnsupportedModelPath, matchEndpoint } from '../../src/formats/registry.ts'
import { createResponseParser } from '../../src/formats/response-parser.ts'
import { ADAPTERS, openAdapter, startRawServer } from '../http/adapters.ts'
import { createSessionBody } from '../http/histories.ts'

const VERTEX = '/v1/projects/p/locations/global/publishers'
const toUrl = (path) => new URL(path, 'http://127.0.0.1')

test.each([
  ['/v1/chat/completions/', 'chat', '/v1', undefined],
  ['/v1/messages?beta=true', 'anthropic', '/v1', undefined],
  [`${VERTEX}/anthropic/models/claude@2027:rawPredict`, 'anthropic', `${VERTEX}/anthropic`, 'claude@2027'],
  [`${VERTEX}/anthropic/models/claude:streamRawPredict`, 'anthropic', `${VERTEX}/anthropic`, 'claude'],
  ['/model/us.anthropic.claude-v1%3A0/invoke', 'anthropic', '/', 'us.anthropic.claude-v1:0'],
  ['/model/arn%3Aaws%3Aprofile%2Fa/invoke-with-response-stream', 'anthropic', '/', 'arn:aws:profile/a'],
  ['/v1beta/models/gemini-3:streamGenerateContent?alt=sse', 'gemini', '/v1beta', 'gemini-3'],
  [`${VERTEX}/google/models/gemini-3:generateContent`, 'gemini', `${VERTEX}/google`, 'gemini-3'],
  ['/v1internal:generateContent', 'gemini', '/v1internal', undefined],
])('%s is an endpoint of %s', (path, ...expected) => {
  const endpoint = matchEndpoint(toUrl(path))
  expect([endpoint.format.name, endpoint.base.pathname, endpoint.model]).toEqual(expected)
  expect(isUnsupportedModelPath(endpoint.url)).toBe(false)
  const other = matchEndpoint(getModelUrl(endpoint, 'other'))
  expect([other.base.href, other.model]).toEqual([endpoint.base.href, endpoint.model && 'other'])
})

test.each([
  ['/v1/completions', true],
  ['/api/chat', true],
  ['/v1/responses/compact', true],
  ['/model/amazon.nova/converse-stream', true],
  [`${VERTEX}/mistralai/models/mistral:rawPredict`, true],
  ['/v1beta/interactions', true],
  [`${VERTEX}/anthropic/models/count-tokens:rawPredict`, false],
  ['/v1/messages/count_tokens', false],
  ['/v1beta/models/gemini-3:countTokens', false],
  ['/v1/embeddings', false],
])('%s is not fitted; it is a model call: %s', (path, isModelCall) => {
  expect([matchEndpoint(toUrl(path)), isUnsupportedModelPath(toUrl(path))]).toEqual([undefined, isModelCall])
})

function encodeFrame(headerName, headerValue, payload) {
  const headers = Buffer.from([
    headerName.length,
    ...Buffer.from(headerName),
    7,
    0,
    headerValue.length,
    ...Buffer.from(headerValue),
  ])
  const frame = Buffer.concat([Buffer.alloc(12), headers, Buffer.from(JSON.stringify(payload)), Buffer.alloc(4)])
  frame.writeUInt32BE(frame.length, 0)
  frame.writeUInt32BE(headers.length, 4)
  frame.writeUInt32BE(crc32(frame.subarray(0, 8)), 8)
  frame.writeUInt32BE(crc32(frame.subarray(0, -4)), frame.length - 4)
  return frame
}

const BEDROCK_STREAM = Buffer.concat(
  [
    { type: 'message_start', message: { content: [], usage: { input_tokens: 90, cache_read_input_tokens: 600 } } },
    { type: 'content_block_delta', delta: { text: 'Done.' } },
    { type: 'message_delta', delta: { stop_reason: 'end_turn' }, usage: { input_tokens: 40, output_tokens: 2 } },
    { type: 'message_stop' },
  ].map((event) => encodeFrame(':event-type', 'chunk', { bytes: btoa(JSON.stringify(event)) })),
)

test("Bedrock's event stream is parsed one byte at a time, and the last input count wins", () => {
  const parser = createResponseParser(FORMATS.anthropic, { status: 200, collectText: true })
  for (const byte of BEDROCK_STREAM) parser.write(Uint8Array.of(byte))
  expect(parser.state).toMatchObject({
    text: 'Done.',
    inputTokens: 640,
    outputTokens: 2,
    stopReason: 'finished',
    ended: true,
  })
})

const { model: _model, ...HOSTED_BODY } = createSessionBody('anthropic', 20, {
  lines: 50,
  anthropic_version: 'bedrock-2023-05-31',
})

async function postToBedrock(kind, body, { authorization = 'Bearer key', settings } = {}) {
  const server = await startRawServer((response, { bytes }) => {
    const message = 'prompt is too long: 16000 tokens > 9000 maximum'
    response.end(
      bytes.length > 36_000 ? encodeFrame(':exception-type', 'validationException', { message }) : BEDROCK_STREAM,
    )
  })
  const adapter = await openAdapter(kind, server.origin, settings)
  const response = await adapter.fetch(`${adapter.origin}/model/anthropic.claude/invoke-with-response-stream`, {
    method: 'POST',
    headers: { 'content-type': 'application/json', authorization },
    body: JSON.stringify(body),
  })
  const responseBytes = Buffer.from(await response.bytes())
  return {
    responseBytes,
    sentBodies: server.received.map(({ bytes }) => JSON.parse(bytes)),
    logLines: adapter.logLines,
  }
}

test.each(ADAPTERS)("the %s recovers from an overflow inside Bedrock's stream", async (kind) => {
  const { responseBytes, sentBodies, logLines } = await postToBedrock(kind, HOSTED_BODY)
  expect(responseBytes).toEqual(BEDROCK_STREAM)
  expect(sentBodies.map(Object.keys)).toEqual(Array(2).fill(Object.keys(HOSTED_BODY)))
  expect(logLines.join('\n')).toMatch(/anthropic\.claude: learned .*9,000/)
})

test.each([
  ['a signed request', HOSTED_BODY, 'AWS4-HMAC-SHA256 Credential=a'],
  ["another vendor's body", { messages: HOSTED_BODY.messages }, 'Bearer key'],
])('on Bedrock, %s is forwarded unchanged and logged', async (_name, body, authorization) => {
  const { sentBodies, logLines } = await postToBedrock('fetch', body, { authorization, settings: { maxMessages: 10 } })
  expect(sentBodies).toEqual([body])
  expect(logLines).toHaveLength(1)
})
