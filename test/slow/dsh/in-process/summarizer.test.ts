import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { filterEvents } from '../../../kit/dsh-log.ts'
import { briefSummarizer, createErrorReply, echoingSummarizer } from '../../../kit/gateway-script.ts'
import { getMessageText } from '../../../kit/wire-messages.ts'
import { createReadReply } from '../../../kit/workload.ts'
import { getCheckpoints, startCompaction } from '../../../dsh/stock-events.ts'
import { COMPLETED, SMALL_WINDOW, startFixture, createTextStep } from '../../../dsh/fixture.ts'

test.each([
  ['is blank', { text: ' \n' }],
  ['returns only reasoning', { reasoning: 'INVALID_SUMMARY: let me think.' }],
  ['calls a tool', { calls: [{ name: 'read', arguments: { file_path: 'INVALID_SUMMARY' } }] }],
  [
    'is cut off',
    { text: 'INVALID_SUMMARY: the work went file by file, and the reason for it was that', reachesOutputLimit: true },
  ],
  ['hangs', { fault: 'hang' }],
  ['stalls in mid-stream', { text: 'INVALID_SUMMARY: the work went file by file.', fault: 'stall' }],
  ['drops the connection', { text: 'INVALID_SUMMARY: the work went file by file.', fault: 'break' }],
  ['is rate-limited', createErrorReply(429, 'INVALID_SUMMARY: too many requests')],
  ['refuses a parameter', createErrorReply(400, 'INVALID_SUMMARY: unsupported parameter')],
  ['returns a 500', createErrorReply(500, 'INVALID_SUMMARY: internal error')],
])('with a summarizer that always %s, every turn finishes and its requests back off', async (_, reply) => {
  const summaryRequests = []
  const summarizer = ({ body }) => (summaryRequests.push(JSON.stringify(body.messages)), reply)
  // On a loaded machine, a short timeout could expire before the other replies arrive.
  const config = reply.fault === 'hang' || reply.fault === 'stall' ? { summaryTimeoutMs: 500 } : {}
  const fixture = await startFixture({ ...SMALL_WINDOW, summarizer, config })
  for (let turn = 0; turn < 3; turn++) expect(await fixture.runSteps(20, createTextStep(100))).toEqual(COMPLETED)
  const { committed, unclosed } = fixture.countCompactions()
  expect(committed).toBeGreaterThan(8)
  expect(unclosed).toBe(0)
  expect(summaryRequests.length).toBeGreaterThan(0)
  expect(summaryRequests.length).toBeLessThan(committed * 0.6)
  expect(new Set(summaryRequests).size).toBe(summaryRequests.length)
  expect(JSON.stringify(filterEvents(fixture.getEvents(), 'user/message'))).not.toContain('INVALID_SUMMARY')
  expect(fixture.gateway.listRejected('step')).toEqual([])
})

test('a summarizer that echoes its input cannot keep the session large', async () => {
  const fixture = await startFixture({ ...SMALL_WINDOW, summarizer: echoingSummarizer })
  expect(await fixture.runSteps(60, createTextStep(60))).toEqual(COMPLETED)
  expect(fixture.countCompactions().committed).toBeLessThan(15)
  expect(fixture.countSummaryRequests()).toBeLessThanOrEqual(fixture.countCompactions().committed + 1)
})

test('a valid summary reaches the model, from a request that extends the cached prefix', async () => {
  const steps = []
  const fixture = await startFixture({
    ...SMALL_WINDOW,
    interceptRequest: ({ kind, body }) => void (kind === 'step' && steps.push(body)),
  })
  await fixture.runSteps(16, createTextStep(60))
  expect(fixture.getLastRequestText()).toContain('A rewrite was ruled out')
  const { messages, tools } = fixture.gateway.last.summary.body
  const prefix = JSON.stringify(messages.slice(0, -1)).slice(0, -1)
  expect(steps.some((step) => JSON.stringify(step.messages).startsWith(prefix))).toBe(true)
  expect(tools).toEqual(steps[0].tools)
})

