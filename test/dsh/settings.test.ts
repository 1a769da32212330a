import { expect, test } from 'vitest'
import { createReadReply } from '../kit/workload.ts'
import { COMPLETED, findReductions, SMALL_WINDOW, startFixture, getStepLoads, createTextStep } from './fixture.ts'

const MEDIUM_WINDOW = { window: 64_000, output: 4000 }

test.each([
  [{ maxMessages: -1 }, /maxMessages/],
  [{ maxMessages: 1.5 }, /maxMessages/],
  [{ maxMessages: '150' }, /maxMessages/],
  [{ maxMesages: 150 }, /maxMesages.*maxMessages/],
  [{ retainRatio: 0.1, retainTokens: 1000 }, /retainRatio.*retainTokens|retainTokens.*retainRatio/],
  [{ summarizationProvider: 'mock' }, /summarizationModel/],
  [{ modelPolicies: [{ provider: 'mock', model: 'mock-1', maxMessages: -1 }] }, /maxMessages/],
])('with %j, a notice names the key and stock compacts', async (config, expectedMessage) => {
  const { getNotices, host } = await startFixture({ config })
  expect(getNotices()[0]).toMatch(expectedMessage)
  expect(host.ctx.compaction.constructor.name).toBe('BasicCompactionEngine')
})

test('on DSH 0.1.0, an invalid setting stops the boot and names the key', async () => {
  const boot = startFixture({ version: '0.1.0-rc.8', config: { maxMesages: 150 } })
  await expect(boot.then(() => 'booted')).rejects.toThrow(/maxMesages/)
})

test("a block of stock's settings can be pasted, and keeps its meaning", async () => {
  const config = {
    thresholdRatio: 0.5,
    retainTokens: 4000,
    summarizationProvider: 'mock',
    summarizationModel: 'mock-2',
    maxTokens: 700,
    compactionRetries: 1,
    maxOverflowRetries: 1,
    modelPolicies: [],
    auto: true,
  }
  const fixture = await startFixture({
    ...MEDIUM_WINDOW,
    models: [{ contextWindow: 64_000, maxTokens: 4000 }, {}],
    config,
  })
  expect(await fixture.runSteps(40, createTextStep(60))).toEqual(COMPLETED)
  const [{ from }] = findReductions(getStepLoads(fixture, 'tokens'))
  expect(from).toBeGreaterThan(27_000)
  expect(from).toBeLessThanOrEqual(32_000)
  // Each step takes about 950 tokens and two messages, after the system prompt and the checkpoint.
  const retainedStepCount = (findReductions(getStepLoads(fixture, 'messages'))[0].to - 2) / 2
  expect(retainedStepCount).toBeGreaterThanOrEqual(3)
  expect(retainedStepCount).toBeLessThanOrEqual(5)
  expect(fixture.gateway.listAccepted('summary')[0].model).toBe('mock-2')
  expect(fixture.gateway.listAccepted('summary')[0].maxOutput).toBeLessThanOrEqual(700)
})

test('auto: false compacts only on /compact', async () => {
  const fixture = await startFixture({ config: { auto: false, maxMessages: 30 } })
  await fixture.runSteps(30, 20)
  expect(fixture.countCompactions().started).toBe(0)
  await fixture.session.runCommand('/compact')
  expect(fixture.countCompactions().committed).toBe(1)
})

test('summary: none folds with no model call', async () => {
  const fixture = await startFixture({ ...MEDIUM_WINDOW, config: { summary: 'none' } })
  expect(await fixture.runSteps(30, createTextStep(200))).toEqual(COMPLETED)
  await fixture.session.runCommand('/compact')
  expect(fixture.countCompactions().committed).toBeGreaterThan(1)
  expect(fixture.countSummaryRequests()).toBe(0)
})

test.each([{ maxOverflowRetries: 0 }, { learnLimits: false }])(
  '%j sends no probe after an opaque rejection',
  async (config) => {
    const fixture = await startFixture({ config, caps: [{ measure: 'messages', limit: 50, reply: 'opaque' }] })
    expect((await fixture.runSteps(10, () => createReadReply(1, 9))).error.message).toMatch(/rewrite value/)
    expect(fixture.gateway.requests.filter(({ kind }) => kind === 'probe')).toEqual([])
    expect(fixture.countCompactions().started).toBe(0)
  },
)

test("maxOverflowRetries: 0 returns an overflow as the turn's error", async () => {
  const fixture = await startFixture({
    config: { maxOverflowRetries: 0 },
    caps: [{ measure: 'tokens', limit: 20_000 }],
  })
  expect((await fixture.runSteps(10, 200)).error.message).toMatch(/maximum context length/)
  expect(fixture.gateway.listRejected()).toHaveLength(1)
})

test('learnLimits: false still recovers from an overflow, as stock does', async () => {
  const fixture = await startFixture({ config: { learnLimits: false }, caps: [{ measure: 'tokens', limit: 20_000 }] })
  expect(await fixture.runSteps(10, 200)).toEqual(COMPLETED)
})

test('a range under minShadowedTokens is not folded for token pressure until the load nears the limit', async () => {
  const measurePeakTokens = async (minShadowedTokens) => {
    const fixture = await startFixture({ ...MEDIUM_WINDOW, config: { thresholdRatio: 0.4, minShadowedTokens } })
    expect(await fixture.runSteps(40, createTextStep(120))).toEqual(COMPLETED)
    expect(fixture.gateway.listRejected()).toEqual([])
    return Math.max(...getStepLoads(fixture, 'tokens'))
  }
  expect(await measurePeakTokens(1000)).toBeLessThan(26_000)
  expect(await measurePeakTokens(500_000)).toBeGreaterThan(50_000)
})

test('maxOverflowRetries: 0 does not turn a response that is cut off into an error', async () => {
  const fixture = await startFixture({ ...SMALL_WINDOW, config: { maxOverflowRetries: 0 } })
  await fixture.runSteps(2, createTextStep(200))
  fixture.gateway.options.script = () => ({ text: 'I', reachesOutputLimit: true, usage: { input: 15_990 } })
  expect(await fixture.session.runTurn('Continue.')).toEqual({ kind: 'max-tokens' })
})
