import { readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test, vi } from 'vitest'
import { OPAQUE_400 } from '../../../kit/gateway-caps.ts'
import { createOpaqueMessageCap } from '../../../kit/dsh-fixture.ts'
import { createReadReply } from '../../../kit/workload.ts'
import { countCompactionEvents } from '../../../dsh/stock-events.ts'
import { COMPLETED, createTenMessageStep, startFixture, getStepLoads } from '../../../dsh/fixture.ts'

const getProbes = ({ gateway }) => gateway.requests.filter(({ kind }) => kind === 'probe')

const listStoredFiles = () =>
  readdirSync(process.env.PLIMSOLL_HOME, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name))
const readStoredFiles = () => listStoredFiles().map((path) => readFileSync(path, 'utf8'))

/** Exceeds the undeclared limit several times, restarts DSH, and does so again in a new session. */
async function expectLearnedOnce(options, stepCount, step) {
  const fixture = await startFixture(options)
  for (let turn = 0; turn < 3; turn++) expect(await fixture.runSteps(stepCount, step)).toEqual(COMPLETED)
  const rejections = fixture.gateway.listRejected().length
  expect(rejections).toBeLessThanOrEqual(6)
  await fixture.restart()
  expect(await fixture.runSteps(stepCount, step)).toEqual(COMPLETED)
  fixture.session = await fixture.host.open({ id: 'session-2' })
  expect(await fixture.runSteps(Math.ceil(stepCount * 1.3), step)).toEqual(COMPLETED)
  expect(fixture.gateway.listRejected()).toHaveLength(rejections)
  return fixture
}

test.each([
  [50, 1],
  [51, 16],
  [64, 30],
  [127, 4],
  [333, 20],
  [1000, 99],
  [2047, 199],
])('an opaque cap of %i messages is learned once (%i calls a step)', async (cap, callCount) => {
  const fixture = await expectLearnedOnce(
    { caps: [createOpaqueMessageCap(cap)] },
    Math.ceil(cap / (callCount + 1)),
    () => createReadReply(1, callCount),
  )
  expect(
    Math.max(...getStepLoads(fixture, 'messages').slice(-Math.ceil((2.5 * cap) / (callCount + 1)))),
  ).toBeGreaterThan(cap / 2)
})

test.each([
  ['a byte cap behind an HTML 413', { measure: 'bytes', limit: 200_000, reply: 'html-413' }],
  ['a byte cap behind an opaque 400', { measure: 'bytes', limit: 200_000, reply: 'opaque' }],
  ['a smaller window, stated', { measure: 'tokens', limit: 60_000 }],
  ['a smaller window, stated with the output', { measure: 'tokens', limit: 90_000, countsOutput: true }],
  ['a smaller window behind an opaque 400', { measure: 'tokens', limit: 60_000, reply: 'opaque' }],
])('%s is learned once', (_, cap) => expectLearnedOnce({ caps: [cap] }, 20, 200))

test.each(['openai-responses', 'anthropic-messages'])(
  'an opaque cap is learned once over %s, where a message of DSH is not one on the wire',
  (api) =>
    expectLearnedOnce({ caps: [createOpaqueMessageCap(70)], provider: { api } }, 36, () => createReadReply(1, 3)),
)

test('maxMessages counts the items of a Responses request', async () => {
  const fixture = await startFixture({
    caps: [createOpaqueMessageCap(70)],
    provider: { api: 'openai-responses' },
    config: { maxMessages: 70 },
  })
  expect(await fixture.runSteps(30, () => ({ ...createReadReply(1, 3), text: 'Reading.' }))).toEqual(COMPLETED)
  expect(fixture.gateway.listRejected()).toEqual([])
})

test('a stated limit is adopted within the step, with no probe', async () => {
  const fixture = await startFixture({ caps: [{ measure: 'messages', limit: 70 }] })
  expect(await fixture.runSteps(30, createTenMessageStep)).toEqual(COMPLETED)
  expect(fixture.gateway.listRejected()).toHaveLength(1)
  expect(getProbes(fixture)).toEqual([])
})

test.each([
  [50, 60],
  [100, 1500],
  [139, 580],
  [169, 720],
  [300, 310],
])('a session that failed under stock at a cap of %i, with %i messages, is rescued', async (cap, messages) => {
  const fixture = await startFixture({ engine: 'stock' })
  await fixture.runSteps(10, () => createReadReply(1, messages / 10 - 1))
  fixture.gateway.options.caps = [createOpaqueMessageCap(cap)]
  expect((await fixture.runSteps(0, 0)).kind).toBe('error')
  await fixture.restart({ engine: 'plimsoll' })
  for (let turn = 0; turn < 3; turn++)
    expect(await fixture.runSteps(Math.ceil(cap / 10), createTenMessageStep)).toEqual(COMPLETED)
  expect(fixture.gateway.listRejected().length - 1).toBeLessThanOrEqual(6)
})

