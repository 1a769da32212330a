import { expect, test, vi } from 'vitest'
import { importFromHost } from '../kit/dsh-host.ts'
import { filterEvents } from '../kit/dsh-log.ts'
import { getMessageText } from '../kit/wire-messages.ts'
import { getCheckpoints } from './stock-events.ts'
import { COMPLETED, SMALL_WINDOW, startFixture, createTextStep } from './fixture.ts'

test("/compact writes the host's four events, with the same ids and the host's token count", async () => {
  const fixture = await startFixture()
  await fixture.runSteps(6, createTextStep(60))
  const { session } = fixture.session.agent
  const estimates = new Map(fixture.host.ctx.tokenMeter.measure(session).nodes.map(({ seq, tokens }) => [seq, tokens]))
  const { sourceEventSeq } = await fixture.session.runCommand('/compact')

  const [start, summary, checkpoint, end] = fixture.getEvents().slice(sourceEventSeq - 1)
  expect([start.type, summary.type, checkpoint.type, end.type]).toEqual([
    'compaction/start',
    'compaction/summary',
    'user/message',
    'compaction/end',
  ])
  const ids = { compactionId: start.data.compactionId, sourceCommandId: expect.any(String) }
  for (const fields of [start.data, summary.data, checkpoint.data.source, end.data]) expect(fields).toMatchObject(ids)
  expect(summary.data.shadowedTokenCount).toBe(
    summary.data.shadowedSeqs.reduce((sum, seq) => sum + estimates.get(seq), 0),
  )
  expect(getCheckpoints(fixture)).toHaveLength(1)
})

test('compactRegion folds only the given range, and refuses one that separates a call from its result', async () => {
  const fixture = await startFixture()
  await fixture.runSteps(6, createTextStep(60))
  const nodes = fixture.getSurface()
  const results = []
  const removeListener = fixture.host.ctx.on('agent/pre-step', async ({ agent, signal }, next) => {
    removeListener()
    for (const last of [5, 6])
      results.push(
        await fixture.host.ctx.compaction.compactRegion(nodes[3], nodes[last], agent, signal).catch((error) => error),
      )
    return next()
  })
  expect(await fixture.runSteps(0, 0)).toEqual(COMPLETED)
  expect(results[0]).toBeInstanceOf(Error)
  expect(results[1].shadowedSeqs).toEqual(nodes.slice(3, 7))
  expect(fixture.getSurface().filter((seq) => nodes.includes(seq))).toEqual(nodes.toSpliced(3, 4))
})

test("a session that stock compacted continues, and stock's summary is not lost", async () => {
  const fixture = await startFixture({
    ...SMALL_WINDOW,
    engine: 'stock',
    summarizer: () => '## Goal\n- Migrate the zebra cluster.',
  })
  await fixture.runSteps(6, createTextStep(60))
  await fixture.session.runCommand('/compact')
  fixture.gateway.options.summarizer = undefined
  await fixture.restart({ engine: 'plimsoll', config: { summary: 'none' } })
  expect(await fixture.runSteps(30, createTextStep(60))).toEqual(COMPLETED)
  expect(getCheckpoints(fixture)).toEqual([expect.stringContaining('Migrate the zebra cluster')])
})

test("two sessions that run at once each keep their own user text and neither sees the other's", async () => {
  const fixture = await startFixture(SMALL_WINDOW)
  const steps = { alpha: [], omega: [] }
  fixture.gateway.options.script = ({ messages }) => {
    const names = Object.keys(steps).filter((name) =>
      messages.some((message) => getMessageText(message).includes(`project ${name}`)),
    )
    return steps[names[0]].push(names) > 30 ? 'Done.' : createTextStep(60)()
  }
  const other = await fixture.host.open({ id: 'session-2' })
  expect(
    await Promise.all([fixture.session.runTurn('Tidy project alpha.'), other.runTurn('Tidy project omega.')]),
  ).toEqual([COMPLETED, COMPLETED])
  expect(steps).toEqual({ alpha: Array(31).fill(['alpha']), omega: Array(31).fill(['omega']) })
})

test('on a DSH that it does not recognize, Plimsoll logs a notice and stock compacts', async () => {
  // A host whose sessions are made in a way that no known version uses.
  const { Session } = await importFromHost('dsh-session')
  const fixture = await startFixture({ ...SMALL_WINDOW, engine: 'stock' })
  await fixture.runSteps(1, 1)
  const create = vi.spyOn(Session, 'create').mockImplementationOnce(() => ({}))
  await fixture.restart({ engine: 'plimsoll' })
  create.mockRestore()

  expect(fixture.getNotices().join('')).toMatch(/not recognized.*compaction-basic/s)
  expect(await fixture.runSteps(6, createTextStep(60))).toEqual(COMPLETED)
  await fixture.session.runCommand('/compact')
  expect(getCheckpoints(fixture)).toEqual([expect.stringContaining('<compacted-summary>')])
  expect(JSON.stringify(filterEvents(fixture.getEvents(), 'user/message'))).not.toMatch(/plimsoll/i)
})