test('a summarizer as slow as 20 steps delays no step for a quarter of its time', async () => {
  // Time is counted in steps, so the machine's load does not affect it. A fold that waits is delayed by the remainder.
  let stepCount = 0
  let isTurnOver = false
  const delays = [0]
  function isFoldWaiting() {
    const { session } = fixture.session.agent
    return session.eventAt(session.seq - 1).type === 'compaction/start'
  }
  async function summarizer(request) {
    const dueStep = stepCount + 20
    const isPending = () => stepCount < dueStep && !isTurnOver && !isFoldWaiting()
    while (isPending()) await sleep(5)
    if (!isTurnOver) delays.push(dueStep - stepCount)
    return briefSummarizer(request)
  }
  const fixture = await startFixture({
    window: 300_000,
    summarizer,
    interceptRequest: ({ kind }) => void (kind === 'step' && stepCount++),
  })
  expect(await fixture.runSteps(200, createTextStep(160)).finally(() => (isTurnOver = true))).toEqual(COMPLETED)
  const { committed } = fixture.countCompactions()
  expect(committed).toBeGreaterThan(1)
  expect(Math.max(...delays)).toBeLessThan(5)
  expect(fixture.countSummaryRequests()).toBeLessThanOrEqual(committed + 1)
  expect(getCheckpoints(fixture).join()).toContain(`Handover note ${committed}.`)
})

test.each(['a turn', '/compact'])('an abort while %s waits for the summarizer releases the lock', async (trigger) => {
  const fixture = await startFixture({
    window: 64_000,
    output: 1000,
    engine: 'stock',
    config: { auto: false },
    caps: [],
  })
  await fixture.runSteps(trigger === 'a turn' ? 19 : 8, createTextStep(200))
  await fixture.restart({ engine: 'plimsoll', config: {} })
  fixture.gateway.options.summarizer = () => (fixture.session.abort(), { fault: 'hang' })
  if (trigger === 'a turn') expect((await fixture.runSteps(5, 1)).kind).toBe('aborted')
  else expect((await fixture.session.runCommand('/compact')).text).toMatch(/cancelled/)
  expect(fixture.countCompactions().unclosed).toBe(0)

  fixture.gateway.options.summarizer = briefSummarizer
  expect(await fixture.runSteps(14, createTextStep(200))).toEqual(COMPLETED)
  expect(fixture.countCompactions().committed).toBeGreaterThan(0)
})

test('a compaction/start that a crash left unclosed does not block the resumed session', async () => {
  const fixture = await startFixture(SMALL_WINDOW)
  await fixture.runSteps(3, createTextStep(60))
  startCompaction(fixture)
  await fixture.restart()
  expect(await fixture.runSteps(20, createTextStep(60))).toEqual(COMPLETED)
  expect((await fixture.session.runCommand('/compact')).kind).toBe('success')
  expect(fixture.countCompactions()).toMatchObject({ failed: 0, unclosed: 1 })
})

test.each(['steer', 'followup', 'inject'])(
  'a message that arrives by %s during /compact is kept, and a second run is refused',
  async (method) => {
    const fixture = await startFixture()
    await fixture.runSteps(10, createTextStep(60))
    let secondResult
    fixture.gateway.options.summarizer = async (request) => {
      fixture.session.agent[method](fixture.session.createUserMessage('Also rename the queue.'))
      secondResult = await fixture.session.runCommand('/compact')
      return briefSummarizer(request)
    }
    expect((await fixture.session.runCommand('/compact')).kind).toBe('success')
    await fixture.session.agent.whenIdle()
    await fixture.runSteps(0, 0)
    expect(secondResult.kind).toBe('error')
    expect(fixture.countCompactions()).toEqual({ started: 1, committed: 1, failed: 0, unclosed: 0 })
    expect(fixture.gateway.last.step.messages.map(getMessageText)).toContain('Also rename the queue.')
  },
)

test('a message that arrives while a step waits for the summarizer is kept, within the limit', async () => {
  const fixture = await startFixture({ caps: [{ measure: 'messages', limit: 40 }], config: { maxMessages: 40 } })
  fixture.gateway.options.summarizer = (request) => {
    if (request.index === 0) fixture.session.agent.steer(fixture.session.createUserMessage('Also rename the queue.'))
    return briefSummarizer(request)
  }
  expect(await fixture.runSteps(8, () => createReadReply(1, 9))).toEqual(COMPLETED)
  expect(fixture.getLastRequestText()).toContain('Also rename the queue.')
  expect(fixture.gateway.listRejected()).toEqual([])
})
