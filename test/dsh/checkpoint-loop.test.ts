import { expect, test } from 'vitest'
import { CHECKPOINT_LOOPS, runCheckpointLoop, UNANSWERED_CALL, countWastedSummaries } from '../kit/checkpoint-loops.ts'
import { generateSourceText } from '../kit/workload.ts'
import { getCheckpoints, countCompactionEvents, appendStockCheckpoint, startCompaction } from './stock-events.ts'
import { COMPLETED, findReductions, FULL_PROMPT, startFixture, getStepLoads, createTextStep } from './fixture.ts'

// The threshold is 5,000 tokens and the limit is 100,000, so a session can stay between them.
const LOW_THRESHOLD = { window: 100_000, output: 1000, config: { thresholdRatio: 0.05, minShadowedTokens: 0 } }

async function startWithLoneCheckpoint({ withEmptyMessage = false } = {}) {
  const fixture = await startFixture({
    ...LOW_THRESHOLD,
    script: () => (withEmptyMessage ? { reachesOutputLimit: true } : 'Done.'),
  })
  await fixture.session.runTurn('Hello.')
  appendStockCheckpoint(fixture, fixture.getSurface().slice(0, withEmptyMessage ? 1 : 2), generateSourceText(8000))
  expect(fixture.getSurface()).toHaveLength(withEmptyMessage ? 2 : 1)
  return fixture
}

test.each([
  ['a lone checkpoint', false],
  ['a checkpoint with an empty message', true],
])('%s is not compacted, by /compact or at the threshold', async (_, withEmptyMessage) => {
  const fixture = await startWithLoneCheckpoint({ withEmptyMessage })
  const before = countCompactionEvents(fixture)
  expect((await fixture.session.runCommand('/compact')).text).toMatch(/No compactable history/)

  const results = []
  fixture.host.ctx.on('agent/request', async ({ agent, signal }, next) => {
    for (let check = 0; check < 20; check++)
      results.push(await fixture.host.ctx.compaction.compactIfNeeded(agent, 'pressure', signal))
    return next()
  })
  await fixture.runSteps(0, 0, generateSourceText(40_000))
  expect(results).toEqual(Array(20).fill(null))
  expect(countCompactionEvents(fixture)).toBe(before)
  expect(fixture.countSummaryRequests()).toBe(0)
})

test('two checkpoints become one in one call', async () => {
  const fixture = await startFixture()
  for (const text of ['First.', 'Second.', 'Third.']) await fixture.session.runTurn(text)
  appendStockCheckpoint(fixture, fixture.getSurface().slice(0, 2), generateSourceText(8000))
  appendStockCheckpoint(fixture, fixture.getSurface().slice(1, 3), generateSourceText(7000))
  await fixture.session.runCommand('/compact')
  expect(getCheckpoints(fixture)).toHaveLength(1)
  expect(fixture.countSummaryRequests()).toBe(1)
})

test('a checkpoint followed by ordinary history compacts', async () => {
  const fixture = await startWithLoneCheckpoint()
  const [oldCheckpointSeq] = fixture.getSurface()
  await fixture.runSteps(8, createTextStep(60))
  expect(fixture.getSurface()).not.toContain(oldCheckpointSeq)
  expect(getCheckpoints(fixture)).toHaveLength(1)
})

test('a manual or overflow request fails on the lock even when there is nothing to compact', async () => {
  const fixture = await startWithLoneCheckpoint()
  const { compaction } = fixture.host.ctx
  const { signal } = new AbortController()
  startCompaction(fixture)
  expect(await fixture.session.runCommand('/compact')).toMatchObject({
    kind: 'error',
    text: expect.stringMatching(/active compaction/),
  })
  await expect(compaction.compactIfNeeded(fixture.session.agent, 'context-overflow', signal)).rejects.toMatchObject({
    code: 'busy',
  })
})

test.each(CHECKPOINT_LOOPS)('when $cause, the session shrinks and continues', async (loop) => {
  const fixture = await startFixture({
    version: loop === UNANSWERED_CALL ? '0.1.0-rc.8' : undefined,
    window: loop.window,
    persona: FULL_PROMPT,
  })
  const outcomes = await runCheckpointLoop(loop, fixture.session, fixture.gateway, 18)
  expect(outcomes).toEqual(outcomes.map(() => COMPLETED))
  expect(fixture.gateway.listRejected()).toEqual([])
  expect(fixture.countCompactions()).toMatchObject({ failed: 0, unclosed: 0 })
  expect(countWastedSummaries(fixture.gateway, fixture.countCompactions().committed)).toBe(0)

  const loads = getStepLoads(fixture, 'tokens')
  // While the newest user message takes most of the available budget, a compaction frees less.
  const steadyLoads = loads.slice(-18 * 11 - 1)
  const freed = findReductions(steadyLoads).map(({ from, to }) => (from - to) / (from - loads[0]))
  expect(freed.length).toBeGreaterThan(2)
  expect(Math.min(...freed)).toBeGreaterThan(0.35)
  expect(findReductions(loads).length - freed.length).toBeLessThanOrEqual(3)
})
