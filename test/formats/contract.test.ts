// What every format must do, checked against the strict gateway.
import { describe, expect, test } from 'vitest'
import { createSyntheticMessage } from '../../src/core/parts.ts'
import { createWireRequest, getOutputLimit } from '../../src/formats/read-body.ts'
import { offersRecallTool } from '../../src/formats/recall-tool.ts'
import { detectFormat, detectMessagesKey, FORMAT_NAMES, FORMATS, matchEndpoint } from '../../src/formats/registry.ts'
import { createResponseParser } from '../../src/formats/response-parser.ts'
import { hasFinished } from '../../src/formats/response-state.ts'
import { buildSummaryRequest } from '../../src/formats/synthetic-request.ts'
import { buildErrorResponse, parseProviderError } from '../../src/http/api-error.ts'
import { createProbeBodies } from '../../src/http/probe/bodies.ts'
import { createCompactor, InputError, recallTool } from '../../src/index.ts'
import { ADAPTERS, openAdapter, startStrictGateway } from '../http/adapters.ts'
import { createSessionBody, getRequestPath } from '../http/histories.ts'
import { measureTrueLoad } from '../kit/true-load.ts'
import { APIS, getSentList, MESSAGES_KEYS } from '../kit/wire-messages.ts'
import { findViolations } from '../kit/wire-rules.ts'
import { createBody, readHistory } from './requests.ts'

const postJson = (send, url, body) =>
  send(url, { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) })

test('the contract covers every format', () => {
  expect(APIS).toEqual(FORMAT_NAMES)
})

