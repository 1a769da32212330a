import { expect, test } from 'vitest'
import { analyzeFile, captureDoctor, createTemporaryPath } from './harness.ts'
import { ATTEMPTS, createLoopReportLog, EVENT_COUNT, FAILED_RANGES, OVERFLOWS } from './loop-report-log.ts'

test("a log built to the loop report's figures reproduces its tables, on one screen", async () => {
  const path = createLoopReportLog().save(createTemporaryPath('session.jsonl.zstd'))
  const { events, turns, compactions, usage, findings, status } = analyzeFile(path)
  expect([events, turns.started, status]).toEqual([EVENT_COUNT, 119, 'dead'])
  expect(compactions).toMatchObject({
    started: 221,
    landed: 19,
    failed: 201,
    unclosed: 1,
    failedAtEqualSize: 180,
    wastedModelCalls: 198,
  })
  expect(compactions.failedByReason).toEqual({ 'not-smaller': 198, aborted: 3 })
  expect(Object.fromEntries(compactions.failedRanges.map(Object.values))).toMatchObject(FAILED_RANGES)
  expect(Object.fromEntries(compactions.attemptsByTurn.map(Object.values))).toMatchObject(ATTEMPTS)
  expect(Object.fromEntries(usage.overflows.map(Object.values))).toEqual(OVERFLOWS)
  expect(findings).toMatchObject([
    { kind: 'checkpoint-loop', cause: 'unanswered-call' },
    { kind: 'unanswered-call' },
    { kind: 'overflow', count: 6 },
    { kind: 'undeclared-window', confidence: 'certain' },
    { kind: 'unclosed-compaction', harmless: false, seqs: [240_311] },
    { kind: 'migration-blocked' },
  ])
  expect((await captureDoctor(path)).stdout.split('\n').length).toBeLessThanOrEqual(40)
})
