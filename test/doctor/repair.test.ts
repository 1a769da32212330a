// Real DSH 0.1.0-rc.8 writes these logs, and real 0.2.1-rc.2 migrates them.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { appendFileSync, chmodSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { runRecall } from '../../src/cli/commands/recall.ts'
import { renumberEvent } from '../../src/doctor/repair/renumber.ts'
import { readLines } from '../../src/dsh/log/lines.ts'
import { encodeFrame } from '../../src/dsh/log/zstd.ts'
import { bootHost, type HostOptions } from '../kit/dsh-in-process.ts'
import { compressLog, findLogPath, readStoredEvents } from '../kit/dsh-log.ts'
import { startGateway } from '../kit/gateway.ts'
import { findSharedData } from '../kit/shared-data.ts'
import { createReadReply, createTurnScript } from '../kit/workload.ts'
import { analyzeFile, captureCommand, captureDoctor, createTemporaryPath, getFindingKinds } from './harness.ts'
import { LogWriter } from './log-writer.ts'
import writeFileAtomic from 'write-file-atomic'

const OLD_VERSION = '0.1.0-rc.8'
const RELEASED_LOG = new URL('../stored/dsh-log-1-folded.jsonl', import.meta.url)

async function startHost(home: string, options: Partial<HostOptions> = {}) {
  const gateway = await startGateway({ script: createTurnScript(1, () => createReadReply(20, 3)) })
  const host = await bootHost({ gateway, home, engine: 'stock', models: [{ contextWindow: 500_000 }], ...options })
  onTestFinished(() => host.stop().then(gateway.close))
  return { ...host, gateway }
}

/** Resumes a stored session for one turn. The gateway rejects a request whose calls and results do not pair. */
async function resumeSession(home: string, id = 'session-1', options: Partial<HostOptions> = {}) {
  const host = await startHost(home, options)
  try {
    const session = await host.open({ id, resume: true })
    expect(await session.runTurn('Continue.')).toEqual({ kind: 'completed' })
    expect(host.gateway.listRejected()).toEqual([])
    return JSON.stringify(host.gateway.last.step.messages)
  } finally {
    await host.stop()
  }
}

const recallFromLog = async (path: string, query: string) =>
  (await captureCommand(() => runRecall(path, query, { page: '1' }))).stdout

function storeLog(home: string, project: string, id: string, content: Buffer): string {
  const path = join(home, 'sessions', project, id, 'session.jsonl.zstd')
  mkdirSync(dirname(path), { recursive: true })
  writeFileSync(path, content)
  return path
}

/** Repairs the only log under `home`, and checks the backup and that a second run changes nothing. */
async function expectRepair(home: string, expected: object) {
  const [{ file, backup, ...counts }] = JSON.parse(
    (await captureDoctor(home, { repair: true, json: true })).stdout,
  ).repairs
  expect(counts).toEqual(expected)
  expect(getFindingKinds(analyzeFile(backup))).toContain('migration-blocked')
  expect(analyzeFile(file).damage).toEqual([])
  const repaired = readFileSync(file)
  expect(await captureDoctor(home, { repair: true })).toMatchObject({ status: 0, stdout: '1 log needed no repair.\n' })
  expect(readFileSync(file).equals(repaired)).toBe(true)
  expect(readdirSync(dirname(file)).filter((name) => name.endsWith('.bak'))).toHaveLength(1)
}

/** Makes the scheduler throw for the call at `index`, after DSH has logged that call's start. */
function failStartedCall(ctx: any, index: number) {
  const schedulerKey = Object.getOwnPropertySymbols(ctx.tools).find((key) => ctx.tools[key]?.prepare)!
  const scheduler = ctx.tools[schedulerKey]
  const { prepare } = scheduler
  let callCount = 0
  scheduler.prepare = (call: unknown) => (callCount++ === index ? Promise.reject(new Error('failed')) : prepare(call))
}

