// Guarantee 10: whatever host call fails, a session does no worse than without Plimsoll.
import { expect, onTestFinished, test, vi } from 'vitest'
import { createCharacterCounter } from '../kit/gateway.ts'
import { createReadReply } from '../kit/workload.ts'
import { COMPLETED, createTextStep, SMALL_WINDOW, startFixture, type Fixture } from './fixture.ts'
import { getCheckpoints } from './stock-events.ts'

const FAULT = 'injected fault'
const OVERFLOW = {
  status: 400,
  body: { error: { message: "This model's maximum context length is 12000 tokens. Your messages are too long." } },
}

/** A session that needs a compaction within 8 steps, and that stock can finish by recovering from the overflow. */
const OPTIONS = {
  ...SMALL_WINDOW,
  window: 24_000,
  caps: [],
  count: createCharacterCounter(1.2),
  interceptRequest: ({ kind, load }) => (kind === 'step' && load.tokens > 12_000 ? OVERFLOW : undefined),
  expectsInternalError: true,
}

function isCalledByPlugin(): boolean {
  const callers = new Error().stack!.split('\n').slice(1)
  const caller = callers.find((frame) => frame.includes('/') && !/host-failures\.test|\/cordis\/|vitest/.test(frame))
  return /\.cache\/plimsoll\/\w+\/dist\//.test(caller ?? '')
}

/** Makes `method` throw when the plugin calls it, up to `maxCount` times. Returns a function that counts the throws. */
function injectFault(target, method, { maxCount = Infinity, matches = (..._args) => true } = {}): () => number {
  let owner = target
  while (!Object.hasOwn(owner, method)) owner = Object.getPrototypeOf(owner)
  const original = owner[method]
  let count = 0
  owner[method] = function (...args) {
    if (count >= maxCount || !matches(...args) || !isCalledByPlugin()) return original.apply(this, args)
    count++
    throw new Error(FAULT)
  }
  onTestFinished(() => void (owner[method] = original))
  return () => count
}

const getSession = ({ session }: Fixture) => session.agent.session
const getFaultNotices = ({ getNotices }: Fixture) => getNotices().filter((notice) => notice.includes(FAULT))
const getEngineName = ({ host }: Fixture) => host.ctx.compaction.constructor.name
const createTypeMatcher = (expectedType) => (type) => type === expectedType

const REQUIRED_CALLS = [
  ['session.eventAt', getSession, 'eventAt'],
  ['session.deriveEventMessage', getSession, 'deriveEventMessage'],
  ['session.requestHeader', getSession, 'requestHeader'],
  ['session.requestContext', getSession, 'requestContext'],
  ['sessions.get', ({ host }) => host.ctx.sessions, 'get'],
  ['session.append of compaction/start', getSession, 'append', createTypeMatcher('compaction/start')],
  ['session.append of compaction/summary', getSession, 'append', createTypeMatcher('compaction/summary')],
  ['session.append of the checkpoint', getSession, 'append', createTypeMatcher('user/message')],
  ['session.append of compaction/end', getSession, 'append', (type, { error }) => type === 'compaction/end' && !error],
]

test.each(REQUIRED_CALLS)(
  'if %s always throws, the turn finishes, the error is logged once, and stock takes over',
  async (_, getTarget, method, matches?) => {
    const fixture = await startFixture(OPTIONS)
    injectFault(getTarget(fixture), method, { matches })
    expect(await fixture.runSteps(method === 'append' ? 24 : 8, createTextStep(150))).toEqual(COMPLETED)
    expect(getFaultNotices(fixture)).toHaveLength(1)
    expect(getEngineName(fixture)).toBe('BasicCompactionEngine')
    expect(getCheckpoints(fixture)).toEqual([expect.stringContaining('<compacted-summary>')])
    expect((await fixture.session.runCommand('/compact')).kind).toBe('success')
    expect((await fixture.session.runCommand('/plimsoll')).text).toMatch(/stopped after internal errors/)
    expect(fixture.countCompactions().unclosed).toBe(0)
    await fixture.restart({ engine: 'stock' })
    expect(await fixture.runSteps(0, 0)).toEqual(COMPLETED)
  },
)

test.each(REQUIRED_CALLS)('if %s throws once, Plimsoll stays the engine', async (_, getTarget, method, matches?) => {
  const fixture = await startFixture(OPTIONS)
  injectFault(getTarget(fixture), method, { maxCount: 1, matches })
  expect(await fixture.runSteps(8, createTextStep(150))).toEqual(COMPLETED)
  expect(getFaultNotices(fixture)).toHaveLength(1)
  expect(getCheckpoints(fixture)).toEqual([expect.stringMatching(/^<checkpoint>/)])
})

