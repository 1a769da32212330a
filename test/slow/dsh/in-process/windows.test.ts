import { expect, test } from 'vitest'
import { createReadReply, generateSourceLines, generateSourceText } from '../../../kit/workload.ts'
import { countCompactionEvents } from '../../../dsh/stock-events.ts'
import {
  COMPLETED,
  findReductions,
  SMALL_WINDOW,
  startFixture,
  getStepLoads,
  createTextStep,
} from '../../../dsh/fixture.ts'

const createDumpCall = () => ({ calls: [{ name: 'dump', arguments: {} }] })

async function expectCleanTurn(fixture, ...runStepsArguments) {
  expect(await fixture.runSteps(...runStepsArguments)).toEqual(COMPLETED)
  expect(fixture.gateway.listRejected()).toEqual([])
}

test('a history of four windows is resumed with every summary request within the token and byte limits', async () => {
  const fixture = await startFixture({ engine: 'stock' })
  await fixture.runSteps(20, createTextStep(200))
  fixture.gateway.options.caps = [
    { measure: 'tokens', limit: 16_000, countsOutput: true },
    { measure: 'bytes', limit: 40_000, reply: 'html-413' },
  ]
  await fixture.restart({
    engine: 'plimsoll',
    models: [{ contextWindow: 16_000, maxTokens: 1000 }],
    config: { maxBytes: 40_000 },
  })
  await expectCleanTurn(fixture, 10, createTextStep(60))
  expect(fixture.gateway.listAccepted('summary')).not.toEqual([])
})

test('an old call with no result blocks no later fold', async () => {
  const fixture = await startFixture({ ...SMALL_WINDOW, version: '0.1.0-rc.8', script: () => createReadReply(1, 2) })
  await fixture.session.runTurnWithoutResults('Read the source.')
  await expectCleanTurn(fixture, 50, createTextStep(60))
})

test('no fold separates a call from its results, for groups of any size', async () => {
  const fixture = await startFixture(SMALL_WINDOW)
  await expectCleanTurn(fixture, 60, (index) => ({
    ...createReadReply(15, 1 + ((index * 5) % 11)),
    text: generateSourceLines(40),
  }))
  expect(fixture.countCompactions().committed).toBeGreaterThan(4)
})

test('a newest result of 400 kB is clipped to its head and tail, with a handle to the rest', async () => {
  const fixture = await startFixture(SMALL_WINDOW)
  fixture.host.addTool('dump', () => `THE HEAD\n${generateSourceText(400_000)}\nTHE TAIL`)
  await expectCleanTurn(fixture, 1, createDumpCall)
  expect(fixture.getLastRequestText()).toMatch(/THE HEAD.*clipped.*\bm\d+\b.*THE TAIL/)
})

test('a newest call with 400 kB of arguments does not end the session', async () => {
  const fixture = await startFixture(SMALL_WINDOW)
  fixture.host.addTool('write', () => 'Written.')
  await expectCleanTurn(fixture, 1, () => ({
    calls: [{ name: 'write', arguments: { content: generateSourceText(400_000) } }],
  }))
})

