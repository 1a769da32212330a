// DSH 0.1.0-rc.8, and the upgrade of its sessions to 0.2.1-rc.2, which renumbers their events.
import { execFile } from 'node:child_process'
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { expect, test } from 'vitest'
import { countWastedSummaries, runCheckpointLoop, UNANSWERED_CALL } from '../../kit/checkpoint-loops.ts'
import { DSH_0_1_0, DSH_EXECUTABLE, DSH_UNPACKED } from '../../kit/dsh-cli.ts'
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
import { compressLog, countCompactions } from '../../kit/dsh-log.ts'
import { startWeb } from '../../kit/dsh-web.ts'
import { getMessageText } from '../../kit/wire-messages.ts'
import { createReadReply, createTurnScript } from '../../kit/workload.ts'

const SESSION_ID = 'session-1'
const FINDING = 'The deploy color is heliotrope.'

/** Runs the installed `plimsoll` command of the headless profile. */
function runPlimsoll(home, args) {
  const command = join(home.path, 'profiles/headless/node_modules/plimsoll/dist/cli.js')
  return promisify(execFile)(process.execPath, [command, ...args], { env: { PLIMSOLL_HOME: home.plimsollHome } })
}

/** Stores a session that Plimsoll 0.1.0 folded on DSH 0.1.0-rc.8. Its log has that release's own fields. */
function storeReleasedLog(home) {
  const directory = join(home.path, 'sessions', `-${home.workspace.replaceAll('/', '-')}--`, SESSION_ID)
  const log = readFileSync(join(import.meta.dirname, '../../stored/dsh-log-1-folded.jsonl'), 'utf8')
  mkdirSync(directory, { recursive: true })
  writeFileSync(join(directory, 'session.jsonl.zstd'), compressLog(log.replace('/workspace', home.workspace)))
}

test('web: a session that failed at a message cap under stock DSH finishes, and serves /compact', async () => {
  const { gateway, home } = await createDshFixture(MILLION_TOKEN_ROUTE, {
    caps: [createOpaqueMessageCap(80)],
    script: createTenMessageSteps(20),
  })
  home.installation = DSH_0_1_0
  const stockServer = await startWeb(home)
  const stockSession = await stockServer.openSession()
  expect((await stockSession.runTurn('Check the source.')).kind).toBe('error')
  await stockServer.stop()

  await home.addPlimsoll('web')
  const session = await (await startWeb(home)).openSession(stockSession.id)
  gateway.options.script = createTenMessageSteps(20)
  expect(await session.runTurn('Continue.')).toEqual(COMPLETED)
  expectCleanFolds(home, session.id)
  expect((await session.runCommand('/compact')).text).toMatch(/^Compacted \d+/)
})

test('headless: a handle opens the same message before and after an upgrade of DSH', async () => {
  const { gateway, home } = await createDshFixture(MILLION_TOKEN_ROUTE, {
    caps: [createOpaqueMessageCap(80)],
    script: createTurnScript(20, (index) => ({ ...createReadReply(1, 9), text: index === 3 ? FINDING : undefined })),
  })
  home.installation = DSH_0_1_0
  await home.addPlimsoll('headless')
  let session = await startHeadless(home)
  expect(await session.runTurn('Check the source.')).toEqual(COMPLETED)
  expectCleanFolds(home)
  const [handle] = /\bm\d+/.exec(await callRecall(session, gateway, 'heliotrope'))
  const original = await callRecall(session, gateway, handle)
  expect(original).toContain(FINDING)
  await session.stop()

  for (const installation of [DSH_UNPACKED, DSH_EXECUTABLE]) {
    home.installation = installation
    session = await startHeadless(home, { resume: true })
    expect(await callRecall(session, gateway, handle)).toBe(original)
    gateway.options.script = createTenMessageSteps(10)
    expect(await session.runTurn('Continue.')).toEqual(COMPLETED)
    await session.stop()
  }
  expectCleanFolds(home)
  const logPaths = home.findLogs(SESSION_ID)
  expect(logPaths).toHaveLength(2)
  for (const path of logPaths) expect((await runPlimsoll(home, ['recall', path, handle])).stdout).toContain(FINDING)
})

test('headless: a log that Plimsoll 0.1.0 folded migrates after `doctor --repair`, and its handles resolve', async () => {
  const { gateway, home } = await createDshFixture(MILLION_TOKEN_ROUTE)
  home.installation = DSH_UNPACKED
  await home.addPlimsoll('headless')
  storeReleasedLog(home)
  const [logPath] = home.findLogs(SESSION_ID)
  expect((await runPlimsoll(home, ['recall', logPath, 'm48'])).stdout).toContain(FINDING)
  expect((await runHeadlessTask(home, 'Continue.', SESSION_ID)).stderr).toContain('unexpected member "plimsoll"')

  await runPlimsoll(home, ['doctor', logPath, '--repair'])
  const session = await startHeadless(home, { resume: true })
  expect(await session.runTurn('Continue.')).toEqual(COMPLETED)
  const requestText = gateway.last.step.messages.map(getMessageText).join('\n')
  const [, ruleHandle] = /(m\d+): Never push/.exec(requestText)
  const [, findingHandle] = /heliotrope\. \((m\d+)\)/.exec(requestText)
  expect(await callRecall(session, gateway, ruleHandle)).toContain('Never push to main.')
  expect(await callRecall(session, gateway, findingHandle)).toContain(FINDING)
})

test('headless: a session with a call that has no result does not loop, and migrates after `doctor --repair`', async () => {
  const { gateway, home } = await createDshFixture({ models: [{ contextWindow: UNANSWERED_CALL.window }] })
  home.installation = DSH_0_1_0
  await home.addPlimsoll('headless')
  const session = await startHeadless(home)
  const outcomes = await runCheckpointLoop(UNANSWERED_CALL, session, gateway, 8)
  await session.stop()
  expect(outcomes).toEqual(outcomes.map(() => COMPLETED))
  const { committed, failed, unclosed } = countCompactions(home.readEvents())
  expect({ failed, unclosed, wasted: countWastedSummaries(gateway, committed) }).toEqual({
    failed: 0,
    unclosed: 0,
    wasted: 0,
  })

  home.installation = DSH_UNPACKED
  expect((await runHeadlessTask(home, 'Continue.', SESSION_ID)).stderr).toContain('unresolved tool call')
  await runPlimsoll(home, ['doctor', home.path, '--repair'])
  expect(await runHeadlessTask(home, 'Continue.', SESSION_ID)).toMatchObject({ code: 0 })
  expect(gateway.listRejected()).toEqual([])
})