test.each(['compaction/prune', 'tool/result'])('if appending %s always throws, the log still loads', async (type) => {
  const fixture = await startFixture(OPTIONS)
  injectFault(getSession(fixture), 'append', { matches: createTypeMatcher(type) })
  expect(await fixture.runSteps(16, () => createReadReply(100))).toEqual(COMPLETED)
  expect(getFaultNotices(fixture)).toHaveLength(1)
  await fixture.restart({ engine: 'stock' })
  expect(await fixture.runSteps(0, 0)).toEqual(COMPLETED)
})

test.each([
  ['llm.listConfigurableProviders', 'llm', 'listConfigurableProviders', 1],
  ['llm.resolveModelInfo', 'llm', 'resolveModelInfo', 0],
  ['llm.stream', 'llm', 'stream', 0],
  ['settings.describe', 'settings', 'describe', 1],
  ['tokenMeter.estimateMessage', 'tokenMeter', 'estimateMessage', 1],
  ['tools.get', 'tools', 'get', 1],
  ['tools.register', 'tools', 'register', 1],
  ['commands.register', 'commands', 'register', 1],
  ['commands.find', 'commands', 'find', 1],
  ['agents.list', 'agents', 'list', 1],
])('if %s always throws, Plimsoll still compacts', async (_, service, method, noticeCount) => {
  let countFaults
  const fixture = await startFixture({
    ...OPTIONS,
    config: { contextWindow: 12_000 },
    setup({ ctx }) {
      ctx.provide('settings', { describe: () => [] })
      countFaults = injectFault(ctx.get(service), method)
    },
  })
  // Before the first request, the status command resolves the route by itself.
  await fixture.session.runCommand('/plimsoll')
  expect(await fixture.runSteps(8, createTextStep(150))).toEqual(COMPLETED)
  expect(countFaults()).toBeGreaterThan(0)
  expect(getFaultNotices(fixture)).toHaveLength(noticeCount)
  expect(getCheckpoints(fixture)).toEqual([expect.stringMatching(/^<checkpoint>/)])
  expect(fixture.gateway.listRejected()).toEqual([])
})

test('if session.toolHistory throws, the summary is still requested', async () => {
  const fixture = await startFixture(OPTIONS)
  injectFault(getSession(fixture), 'toolHistory')
  await fixture.runSteps(3, createTextStep(150))
  await fixture.session.runCommand('/compact')
  expect(getFaultNotices(fixture)).toHaveLength(1)
  expect(fixture.countSummaryRequests()).toBe(1)
})

test('if deepseekLlmApiExtensions.prepare throws, a message cap is still learned', async () => {
  const route = { provider: 'deepseek-official', model: 'mock-1' }
  const fixture = await startFixture({
    providerName: route.provider,
    sessionOptions: { route },
    caps: [{ measure: 'messages', limit: 50, reply: 'opaque' }],
    expectsInternalError: true,
    setup: ({ ctx }) => ctx.provide('deepseekLlmApiExtensions', { prepare: () => Promise.reject(new Error(FAULT)) }),
  })
  expect(await fixture.runSteps(10, () => createReadReply(1, 9))).toEqual(COMPLETED)
  expect(getFaultNotices(fixture)).toHaveLength(1)
})

test('if sessions.flush throws, /compact reports that the session was not saved', async () => {
  const fixture = await startFixture(OPTIONS)
  await fixture.runSteps(3, createTextStep(150))
  injectFault(fixture.host.ctx.sessions, 'flush')
  expect((await fixture.session.runCommand('/compact')).text).toMatch(/could not be saved/)
})

test('if registering a listener throws, stock is the engine from the start', async () => {
  const fixture = await startFixture({
    ...OPTIONS,
    setup({ ctx }) {
      const { on } = ctx.events
      vi.spyOn(ctx.events, 'on').mockImplementation(function (name, ...args) {
        if (name === 'agent/created') throw new Error(FAULT)
        return on.call(this, name, ...args)
      })
    },
  })
  expect(getFaultNotices(fixture)).toHaveLength(1)
  expect(getEngineName(fixture)).toBe('BasicCompactionEngine')
  expect(await fixture.runSteps(8, createTextStep(150))).toEqual(COMPLETED)
})
