import { createRequire } from 'node:module'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { countWastedSummaries, PINNED_TAIL, runCheckpointLoop, UNDERCOUNT } from '../../kit/checkpoint-loops.ts'
import {
  callRecall,
  COMPLETED,
  createDshFixture,
  createOpaqueMessageCap,
  createTenMessageSteps,
  expectCleanFolds,
  MILLION_TOKEN_ROUTE,
} from '../../kit/dsh-fixture.ts'
import { runHeadlessTask, startHeadless } from '../../kit/dsh-headless.ts'
import { getHostDirectory } from '../../kit/dsh-host.ts'
import { countCompactions } from '../../kit/dsh-log.ts'
import { configureFailure, MESSAGE_CAP, runScriptedTurn } from '../../kit/reported-failures.ts'
import { getMessageText } from '../../kit/wire-messages.ts'
import { createReadReply, createTurnScript, generateSourceLines } from '../../kit/workload.ts'

const createVerboseStep = () => ({ ...createReadReply(1), text: generateSourceLines(1000) })

test('a new session passes the cap of 2,047 messages with no rejection, and serves /compact and /plimsoll', async () => {
  const { gateway, home } = await createDshFixture({})
  configureFailure(MESSAGE_CAP, home, gateway)
  await home.addPlimsoll('headless')
  const [turn] = MESSAGE_CAP.turns
  const { code, stderr, sessionId } = await runScriptedTurn(turn, gateway, (prompt) => runHeadlessTask(home, prompt))
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' })
  expect(gateway.listAccepted('step')).toHaveLength(turn.stepCount + 1)

  const session = await startHeadless(home, { id: sessionId, resume: true })
  expect((await session.runCommand('/compact')).text).toMatch(/^Compacted \d+/)
  expect((await session.runCommand('/plimsoll')).text).toMatch(/messages.*1,600/)
  gateway.options.script = createTenMessageSteps(1)
  expect(await session.runTurn('Continue.')).toEqual(COMPLETED)
  expect(gateway.listRejected()).toEqual([])
})

test('each checkpoint loop finishes every turn with no wasted summary request', async () => {
  const { gateway, home } = await createDshFixture({})
  await home.addPlimsoll('headless')
  for (const [index, loop] of [PINNED_TAIL, UNDERCOUNT].entries()) {
    home.route = { models: [{ contextWindow: loop.window }] }
    gateway.requests.length = 0
    const session = await startHeadless(home, { id: `loop-${index}` })
    const outcomes = await runCheckpointLoop(loop, session, gateway, 8)
    await session.stop()
    const { committed, failed, unclosed } = countCompactions(home.readEvents(`loop-${index}`))
    expect(outcomes, `when ${loop.cause}`).toEqual(outcomes.map(() => COMPLETED))
    expect({ failed, unclosed, rejected: gateway.listRejected() }).toEqual({ failed: 0, unclosed: 0, rejected: [] })
    expect(countWastedSummaries(gateway, committed), `when ${loop.cause}`).toBe(0)
  }
})

test('a session killed during a stock summary resumes, and reports its undeclared window once', async () => {
  const { gateway, home } = await createDshFixture({}, { script: createTurnScript(30, createVerboseStep) })
  const stockSession = await startHeadless(home)
  gateway.options.summarizer = async () => {
    while (countCompactions(home.readEvents()).unclosed === 0) await sleep(100)
    await stockSession.stop('SIGKILL')
    return { fault: 'hang' }
  }
  await expect(stockSession.runTurn('Check the source.')).rejects.toThrow(/SIGKILL/)

  await home.addPlimsoll('headless')
  const session = await startHeadless(home, { resume: true })
  Object.assign(gateway.options, { script: createTurnScript(14, createVerboseStep), summarizer: undefined })
  expect(await session.runTurn('Continue.')).toEqual(COMPLETED)
  expect(countCompactions(home.readEvents()).committed).toBeGreaterThan(1)
  expect((await session.runCommand('/compact')).text).toMatch(/contextWindow:.*cordis\.patch\.yml/s)
  expect(await session.runTurn('Continue.')).toEqual(COMPLETED)
  expect(session.getStderr().match(/contextWindow:/g)).toHaveLength(1)
  expect(JSON.stringify(gateway.last.step.body.messages)).not.toContain('contextWindow')
})

