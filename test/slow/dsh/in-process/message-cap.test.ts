import { expect, test } from 'vitest'
import { createOpaqueMessageCap } from '../../../kit/dsh-fixture.ts'
import { createReadReply } from '../../../kit/workload.ts'
import { COMPLETED, createTenMessageStep, findReductions, startFixture, getStepLoads } from '../../../dsh/fixture.ts'

const getMaxMessageCount = (fixture) => Math.max(...fixture.gateway.requests.map(({ load }) => load.messages))

test('2,048 tiny messages in a 1M window compact at 1,600, regardless of minShadowedTokens', async () => {
  const fixture = await startFixture({ caps: [createOpaqueMessageCap(2047)], config: { minShadowedTokens: 900_000 } })
  expect(await fixture.runSteps(42, () => createReadReply(1, 49))).toEqual(COMPLETED)
  expect(fixture.gateway.listRejected()).toEqual([])
  expect(fixture.countCompactions()).toEqual({ started: 1, committed: 1, failed: 0, unclosed: 0 })
  expect(getMaxMessageCount(fixture)).toBeLessThanOrEqual(1600)
  expect(getMaxMessageCount(fixture)).toBeGreaterThan(1500)
})

test('maxMessages: 0 lets a session pass 1,600 messages', async () => {
  const fixture = await startFixture({ config: { maxMessages: 0 } })
  await fixture.runSteps(17, () => createReadReply(1, 99))
  expect(getMaxMessageCount(fixture)).toBeGreaterThan(1700)
  expect(fixture.countCompactions().started).toBe(0)
})

test('maxMessages counts the system prompt, the pending message and the results that DSH 0.1.0 inserts', async () => {
  const fixture = await startFixture({
    version: '0.1.0-rc.8',
    caps: [createOpaqueMessageCap(40)],
    config: { maxMessages: 40 },
  })
  for (let turn = 0; turn < 30; turn++) {
    fixture.gateway.options.script = () => createReadReply(1, 1 + (turn % 5))
    await fixture.session.runTurnWithoutResults('Read on.')
    expect(await fixture.runSteps(turn % 3, 1)).toEqual(COMPLETED)
  }
  expect(fixture.gateway.listRejected()).toEqual([])
})

test('a model policy overrides maxMessages for its route, and one that leaves it out inherits it', async () => {
  const modelPolicies = [
    { provider: 'mock', model: 'mock-1', maxMessages: 60 },
    { provider: 'mock', model: 'mock-2', thresholdRatio: 0.7 },
  ]
  const fixture = await startFixture({ models: [{}, {}], config: { maxMessages: 150, modelPolicies } })
  await fixture.runSteps(20, createTenMessageStep)
  expect(getMaxMessageCount(fixture)).toBeLessThanOrEqual(60)
  fixture.session.switchModel('mock-2')
  await fixture.runSteps(30, createTenMessageStep)
  expect(getMaxMessageCount(fixture)).toBeGreaterThan(130)
  expect(getMaxMessageCount(fixture)).toBeLessThanOrEqual(150)
})

test('a compaction for the message count frees about half of the messages', async () => {
  const fixture = await startFixture({ config: { maxMessages: 200 } })
  await fixture.runSteps(100, () => createReadReply(1, 4))
  const freed = findReductions(getStepLoads(fixture, 'messages')).map(({ from, to }) => 1 - to / from)
  expect(freed.length).toBeGreaterThan(2)
  expect(Math.min(...freed)).toBeGreaterThan(0.35)
})

test.each(['the next turn', '/compact'])(
  '%s recovers a session far over the cap, with a summary request within it',
  async (trigger) => {
    const fixture = await startFixture({ engine: 'stock' })
    await fixture.runSteps(50, createTenMessageStep)
    fixture.gateway.options.caps = [createOpaqueMessageCap(100)]
    await fixture.restart({ engine: 'plimsoll', config: { maxMessages: 100 } })
    if (trigger === '/compact') expect((await fixture.session.runCommand('/compact')).text).toMatch(/^Compacted \d+/)
    expect(await fixture.runSteps(2, 1)).toEqual(COMPLETED)
    expect(fixture.gateway.listAccepted('summary')).toHaveLength(1)
    expect(fixture.gateway.listRejected()).toEqual([])
  },
)
