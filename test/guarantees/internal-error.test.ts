// Guarantee 10, with a planner that throws.
// oxlint-disable vitest/valid-expect -- The second argument of `expect` names the failing sample.
import { expect, test, vi } from 'vitest'
import { createFetch } from '../../src/index.ts'
import { getRequestPath } from '../http/histories.ts'
import { CONFIGURATIONS, sampleSessions } from './sessions.ts'

const planner = vi.hoisted(() => ({ errorCount: 0 }))
vi.mock('../../src/core/planner/plan.ts', () => ({
  draftCompaction({ messages }) {
    planner.errorCount++
    throw new TypeError(`cannot plan ${messages[0].parts[0].text}`)
  },
}))

test.each(CONFIGURATIONS)(
  '10: $api, recall tool offered: $offersRecall: an internal error sends the original, and is logged once without its text',
  async (configuration) => {
    for (const { settings, requests } of await sampleSessions(configuration, 2)) {
      const logLines = []
      let sentText
      const fetch = async (_, { body }) => ((sentText = body), Response.json({}))
      const wrappedFetch = createFetch({ ...settings, fetch, log: (line) => logLines.push(line) })
      planner.errorCount = 0
      for (const { body, label } of requests.slice(0, 12)) {
        const url = `http://provider.invalid/v1${getRequestPath(configuration.api, { model: 'm' })}`
        const { status } = await wrappedFetch(url, { method: 'POST', body: JSON.stringify(body, null, 1) })
        expect([status, sentText === JSON.stringify(body, null, 1)], label).toEqual([200, true])
      }
      expect(planner.errorCount).toBeGreaterThan(1)
      expect(logLines).toEqual([expect.stringContaining('TypeError')])
      expect(logLines[0]).not.toContain('cannot plan')
    }
  },
)