test("a user's patch configures the plugin, a misspelled key is named, and stock DSH still opens the log", async () => {
  const { gateway, home } = await createDshFixture(MILLION_TOKEN_ROUTE, { caps: [createOpaqueMessageCap(150)] })
  await home.addPlimsoll('headless')
  home.patchRows = [{ id: 'plimsoll', config: { maxMesages: 150 } }]
  const misconfigured = await startHeadless(home)
  expect(await misconfigured.runTurn('Hello.')).toEqual(COMPLETED)
  expect(await misconfigured.runCommand('/compact'), 'a compaction engine is mounted').toHaveProperty('text')
  await misconfigured.stop()
  expect(misconfigured.getStderr()).toMatch(/maxMesages.*maxMessages/)

  home.patchRows = [{ id: 'plimsoll', config: { maxMessages: 150 } }]
  gateway.options.script = createTenMessageSteps(20)
  const { code, sessionId } = await runHeadlessTask(home, 'Check the source.')
  expect(code).toBe(0)

  home.patchRows = [
    { id: 'plimsoll', disabled: true },
    { id: 'compaction-basic', disabled: false },
  ]
  gateway.options.script = undefined
  expect(await runHeadlessTask(home, 'Continue.', sessionId)).toMatchObject({ code: 0 })
  expect(gateway.listRejected()).toEqual([])
})

test('a subagent is compacted in its own session, and its report reaches the parent', async () => {
  const delegation = { name: 'subagent', arguments: { description: 'Check the source', prompt: 'Check every line.' } }
  const childSteps = createTenMessageSteps(20)
  let parentRequestCount = 0
  const parentMessages = []
  const script = async (request) => {
    if (!request.messages.some((message) => getMessageText(message).includes('Delegate the check.'))) {
      const reply = await childSteps(request)
      return typeof reply === 'string' ? 'Line 42 is wrong.' : reply
    }
    parentMessages.push(...request.messages)
    return parentRequestCount++ === 0 ? { calls: [delegation] } : 'Done.'
  }
  const { gateway, home } = await createDshFixture(MILLION_TOKEN_ROUTE, { caps: [createOpaqueMessageCap(80)], script })
  await home.addPlimsoll('headless')
  home.patchRows = [{ id: 'plimsoll', config: { maxMessages: 80 } }]
  const { code, sessionId } = await runHeadlessTask(home, 'Delegate the check.')

  expect(code).toBe(0)
  expect(gateway.listRejected()).toEqual([])
  expect(parentMessages.map(getMessageText).join('\n')).toContain('Line 42 is wrong.')
  const childIds = home.listSessionIds().filter((id) => id !== sessionId)
  expect(childIds).toHaveLength(1)
  expectCleanFolds(home, childIds[0])
  expect(countCompactions(home.readEvents(sessionId)).started).toBe(0)
})

test('a session that reads more images than the provider accepts finishes, and always sees the newest', async () => {
  const imageCount = 14
  const { gateway, home } = await createDshFixture(MILLION_TOKEN_ROUTE, {
    caps: [{ measure: 'images', limit: 5 }],
    script: createTurnScript(imageCount, (index) => ({
      calls: [{ name: 'read_image', arguments: { file_path: `image-${index}.png` } }],
    })),
  })
  const sharp = createRequire(join(getHostDirectory(home.installation.version), 'package.json'))('sharp')
  for (let index = 0; index < imageCount; index++) {
    const create = { width: 64, height: 64, channels: 3, background: { r: 10 * index, g: 0, b: 0 } }
    await sharp({ create }).toFile(join(home.workspace, `image-${index}.png`))
  }
  await home.addPlimsoll('headless')
  const session = await startHeadless(home)

  expect(await session.runTurn('Compare the images.')).toEqual(COMPLETED)
  expect(gateway.listRejected('step')).toHaveLength(1)
  const [, ...stepsWithImages] = gateway.listAccepted('step')
  expect(stepsWithImages.map(({ load }) => load.images > 0)).toEqual(Array(imageCount).fill(true))
  expect(await callRecall(session, gateway, 'image-0.png')).toMatch(/m\d+/)
})
