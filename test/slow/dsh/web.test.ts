import { expect, test } from 'vitest'
import {
  callRecall,
  COMPLETED,
  createDshFixture,
  createOpaqueMessageCap,
  createTenMessageSteps,
  expectCleanFolds,
} from '../../kit/dsh-fixture.ts'
import { filterEvents } from '../../kit/dsh-log.ts'
import { startWeb } from '../../kit/dsh-web.ts'
import { configureFailure, REPORTED_FAILURES, runScriptedTurn } from '../../kit/reported-failures.ts'
import { getMessageText } from '../../kit/wire-messages.ts'
import { createReadReply, createTurnScript, generateSourceLines } from '../../kit/workload.ts'

const STOCK_SUMMARY_INSTRUCTION = 'You are now acting as a compaction engine'

test.for(REPORTED_FAILURES)(
  '$name: a session that stock DSH cannot continue finishes with Plimsoll',
  async (failure) => {
    const { gateway, home } = await createDshFixture({})
    configureFailure(failure, home, gateway)
    const stockServer = await startWeb(home)
    const stockSession = await stockServer.openSession()
    for (const turn of failure.turns) await runScriptedTurn(turn, gateway, stockSession.runTurn)
    expect((await runScriptedTurn(failure.nextTurn, gateway, stockSession.runTurn)).kind).toBe('error')
    await stockServer.stop()

    await home.addPlimsoll('web')
    const session = await (await startWeb(home)).openSession(stockSession.id)
    expect(await runScriptedTurn(failure.nextTurn, gateway, session.runTurn)).toEqual(COMPLETED)
    expect(gateway.listRejected()).toEqual([])
    expect(gateway.listAccepted('summary').length).toBeLessThanOrEqual(2)
  },
)

test("Plimsoll is the only engine that compacts, although each preset mounts stock DSH's", async () => {
  const summaryInstructions = []
  const { gateway, home } = await createDshFixture(
    { models: [{ contextWindow: 100_000, maxTokens: 2000 }] },
    {
      interceptRequest: ({ kind, messages }) =>
        void (kind === 'summary' && summaryInstructions.push(getMessageText(messages.at(-1)))),
      // These results are long enough for the stock pruner, and the stock threshold is below the one set here.
      script: createTurnScript(24, () => ({ ...createReadReply(200), text: generateSourceLines(300) })),
    },
  )
  await home.addPlimsoll('web')
  home.patchRows = [{ id: 'plimsoll', config: { thresholdRatio: 0.9 } }]
  const session = await (await startWeb(home)).openSession()

  expect(await session.runTurn('Check the source. The deploy color is heliotrope.')).toEqual(COMPLETED)
  expect((await session.runCommand('/compact')).text).toMatch(/^Compacted \d+/)
  expect(await callRecall(session, gateway, 'deploy color')).toContain('heliotrope')

  expectCleanFolds(home, session.id)
  expect(summaryInstructions.length).toBeGreaterThan(1)
  expect(summaryInstructions.filter((text) => text.startsWith(STOCK_SUMMARY_INSTRUCTION))).toEqual([])
  expect(JSON.stringify(filterEvents(home.readEvents(session.id), 'tool/result'))).not.toContain('pruned')
})

test('an undeclared cap is learned, and /compact reports an undeclared window', async () => {
  const { gateway, home } = await createDshFixture(
    {},
    { caps: [createOpaqueMessageCap(80)], script: createTenMessageSteps(20) },
  )
  await home.addPlimsoll('web')
  const session = await (await startWeb(home)).openSession()
  expect(await session.runTurn('Check the source.')).toEqual(COMPLETED)
  expect(gateway.listRejected('step').length).toBeLessThanOrEqual(2)
  expect((await session.runCommand('/compact')).text).toMatch(/contextWindow:/)
})

test('a session continues after a switch to a model whose window is smaller than its history', async () => {
  const smallWindow = 64_000
  const { gateway, home } = await createDshFixture(
    { models: [{ contextWindow: 1_000_000 }, { contextWindow: smallWindow, maxTokens: 8000 }] },
    { script: createTurnScript(8, () => ({ ...createReadReply(1), text: generateSourceLines(1000) })) },
  )
  await home.addPlimsoll('web')
  const session = await (await startWeb(home)).openSession()
  expect(await session.runTurn('Check the source.')).toEqual(COMPLETED)
  expect(gateway.last.step.load.tokens).toBeGreaterThan(110_000)

  await session.switchModel('mock-2')
  gateway.options.interceptRequest = ({ body, load }) =>
    body.model === 'mock-2' && load.tokens > smallWindow ? { status: 400, body: 'context length exceeded' } : undefined
  gateway.options.script = createTenMessageSteps(2)
  expect(await session.runTurn('Continue.')).toEqual(COMPLETED)
  expect(gateway.last.step.body.model).toBe('mock-2')
  expect(gateway.listRejected()).toEqual([])
})
