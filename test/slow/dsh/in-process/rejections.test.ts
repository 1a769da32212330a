import { readdirSync } from 'node:fs'
import { expect, test } from 'vitest'
import { signReasoning } from '../../../kit/gateway-formats.ts'
import { countCompactionEvents } from '../../../dsh/stock-events.ts'
import { COMPLETED, startFixture, createTextStep } from '../../../dsh/fixture.ts'

const createError = (status, message, code?) => ({ status, body: { error: { message, code } } })
const createOverflow = (status, code?) => (used, limit) =>
  createError(
    status,
    `The prompt has ${used} tokens, which is more than the model's context window of ${limit} tokens.`,
    code,
  )

test.each([
  ['under a quota code', createOverflow(403, 'insufficient_quota')],
  ['as a 401', createOverflow(401)],
  ['as a 500', createOverflow(500)],
  ['inside a 200 stream', 'stream-error'],
])('an overflow reported %s is recovered from', async (_, reply) => {
  const fixture = await startFixture({ caps: [{ measure: 'tokens', limit: 30_000, reply }], output: 2000 })
  expect(await fixture.runSteps(30, createTextStep(130))).toEqual(COMPLETED)
  expect(fixture.gateway.listRejected().length).toBeLessThanOrEqual(4)
})

test.each([
  ['no output', {}],
  ['one token', { text: 'I', reachesOutputLimit: true }],
  ['no output and the finish reason length', { reachesOutputLimit: true }],
])('a 200 with %s and usage at the window is an overflow', async (_, reply) => {
  // The server counts three times the estimate from here on, so the window is full without warning.
  const fixture = await startFixture({ window: 64_000, output: 2000, caps: [] })
  await fixture.runSteps(10, createTextStep(200))
  const fullWindowTokens = fixture.gateway.last.step.load.tokens
  fixture.gateway.options.script = ({ load }) =>
    load.tokens >= fullWindowTokens ? { ...reply, usage: { input: 63_990 } } : 'Done.'
  await fixture.session.runTurn('Carry on.')
  expect(await fixture.session.runTurn('Continue.')).toEqual(COMPLETED)
  expect(fixture.countCompactions().committed).toBeGreaterThan(0)
})

test('an empty reply to a small request is no overflow', async () => {
  const fixture = await startFixture({ window: 64_000, output: 2000 })
  await fixture.runSteps(5, createTextStep(200))
  fixture.gateway.options.script = () => ({})
  await fixture.session.runTurn('Carry on.')
  await fixture.runSteps(2, 1)
  expect(countCompactionEvents(fixture)).toBe(0)
})

const RATE_LIMIT_MESSAGE =
  'Rate limit reached on tokens per min (TPM): Limit 90000, Used 80000, Requested 31000. Please try again in 14s.'

test.each([
  ['a rate limit as a 429', createError(429, RATE_LIMIT_MESSAGE)],
  ['a rate limit as a 413', createError(413, RATE_LIMIT_MESSAGE)],
  [
    'an output cap',
    createError(400, 'max_tokens is too large: 32768. This model supports at most 16384 completion tokens.'),
  ],
  [
    'an output that fills the window',
    createError(
      400,
      "This model's maximum context length is 32768 tokens. However, you requested 63000 tokens (30232 in the messages, 32768 in the completion).",
    ),
  ],
])('%s causes no compaction and stores no limit', async (_, errorResponse) => {
  const fixture = await startFixture({ window: 128_000 })
  await fixture.runSteps(10, createTextStep(200))
  fixture.gateway.options.interceptRequest = () => errorResponse
  expect((await fixture.runSteps(0, 0)).error.message).toMatch(/Rate limit|completion|output/)
  fixture.gateway.options.interceptRequest = undefined
  expect(await fixture.runSteps(3, createTextStep(200))).toEqual(COMPLETED)
  expect(countCompactionEvents(fixture)).toBe(0)
  expect(readdirSync(process.env.PLIMSOLL_HOME)).toEqual([])
})

test('a request larger than the per-minute quota is compacted, and the quota is not stored', async () => {
  const reply = (used, limit) =>
    createError(
      413,
      `Request too large on tokens per minute (TPM): Limit ${limit}, Requested ${used}, please reduce your message size and try again.`,
    )
  const fixture = await startFixture({ output: 1000, caps: [{ measure: 'tokens', limit: 20_000, reply }] })
  expect(await fixture.runSteps(20, createTextStep(130))).toEqual(COMPLETED)
  expect(readdirSync(process.env.PLIMSOLL_HOME)).toEqual([])
})

const REASONING_MODEL = { contextWindow: 24_000, maxTokens: 2000, reasoningEfforts: { high: 'high' } }
const createReasoningStep = (index) => ({
  ...createTextStep(30)(),
  reasoning: `Thought ${index}. ${'The order of the fields matters. '.repeat(80)}End.`,
})

test('signed thinking is sent back unchanged, in summary requests too', async () => {
  const blocks = []
  const interceptRequest = ({ body }) =>
    void blocks.push(...body.messages.filter(({ role }) => role === 'assistant').map(({ content }) => content[0]))
  const fixture = await startFixture({
    window: 24_000,
    models: [REASONING_MODEL],
    provider: { api: 'anthropic-messages', reasoning: 'high' },
    interceptRequest,
  })
  expect(await fixture.runSteps(40, createReasoningStep)).toEqual(COMPLETED)
  expect(fixture.gateway.listAccepted('summary')).not.toEqual([])
  expect(
    blocks.filter((block) => block.type !== 'thinking' || block.signature !== signReasoning(block.thinking)),
  ).toEqual([])
  expect(fixture.gateway.listRejected()).toEqual([])
})

test('every assistant message keeps its reasoning_content, which counts toward the window', async () => {
  const sent = []
  const interceptRequest = ({ body }) => void sent.push(...body.messages.filter(({ role }) => role === 'assistant'))
  const provider = { reasoning: 'high', compat: { thinkingFormat: 'deepseek', supportsDeveloperRole: false } }
  const fixture = await startFixture({ window: 24_000, models: [REASONING_MODEL], provider, interceptRequest })
  expect(await fixture.runSteps(40, createReasoningStep)).toEqual(COMPLETED)
  expect(fixture.countCompactions().committed).toBeGreaterThan(0)
  expect(
    sent.filter(
      ({ reasoning_content }) =>
        !/^Thought \d+\. (The order of the fields matters\. ){80}End\.$/.test(reasoning_content),
    ),
  ).toEqual([])
  expect(fixture.gateway.listRejected()).toEqual([])
})

test('a connection that closes on a large body yields a byte limit, and the turn finishes', async () => {
  const closeAboveLimit = ({ load }) => (load.bytes > 150_000 ? { fault: 'close' } : undefined)
  const fixture = await startFixture()
  fixture.gateway.options.probe = (request) => closeAboveLimit(request) ?? 'OK'
  const createStep = createTextStep(200)
  const script = (index) => closeAboveLimit(fixture.gateway.last.step) ?? createStep(index)
  expect(await fixture.runSteps(25, script)).toEqual(COMPLETED)
  expect(readdirSync(`${process.env.PLIMSOLL_HOME}/limits`).filter((name) => name.includes('.bytes.'))).toHaveLength(1)
})
