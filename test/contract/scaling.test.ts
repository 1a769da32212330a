import { expect, test } from 'vitest'
import { generateSourceText } from '../kit/workload.ts'
import { startManualHost } from './manual-host.ts'

test.each([
  ['folded', generateSourceText(1000), 'ok'],
  ['masked', 'Reading.', generateSourceText(3000)],
])('the log reads per step do not grow with a turn whose history is %s', async (_, text, output) => {
  const host = await startManualHost('0.2.1-rc.2', { config: { maxMessages: 60, summary: 'none' }, window: 16_000 })
  host.beginTurn('Never push to main.')
  const { eventAt } = Object.getPrototypeOf(host.session)
  let readCount = 0
  host.session.eventAt = function (seq) {
    readCount++
    return eventAt.call(this, seq)
  }
  async function countReads(stepCount) {
    readCount = 0
    for (let step = 0; step < stepCount; step++) {
      host.appendGroup(text, output)
      await host.sendRequest()
    }
    return readCount
  }
  const earlyReadCount = await countReads(100)
  await countReads(300)
  expect(await countReads(100)).toBeLessThan(earlyReadCount * 1.3)
  expect(host.countEvents('compaction/summary')).toBeGreaterThan(10)
})
