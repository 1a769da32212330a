import { join } from 'node:path'
import { expect, test } from 'vitest'
import { COMPLETED, createDshFixture } from '../../kit/dsh-fixture.ts'
import { countCompactions, filterEvents } from '../../kit/dsh-log.ts'
import { startWeb } from '../../kit/dsh-web.ts'
import { createReadReply, createTurnScript, generateSourceLines } from '../../kit/workload.ts'

test("web: after repeated internal errors, the preset's stock engine compacts, and no other", async () => {
  const { home } = await createDshFixture(
    { models: [{ contextWindow: 100_000, maxTokens: 2000 }] },
    { script: createTurnScript(16, () => ({ ...createReadReply(1), text: generateSourceLines(130) })) },
  )
  await home.addPlimsoll('web')
  home.patchRows = [
    { id: 'plimsoll', config: { maxMessages: 12 } },
    { insert: [{ id: 'failing-append', name: join(import.meta.dirname, 'failing-append.ts') }] },
  ]
  const server = await startWeb(home)
  const session = await server.openSession()
  expect(await session.runTurn('Check the source.')).toEqual(COMPLETED)
  expect(server.getStderr().match(/injected fault/g)).toHaveLength(1)
  expect(server.getStderr()).toContain('compaction-basic compacts instead')
  expect(countCompactions(home.readEvents(session.id))).toEqual({ started: 1, committed: 1, failed: 0, unclosed: 0 })

  expect((await session.runCommand('/compact')).kind).toBe('success')
  expect(await session.runTurn('Continue.')).toEqual(COMPLETED)
  const checkpoints = filterEvents(home.readEvents(session.id), 'user/message').filter(
    ({ surfaceOp }) => surfaceOp !== 'append',
  )
  expect(checkpoints.length).toBeGreaterThan(1)
  for (const { data } of checkpoints) expect(JSON.stringify(data.content)).toContain('<compacted-summary>')
})
