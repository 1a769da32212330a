import { expect, test } from 'vitest'
import { simulateSession } from '../../bench/limits/session.ts'

test.each([0.05, 0.1, 0.2])(
  'at a noise rate of %d, real limits are learned and every false one expires within 15 minutes',
  async (rate) => {
    const results = []
    for (let seed = 1; seed <= 15; seed++) results.push(...(await simulateSession(seed, rate)))
    expect(results.filter(({ hasRealLimit }) => hasRealLimit).length).toBeGreaterThan(15)
    expect(results.filter((each) => each.isLearned !== each.hasRealLimit || each.falseLimitMs > 900_000)).toEqual([])
  },
)
