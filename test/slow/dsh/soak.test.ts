import { expect, test } from 'vitest'
import { runSoak } from '../../../scripts/soak/run.ts'

test('a short soak leaves no session stuck, no log unreadable and no original lost', async () => {
  const report = await runSoak({ steps: 200, kills: 2, seed: 7 })
  expect(report.faults).toEqual([])
  expect(report.steps).toBeGreaterThanOrEqual(200)
  expect(report.turns.kill).toBe(2)
  expect(report.compactions).toBeGreaterThan(1)
  expect(Math.min(...report.pluginHeap), 'the heap snapshot shows the plugin retaining memory').toBeGreaterThan(0)
})