test("a probe keeps the request's model and tools, and the message-count probe costs few tokens", async () => {
  const fixture = await startFixture({ caps: [createOpaqueMessageCap(100)] })
  await fixture.runSteps(11, () => createReadReply(60, 9))
  const { step, probe } = fixture.gateway.last
  expect(probe.body.tools).toEqual(step.body.tools)
  expect(probe.body.model).toBe(step.body.model)
  const messageCountProbe = getProbes(fixture).find(({ load }) => load.messages > 100)
  expect(messageCountProbe.load.tokens).toBeLessThan(5000)
})

test.each([
  ['refuses everything', () => OPAQUE_400],
  ['has a content filter', ({ body }) => (JSON.stringify(body).includes('forbidden-word') ? OPAQUE_400 : undefined)],
])('a gateway that %s changes no history and stores no limit', async (_, interceptRequest) => {
  const fixture = await startFixture()
  await fixture.runSteps(3, (index) => ({
    ...createReadReply(30),
    text: index === 1 ? 'The forbidden-word is here.' : '',
  }))
  await fixture.runSteps(20, () => createReadReply(30, 5))
  const before = { surface: fixture.getSurface(), stored: readStoredFiles() }
  fixture.gateway.options.interceptRequest = interceptRequest

  expect((await fixture.runSteps(0, 0)).error.message).toMatch(/rewrite value/)
  const probeCount = getProbes(fixture).length
  expect(probeCount).toBeLessThanOrEqual(6)
  expect((await fixture.runSteps(0, 0)).error.message).toMatch(/rewrite value/)
  expect(getProbes(fixture)).toHaveLength(probeCount)
  expect(fixture.getSurface().slice(0, -2)).toEqual(before.surface)
  expect(countCompactionEvents(fixture)).toBe(0)
  expect(readStoredFiles()).toEqual(before.stored)
})

test('one opaque 400 that does not repeat stores no limit', async () => {
  const fixture = await startFixture()
  await fixture.runSteps(20, () => createReadReply(30, 5))
  const errorResponses = [OPAQUE_400]
  fixture.gateway.options.interceptRequest = () => errorResponses.pop()
  await fixture.runSteps(0, 0)
  expect(await fixture.runSteps(10, () => createReadReply(30, 5))).toEqual(COMPLETED)
  expect(countCompactionEvents(fixture)).toBe(0)
})

test('the stored limits hold no conversation text, and the limit of a damaged file is learned again', async () => {
  const fixture = await startFixture({ caps: [createOpaqueMessageCap(60)] })
  await fixture.runSteps(10, createTenMessageStep, 'The password is swordfish.')
  expect(listStoredFiles()).not.toEqual([])
  expect(readStoredFiles().join()).not.toMatch(/swordfish|source\.txt/)
  for (const path of listStoredFiles()) writeFileSync(path, '{"version":')
  await fixture.restart()
  expect(await fixture.runSteps(20, createTenMessageStep)).toEqual(COMPLETED)
})

test('with an unwritable PLIMSOLL_HOME, a learned limit is kept in memory', async () => {
  process.env.PLIMSOLL_HOME = join(process.env.PLIMSOLL_HOME, 'a-file')
  writeFileSync(process.env.PLIMSOLL_HOME, '')
  const fixture = await startFixture({ caps: [createOpaqueMessageCap(60)] })
  expect(await fixture.runSteps(40, createTenMessageStep)).toEqual(COMPLETED)
  expect(fixture.gateway.listRejected().length).toBeLessThanOrEqual(6)
})

test('a learned limit expires, so a removed cap causes no more compactions', async () => {
  const fixture = await startFixture({ caps: [createOpaqueMessageCap(60)] })
  expect(await fixture.runSteps(10, createTenMessageStep)).toEqual(COMPLETED)
  fixture.gateway.options.caps = []
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 366 * 86_400_000 })
  onTestFinished(() => vi.useRealTimers())
  await fixture.runSteps(20, createTenMessageStep)
  expect(fixture.gateway.last.step.load.messages).toBeGreaterThan(200)
})

test('/plimsoll shows each load against its limit, where the limit came from, and the last compactions', async () => {
  const fixture = await startFixture({ window: 500_000, caps: [{ measure: 'messages', limit: 77 }] })
  expect((await fixture.session.runCommand('/plimsoll')).kind).toBe('success')
  await fixture.runSteps(10, createTenMessageStep)
  const { kind, text } = await fixture.session.runCommand('/plimsoll')
  expect(kind).toBe('success')
  for (const measure of ['tokens', 'messages', 'bytes', 'images']) expect(text).toContain(measure)
  expect(text).toMatch(/messages.*\b77\b.*(learned|stated)/i)
  expect(text).toMatch(/compaction/i)
})
