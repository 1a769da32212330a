// Controls: the workloads that Plimsoll is tested on must fail under stock DSH.
import { expect, test } from 'vitest'
import { CHECKPOINT_LOOPS, runCheckpointLoop } from '../../../kit/checkpoint-loops.ts'
import { createReadReply } from '../../../kit/workload.ts'
import { FULL_PROMPT, startFixture } from '../../../dsh/fixture.ts'

test('under stock, a message cap fails every later turn, and /compact too', async () => {
  const { runSteps, session, gateway } = await startFixture({
    engine: 'stock',
    caps: [{ measure: 'messages', limit: 200, reply: 'opaque' }],
  })
  expect((await runSteps(30, () => createReadReply(1, 9))).error.message).toMatch(/rewrite value/)
  expect((await runSteps(0, 0)).kind).toBe('error')
  expect((await session.runCommand('/compact')).kind).toBe('error')
  expect(gateway.listRejected('summary')).toHaveLength(1)
})

test.each(CHECKPOINT_LOOPS)('under stock 0.1.0, summaries are wasted when $cause', async (loop) => {
  const { session, gateway, countCompactions } = await startFixture({
    version: '0.1.0-rc.8',
    engine: 'stock',
    window: loop.window,
    persona: FULL_PROMPT,
  })
  await runCheckpointLoop(loop, session, gateway, 8)
  expect(countCompactions().failed).toBeGreaterThan(15)
})
