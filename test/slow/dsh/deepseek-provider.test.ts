// DSH's default provider. It speaks the Messages API, and adds the unsent events of the session's log to each request
// as `dsh_session_log`, which no compaction shrinks.
import { expect, test } from 'vitest'
import {
  addReasoning,
  callRecall,
  COMPLETED,
  createDshFixture,
  createOpaqueMessageCap,
  expectCleanFolds,
} from '../../kit/dsh-fixture.ts'
import { runHeadlessTask, startHeadless } from '../../kit/dsh-headless.ts'
import { createReadReply, createTurnScript } from '../../kit/workload.ts'

const createSteps = (stepCount, lineCount) =>
  addReasoning(createTurnScript(stepCount, () => createReadReply(lineCount, 2)))

test('a stored session that failed at a message cap finishes a long turn, and its tools stay callable', async () => {
  const { gateway, home } = await createDshFixture('deepseek', {
    caps: [createOpaqueMessageCap(60)],
    script: createSteps(40, 5),
  })
  const { code, sessionId } = await runHeadlessTask(home, 'Check the source. The deploy color is heliotrope.')
  expect(code).toBe(1)

  await home.addPlimsoll('headless')
  const session = await startHeadless(home, { id: sessionId, resume: true })
  gateway.options.script = createSteps(60, 5)
  expect(await session.runTurn('Continue.')).toEqual(COMPLETED)
  expect(await callRecall(session, gateway, 'deploy color')).toContain('heliotrope')
  const { api, body } = gateway.last.step
  expect(api).toBe('anthropic')
  expect(body).toHaveProperty('dsh_session_log')
  // A deferred tool is callable only after a `tool_addition` block, which a fold removes.
  expect(body.tools.find(({ name }) => name === 'recall')).not.toHaveProperty('defer_loading')
  expectCleanFolds(home, sessionId)
})

test('a long turn finishes behind an undeclared byte cap, and the learned limit is close to it', async () => {
  const byteCap = 400_000
  const { gateway, home } = await createDshFixture('deepseek', {
    caps: [{ measure: 'bytes', limit: byteCap, reply: 'html-413' }],
    script: createSteps(60, 150),
  })
  await home.addPlimsoll('headless')
  expect(await runHeadlessTask(home, 'Check the source.')).toMatchObject({ code: 0 })
  const laterSteps = gateway.requests.slice(gateway.requests.findLastIndex(({ accepted }) => !accepted) + 1)
  expect(Math.max(...laterSteps.map(({ load }) => load.bytes))).toBeGreaterThan(byteCap / 2)
})

test('when `dsh_session_log` alone exceeds a byte cap, the error names the row to disable, and that works', async () => {
  const { gateway, home } = await createDshFixture('deepseek', { script: createSteps(30, 150) })
  const disabledLogRow = { id: 'session-log-deepseek', disabled: true }
  await home.addPlimsoll('headless')
  home.patchRows = [disabledLogRow]
  const { sessionId } = await runHeadlessTask(home, 'Check the source.')

  home.patchRows = []
  Object.assign(gateway.options, { caps: [{ measure: 'bytes', limit: 300_000, reply: 'html-413' }], script: undefined })
  const failure = await runHeadlessTask(home, 'Continue.', sessionId)
  expect(failure.code).toBe(1)
  expect(failure.stderr).toMatch(/dsh_session_log.*session-log-deepseek/s)

  home.patchRows = [disabledLogRow]
  expect(await runHeadlessTask(home, 'Continue.', sessionId)).toMatchObject({ code: 0 })
})