describe('a log that DSH 0.2.1 refuses migrates after the repair', () => {
  test('with the fields of Plimsoll 0.1.0', async () => {
    const home = createTemporaryPath()
    const path = storeLog(home, '--workspace--', 'session-1', compressLog(readFileSync(RELEASED_LOG, 'utf8')))
    await expect(resumeSession(home)).rejects.toThrow('unexpected member "plimsoll"')
    const { plimsollFields } = analyzeFile(home).findings[0] as any
    const original = await recallFromLog(path, 'm48')
    expect(original).toContain('heliotrope')

    await expectRepair(home, { removedFields: plimsollFields, addedResults: 0 })
    expect(await resumeSession(home)).toContain('Never push to main.')
    expect(analyzeFile(home)).toMatchObject({ logVersion: 4, status: 'healthy', underPlimsoll: true })
    expect(await recallFromLog(findLogPath(home, 'session-1'), 'm48')).toBe(original)
  })

  test('with unanswered calls, started or not, inside a compacted range, at its end and after it', async () => {
    const home = createTemporaryPath()
    const host = await startHost(home, { version: OLD_VERSION, engine: 'plimsoll', config: { summary: 'none' } })
    const session = await host.open()
    const restartScript = () => (host.gateway.options.script = createTurnScript(1, () => createReadReply(60, 3)))
    await session.runTurn('Read the source.')
    await session.runTurnWithoutResults('Three calls never start.')
    restartScript()
    await session.runTurn('Read on.')
    failStartedCall(host.ctx, 1)
    await session.runTurn('The second call starts and fails.')
    const { nodes } = session.agent.session.surface
    restartScript()
    await session.runTurn('Remember the word marigold.')
    await host.ctx.compaction.compactRegion(
      nodes[0],
      nodes.findLast((seq: number) => session.getEvents()[seq].data.turn === 4),
      session.agent,
    )
    await session.runTurnWithoutResults('Three more never start.')
    await host.stop()
    await expect(resumeSession(home)).rejects.toThrow('unresolved tool call')

    const recallMessage = () => recallFromLog(findLogPath(home, 'session-1'), 'marigold')
    const original = await recallMessage()
    expect(original).toMatch(/^\[m\d+ user\]/)
    expect(await recallFromLog(dirname(findLogPath(home, 'session-1')), 'marigold')).toBe(original)
    vi.stubEnv('DSH_HOME', home)
    onTestFinished(() => void vi.unstubAllEnvs())
    expect(await recallFromLog('session-1', 'marigold')).toBe(original)
    await expectRepair(home, { removedFields: 0, addedResults: 8 })
    expect(await recallMessage()).toBe(original)
    const request = await resumeSession(home)
    expect(request).toContain('marigold')
    expect(await recallMessage()).toBe(original)
    expect(request.match(/was not started/g)).toHaveLength(3)
    expect(analyzeFile(home)).toMatchObject({ logVersion: 4, findings: [], surface: { checkpoints: 1 } })
  })

  test('with a crash and a fork after the unanswered call, and it still opens in DSH 0.1.0', async () => {
    const home = createTemporaryPath()
    const host = await startHost(home, { version: OLD_VERSION })
    const session = await host.open()
    await session.runTurnWithoutResults('Three calls never start.')
    host.gateway.options.script = createTurnScript(1, () => createReadReply(20))
    await session.runTurn('Read on.')
    const fork = host.ctx.sessions.fork(session.agent.session)
    await host.ctx.sessions.flush(fork)
    await host.stop()
    // On resume, DSH gives the interrupted call a result whose id contains its seq.
    const path = findLogPath(home, 'session-1')
    const text = [...readLines(path, Infinity)].map((line: any) => `${line.text}\n`)
    const lastCallIndex = text.findLastIndex((line) => line.startsWith('{"type":"tool/call"'))
    writeFileSync(path, compressLog(text.slice(0, lastCallIndex).join('')))
    await resumeSession(home, 'session-1', { version: OLD_VERSION })

    expect((await captureDoctor(home, { repair: true })).stdout.match(/^Repaired/gm)).toHaveLength(2)
    const { seq, data } = readStoredEvents(home, 'session-1').find(
      (event) => event.data.error?.code === 'TOOL_NOT_STARTED',
    )!
    expect(data.message.id).toMatch(new RegExp(`^interrupted-tool-result-.+-${seq}$`))
    await resumeSession(home, 'session-1', { version: OLD_VERSION })
    await resumeSession(home)
    await resumeSession(home, fork.id)
  })

  const sharedLogs = findSharedData('dsh/logs/0.1.0-rc.8')
  test.skipIf(!sharedLogs)("the loop report's session, which stock DSH wrote", async () => {
    const home = createTemporaryPath()
    const source = join(sharedLogs!, 'loop-orphan.jsonl.zstd')
    const { id } = analyzeFile(source)
    storeLog(home, '--home-dev-project--', id, readFileSync(source))
    await expect(resumeSession(home, id)).rejects.toThrow('unresolved tool call')
    await expectRepair(home, { removedFields: 0, addedResults: 1 })
    expect(await resumeSession(home, id)).toContain('was not started')
  })
})