describe.each(APIS)('%s', (api) => {
  const format = FORMATS[api]

  test('is detected by its body and by its path', () => {
    expect(detectFormat(createSessionBody(api, 1))).toBe(format)
    expect(detectMessagesKey(getSentList(api, createSessionBody(api, 1)))).toBe(MESSAGES_KEYS[api])
    const endpoint = matchEndpoint(new URL(`http://127.0.0.1/gateway/v1${format.getRequestPath('mock-1')}`))
    expect([endpoint.format, endpoint.base.pathname]).toEqual([format, '/gateway/v1'])
    const request = createWireRequest(format, createSessionBody(api, 1), endpoint.model)
    expect([request.model, getOutputLimit(request)]).toEqual(['mock-1', 500])
  })

  test('measures messages and bytes exactly, and tokens closely', async () => {
    const body = createSessionBody(api, 10, { lines: 50, tools: [recallTool[api]] })
    const { tokens, ...exactMeasures } = measureTrueLoad(api, body)
    const { before } = (await createCompactor().fit(body)).report
    expect(before).toMatchObject(exactMeasures)
    expect(before.tokens / tokens).toBeGreaterThan(0.95)
    expect(before.tokens / tokens).toBeLessThan(1.25)
  })

  test.each([
    ['messages', { maxMessages: 20 }, 20],
    ['tokens', { contextWindow: 8000 }, 7500],
    ['bytes', { maxBytes: 30_000 }, 30_000],
  ])('fits a limit on %s without mutating the request', async (measure, settings, limit) => {
    const request = createSessionBody(api, 30, { lines: 50 })
    const original = structuredClone(request)
    const { body } = await createCompactor(settings).fit(request)
    expect(request).toEqual(original)
    expect(findViolations(api, body)).toEqual([])
    expect(measureTrueLoad(api, body)[measure]).toBeLessThanOrEqual(limit)
    expect(JSON.stringify(body)).toContain('Tidy the store.')
    expect((await createCompactor(settings).fit(body)).body).toBe(body)
  })

  test('offers the recall tool, which returns an original', async () => {
    const request = createSessionBody(api, 12, { lines: 50, tools: [recallTool[api]] })
    expect(offersRecallTool(createWireRequest(format, request))).toBe(true)
    expect(offersRecallTool(createWireRequest(format, createSessionBody(api, 1)))).toBe(false)
    const compactor = createCompactor({ contextWindow: 8000 })
    expect((await compactor.fit(request)).report.changed).toBe(true)
    expect(compactor.recall(request, 'm2')).toContain(', 50) //')
  })

  test('names the message that it cannot read', async () => {
    const fitted = createCompactor().fit(createBody(api, [{ role: 'narrator', content: 'a', parts: [] }]))
    await expect(fitted).rejects.toThrow(new InputError(`${MESSAGES_KEYS[api]}[1] has the unknown role "narrator"`))
  })

  test('builds valid probes and summary requests', () => {
    const probes = createProbeBodies(format, 'mock-1')
    for (const count of [1, 2, 7, 8]) {
      const body = JSON.parse(probes.messages(count))
      expect([getSentList(api, body).length, findViolations(api, body)]).toEqual([count, []])
    }
    expect(probes.bytes(5000)).toHaveLength(5000)

    const request = createWireRequest(format, createSessionBody(api, 2), api === 'gemini' ? 'mock-1' : undefined)
    const messages = [...readHistory(request), createSyntheticMessage('user', 'Summarize.')]
    const summaryBody = buildSummaryRequest(request, messages, { maxTokens: 99, model: 'mock-2' })
    expect(findViolations(api, summaryBody)).toEqual([])
    expect([format.getOutputLimit(summaryBody), summaryBody.model]).toEqual([
      99,
      api === 'gemini' ? undefined : 'mock-2',
    ])
  })

  test('writes an error that keeps the fields of the provider', () => {
    const { chunks } = buildErrorResponse(format, 400, 'too long', { fields: { code: 'kept' } })
    expect(parseProviderError({ status: 400, body: String(chunks[0]) })).toMatchObject({
      message: 'plimsoll: too long',
      code: 'kept',
    })
  })

  describe.each([false, true])('with stream %s', (stream) => {
    const path = getRequestPath(api, { stream })

    test('parses text, calls, stop reasons, usage and errors, one byte at a time', async () => {
      const gateway = await startStrictGateway()
      async function parseReply(reply) {
        gateway.options.script = () => reply
        const response = await postJson(fetch, gateway.url + path, createSessionBody(api, 1, { stream }))
        const parser = createResponseParser(format, { status: response.status, collectText: true })
        for (const byte of await response.bytes()) parser.write(Uint8Array.of(byte))
        parser.end()
        return parser.state
      }
      const answer = await parseReply({ reasoning: 'Hm.', text: 'Déjà vu.', usage: { input: 900, cached: 600 } })
      expect([answer.text, answer.inputTokens, answer.outputTokens, hasFinished(answer)]).toEqual([
        'Déjà vu.',
        900,
        3,
        true,
      ])
      const call = await parseReply({ calls: [{ name: 'read', arguments: {} }] })
      expect([call.hasToolCall, hasFinished(call)]).toEqual([true, false])
      const empty = await parseReply({ reachesOutputLimit: true })
      expect([empty.outputChunkCount, empty.stopReason]).toEqual([0, 'output-limit'])
      for (const status of [200, 400])
        expect(
          (await parseReply({ errorResponse: { status, body: { error: { message: 'Too long.' } } } })).error,
        ).toContain('Too long.')
    })

    test.each(ADAPTERS)('learns a stated window and retries, through the %s', async (kind) => {
      const gateway = await startStrictGateway({ caps: [{ measure: 'tokens', limit: 9000 }] })
      const adapter = await openAdapter(kind, gateway.origin)
      const response = await postJson(
        adapter.fetch,
        `${adapter.origin}/v1${path}`,
        createSessionBody(api, 20, { lines: 50, stream }),
      )
      expect([response.status, await response.text()]).toEqual([200, expect.stringContaining('Done.')])
      expect(gateway.listRejected()).toHaveLength(1)
      expect(adapter.logLines.join('\n')).toMatch(/mock-1: learned .*9,000/)
    })
  })

  test('asks another model for the summary', async () => {
    const gateway = await startStrictGateway()
    const settings = { contextWindow: 12_000, summary: 'model', summarizationModel: 'mock-2' }
    const adapter = await openAdapter('fetch', gateway.origin, settings)
    for (let rounds = 8; rounds <= 16; rounds++)
      await (
        await postJson(adapter.fetch, gateway.url + getRequestPath(api), createSessionBody(api, rounds, { lines: 50 }))
      ).text()
    expect([gateway.last.summary.model, gateway.last.step.model]).toEqual(['mock-2', 'mock-1'])
  })
})
