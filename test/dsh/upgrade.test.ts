// DSH migrates a log when a later version resumes it, and renumbers its events.
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { readLog } from '../../src/dsh/log/reader.ts'
import { readOriginalMessages } from '../../src/dsh/session/originals.ts'
import { callRecall } from '../kit/dsh-fixture.ts'
import { compressLog, findLogPath } from '../kit/dsh-log.ts'
import { generateSourceLines } from '../kit/workload.ts'
import { COMPLETED, createTextStep, SMALL_WINDOW, startFixture, type Fixture } from './fixture.ts'
import { getCheckpoints } from './stock-events.ts'

/** Runs steps whose results are large enough to be masked, and start with `report <number>`. */
function runReportSteps(fixture: Fixture, firstNumber: number) {
  fixture.host.addTool('read_file', ({ number }) => `report ${number}\n${generateSourceLines(100)}`)
  return fixture.runSteps(12, (index) => {
    const number = firstNumber + index
    return {
      calls: [{ name: 'read_file', id: `report_${number}`, arguments: { number, path: `report-${number}.txt` } }],
    }
  })
}

/** Returns the handle that each stub in the log cites, with the first line of the result that it replaced. */
function listStubs({ getEvents }: Fixture): [handle: string, firstLine: string][] {
  return getEvents()
    .filter(({ type, surfaceOp }) => type === 'tool/result' && surfaceOp !== 'append')
    .map(({ data }) => JSON.stringify(data.message))
    .filter((json) => json.includes('report_'))
    .map((json) => [/recall (m\d+)/.exec(json)[1], `report ${/report_(\d+)/.exec(json)[1]}\n`])
}

async function expectStubsToResolve(fixture: Fixture): Promise<void> {
  const stubs = listStubs(fixture)
  for (const [handle, firstLine] of [stubs[0], stubs.at(-1)])
    expect(await callRecall(fixture.session, fixture.gateway, handle)).toContain(firstLine)
  const { events } = readLog(findLogPath(join(fixture.home, 'sessions'), 'session-1'), { onDamage: expect.unreachable })
  const originals = new Map(
    readOriginalMessages(events, expect.unreachable).map((message) => [`m${message.id}`, message]),
  )
  for (const [handle, firstLine] of stubs) expect(originals.get(handle).parts[0].text).toContain(firstLine)
}

test('a session compacted on DSH 0.1.0 migrates, and keeps its handles, user text, summary and status', async () => {
  const fixture = await startFixture({ ...SMALL_WINDOW, version: '0.1.0-rc.8', config: { summary: 'none' } })
  await runReportSteps(fixture, 0)
  await fixture.restart({ config: {} })
  await fixture.runSteps(3, createTextStep(100), 'Port the parser.')
  await fixture.session.runCommand('/compact')
  const listCompactions = async () => (await fixture.session.runCommand('/plimsoll')).text.split('newest first:')[1]
  const compactions = await listCompactions()
  expect(compactions).toMatch(/folded \d+ messages of about [\d,]+ tokens into [\d,]+ tokens, with a new summary/)
  const eventCount = fixture.getEvents().length

  await fixture.restart({ version: '0.2.1-rc.2' })
  expect(fixture.getEvents().length).toBeLessThan(eventCount)
  expect(await listCompactions()).toBe(compactions)
  const summary = /Handover note \d+/.exec(getCheckpoints(fixture)[0])[0]
  expect(await fixture.runSteps(12, createTextStep(100), 'Now the tests.')).toEqual(COMPLETED)
  expect(getCheckpoints(fixture)).toEqual([expect.stringContaining(summary)])
  expect(getCheckpoints(fixture)[0].split('Port the parser.')).toHaveLength(2)
  await expectStubsToResolve(fixture)
})

test("release 0.1.0's handles survive a migration, and new handles do not collide with them", async () => {
  const fixture = await startFixture({ ...SMALL_WINDOW, config: { summary: 'none' } })
  const storedLog = readFileSync(new URL('../stored/dsh-log-1-stubs.jsonl', import.meta.url), 'utf8')
  await fixture.runSteps(0, 0)
  const directory = join(findLogPath(join(fixture.home, 'sessions'), 'session-1'), '..')
  await fixture.restart({
    setup() {
      rmSync(directory, { recursive: true })
      mkdirSync(directory)
      writeFileSync(join(directory, 'session.jsonl.zstd'), compressLog(storedLog))
    },
  })
  const storedStubCount = listStubs(fixture).length
  expect(storedStubCount).toBeGreaterThan(2)
  await expectStubsToResolve(fixture)

  await runReportSteps(fixture, 100)
  await fixture.restart()
  expect(listStubs(fixture).length).toBeGreaterThan(storedStubCount)
  await expectStubsToResolve(fixture)
})