test("renumbering changes the seqs in a title request's prompt, and not those in the user's text", () => {
  const createEvent = (messageSeq: number) => {
    const text = `Messages:\n${JSON.stringify([{ seq: messageSeq, text: '{"seq":7,' }])}`
    const data = { messageSeqs: [messageSeq], messages: [{ content: [{ type: 'text', text }] }] }
    return { type: 'session/title-llm-request', seq: messageSeq + 1, data }
  }
  expect(renumberEvent(createEvent(7), (seq) => seq + 2)).toEqual(createEvent(9))
})

describe('the log is left unchanged', () => {
  const createBlockedLog = () => new LogWriter().startTurn().completeStep({ results: 0 }).endTurn().completeTurns(2)

  async function expectRefusal(path: string, reason: RegExp) {
    const original = readFileSync(path)
    const names = readdirSync(dirname(path))
    expect(await captureDoctor(path, { repair: true })).toMatchObject({
      status: 1,
      stdout: expect.stringMatching(reason),
    })
    expect(readFileSync(path).subarray(0, original.length).equals(original)).toBe(true)
    expect(readdirSync(dirname(path))).toEqual(names)
  }

  test.runIf(process.platform === 'linux')('while a DSH process with that home runs', async () => {
    const home = createTemporaryPath()
    const path = createBlockedLog().save(join(home, 'sessions/project/id/session.jsonl.zstd'))
    writeFileSync(join(home, 'dsh'), 'console.log("ready"); process.stdin.resume()')
    const child = spawn(process.execPath, [join(home, 'dsh')], { env: { DSH_HOME: home } })
    onTestFinished(() => void child.kill())
    await once(child.stdout, 'data')
    await expectRefusal(path, new RegExp(`in use by DSH \\(pid ${child.pid}\\)`))
    const otherHomePath = createBlockedLog().save(createTemporaryPath('sessions/project/id/session.jsonl.zstd'))
    expect((await captureDoctor(otherHomePath, { repair: true })).status).toBe(0)
    child.kill()
    await once(child, 'close')
    expect((await captureDoctor(path, { repair: true })).status).toBe(0)
  })

  test.runIf(process.platform === 'linux')("while DSH 0.2.1 holds the session's lock", async () => {
    const home = createTemporaryPath()
    await (await (await startHost(home)).open()).runTurn('Hello.')
    const path = createBlockedLog().save(join(dirname(findLogPath(home, 'session-1')), 'session.jsonl.zstd'))
    await expectRefusal(path, new RegExp(`pid ${process.pid}`))
  })

  test('if it is appended to during the repair', async () => {
    const path = createBlockedLog().save(createTemporaryPath('session.jsonl'))
    const { sync } = writeFileAtomic
    using _ = vi.spyOn(writeFileAtomic, 'sync').mockImplementationOnce((...args) => {
      appendFileSync(path, '\n')
      sync(...args)
    })
    await expectRefusal(path, /changed during the repair/)
  })

  test('if the write fails', async () => {
    const { sync } = writeFileAtomic
    using _ = vi
      .spyOn(writeFileAtomic, 'sync')
      .mockImplementationOnce(sync)
      .mockImplementationOnce(() => {
        throw new Error('no space left on device')
      })
    await expectRefusal(createBlockedLog().save(createTemporaryPath('session.jsonl')), /no space left/)
  })

  test.each([
    ['in the middle', -2],
    ['at the end', -1],
  ])('if a frame %s is corrupt', async (_, index) => {
    const frames = createBlockedLog().serializeBatches().map(encodeFrame)
    const frame = frames.at(index)!
    frame[frame.length - 1]! ^= 1
    await expectRefusal(storeLog(createTemporaryPath(), 'project', 'id', Buffer.concat(frames)), /corrupt frame/)
  })

  test('but a truncated last write is dropped, and the backup has the same bytes and mode', async () => {
    const content = Buffer.concat(createBlockedLog().serializeBatches().map(encodeFrame)).subarray(0, -20)
    const path = storeLog(createTemporaryPath(), 'project', 'id', content)
    chmodSync(path, 0o600)
    const [{ backup }] = JSON.parse((await captureDoctor(path, { repair: true, json: true })).stdout).repairs
    expect(readFileSync(backup).equals(content)).toBe(true)
    expect([path, backup].map((file) => statSync(file).mode & 0o777)).toEqual([0o600, 0o600])
    expect(analyzeFile(path)).toMatchObject({ findings: [], damage: [] })
  })
})