test('a clip never splits a surrogate pair', async () => {
  const fixture = await startFixture(SMALL_WINDOW)
  let padding = ''
  fixture.host.addTool('dump', () => (padding += 'x') + '😀'.repeat(30_000))
  await expectCleanTurn(fixture, 4, createDumpCall)
  expect(fixture.getLastRequestText()).toMatch(/😀\\n\[.*clipped/)
  expect(fixture.getEvents().filter(({ data }) => /\\ud[89a-f]/.test(JSON.stringify(data)))).toEqual([])
})

test('one long turn is compacted between its steps, and its user message stays', async () => {
  const fixture = await startFixture(SMALL_WINDOW)
  await expectCleanTurn(fixture, 60, createTextStep(65), 'Port the parser to Rust.')
  expect(fixture.countCompactions().committed).toBeGreaterThan(1)
  expect(
    fixture.gateway.last.step.messages
      .filter(({ role }) => role === 'user')
      .flatMap(({ texts }) => texts)
      .join(),
  ).toContain('Port the parser to Rust.')
})

test('Chinese text is not undercounted', async () => {
  const count = (text) => text.length / 4 + 0.55 * text.replace(/\P{Script=Han}/gu, '').length
  const fixture = await startFixture({ ...SMALL_WINDOW, count })
  fixture.host.addTool('dump', () => '订单服务在高峰期间出现超时问题需要检查数据库连接池配置'.repeat(900))
  await expectCleanTurn(fixture, 3, createDumpCall)
})

test("the request's output tokens are reserved", async () => {
  const fixture = await startFixture({
    window: 32_000,
    output: 12_000,
    caps: [{ measure: 'tokens', limit: 32_000, countsOutput: true }],
  })
  await expectCleanTurn(fixture, 40, createTextStep(65))
  expect(Math.max(...getStepLoads(fixture, 'tokens'))).toBeLessThanOrEqual(20_000)
})

test('default settings work on a small window: it compacts, and not often', async () => {
  const fixture = await startFixture({ window: 32_000, output: 8000 })
  await expectCleanTurn(fixture, 40, 65)
  expect(findReductions(getStepLoads(fixture, 'tokens')).length).toBeGreaterThan(0)
  expect(findReductions(getStepLoads(fixture, 'tokens')).length).toBeLessThan(5)
})

test('a switch to a smaller model compacts before its first request', async () => {
  const models = [{ contextWindow: 128_000 }, { contextWindow: 16_000, maxTokens: 1000 }]
  const fixture = await startFixture({ models })
  await fixture.runSteps(28, createTextStep(200))
  expect(fixture.gateway.last.step.load.tokens).toBeGreaterThan(75_000)
  fixture.gateway.options.caps = [{ measure: 'tokens', limit: 16_000 }]
  fixture.session.switchModel('mock-2')
  await expectCleanTurn(fixture, 3, 10)
  expect(fixture.gateway.last.step.body.model).toBe('mock-2')
})

test('a system prompt that nearly fills the window does not cause a compaction at every step', async () => {
  const fixture = await startFixture({
    window: 16_000,
    output: 256,
    persona: generateSourceText(44_000),
    caps: [{ measure: 'tokens', limit: 16_000 }],
  })
  await expectCleanTurn(fixture, 40, 2)
  expect(findReductions(getStepLoads(fixture, 'tokens')).length).toBeLessThan(12)
})

test("a system prompt over the window is explained in the turn's error, with no summarizer call", async () => {
  const fixture = await startFixture({ ...SMALL_WINDOW, persona: generateSourceText(60_000) })
  for (let turn = 0; turn < 3; turn++)
    expect((await fixture.runSteps(0, 0)).error.message).toMatch(/system prompt and tools take [\d,]+ tokens/)
  expect(fixture.countSummaryRequests()).toBe(0)
  expect(countCompactionEvents(fixture)).toBe(0)
  expect(fixture.gateway.listRejected().length).toBeLessThanOrEqual(6)
})

test('a message over the window is explained, and the next short one is accepted', async () => {
  const fixture = await startFixture(SMALL_WINDOW)
  await fixture.runSteps(3, 30)
  expect((await fixture.runSteps(0, 0, generateSourceText(100_000))).error.message).toMatch(/newest message.*shorter/s)
  expect(await fixture.runSteps(3, 30, 'Sorry, that was too long.')).toEqual(COMPLETED)
})

test('between compactions each request extends the last, and compactions are rare', async () => {
  const steps = []
  const interceptRequest = ({ kind, body }) =>
    void (kind === 'step' && steps.push(JSON.stringify([body.tools, body.messages])))
  const fixture = await startFixture({ window: 64_000, output: 4000, interceptRequest })
  await expectCleanTurn(fixture, 100, (index) => (index % 2 ? createReadReply(65) : createTextStep(65)()))
  const rewrites = steps.filter((step, index) => index > 0 && !step.startsWith(steps[index - 1].slice(0, -2)))
  expect(rewrites.length).toBeGreaterThan(0)
  expect(rewrites.length).toBeLessThan(5)
})

test('cached tokens count once in every API, and old usage is not trusted after a compaction', async () => {
  const peaks = []
  for (const api of ['openai-completions', 'openai-responses', 'anthropic-messages']) {
    const fixture = await startFixture({ window: 64_000, output: 4000, provider: { api } })
    const step = () => ({
      ...createTextStep(130)(),
      usage: { cached: Math.floor(0.9 * fixture.gateway.last.step.load.tokens) },
    })
    await expectCleanTurn(fixture, 30, step)
    await expectCleanTurn(fixture, 1, 1)
    expect(findReductions(getStepLoads(fixture, 'tokens'))).toHaveLength(1)
    peaks.push(Math.max(...getStepLoads(fixture, 'tokens')))
  }
  expect(Math.min(...peaks)).toBeGreaterThan(44_000)
  expect(Math.max(...peaks)).toBeLessThan(52_000)
})

test('a long message causes a compaction if DSH would otherwise lower the output limit', async () => {
  const fixture = await startFixture({ window: 32_000, output: 1000 })
  await fixture.runSteps(7, createTextStep(200))
  expect(fixture.countCompactions().started).toBe(0)
  const promptTokens = 29_000 - fixture.gateway.last.step.load.tokens
  await expectCleanTurn(fixture, 0, 0, generateSourceLines(Math.round(promptTokens / 15)))
  expect(fixture.gateway.listAccepted('step').at(-1).maxOutput).toBe(1000)
})
