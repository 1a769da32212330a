// DSH with its own compaction and no plugin, behind the proxy. Only its base URL is changed.
import { expect, onTestFinished, test } from 'vitest'
import { bootHost } from '../kit/dsh-in-process.ts'
import { createReadReply, createTurnScript } from '../kit/workload.ts'
import { openAdapter, startStrictGateway } from './adapters.ts'

async function openSessionBehindProxy(limit, api = 'openai-completions') {
  const gateway = await startStrictGateway({ caps: [{ measure: 'messages', limit, reply: 'opaque' }] })
  const { origin } = await openAdapter('proxy', gateway.origin)
  const proxiedGateway = { ...gateway, origin, url: `${origin}/v1` }
  const models = [{ contextWindow: 1_000_000 }]
  const host = await bootHost({ gateway: proxiedGateway, engine: 'stock', models, provider: { api } })
  onTestFinished(() => host.stop())
  const session = await host.open()
  const runSteps = (stepCount, callCount) => {
    gateway.options.script = createTurnScript(stepCount, () => createReadReply(1, callCount))
    return session.runTurn('Continue.')
  }
  return { gateway, session, runSteps }
}

test('stock DSH passes 2,057 messages behind the cap of 2,047 with no rejection', async () => {
  const { gateway, session, runSteps } = await openSessionBehindProxy(2047)
  expect(await runSteps(43, 49)).toEqual({ kind: 'completed' })
  expect([...session.agent.session.surface.nodes].length).toBeGreaterThan(2057)
  expect(gateway.listRejected()).toEqual([])
})

test.each([
  [100, 'openai-completions'],
  [93, 'openai-responses'],
  [107, 'anthropic-messages'],
])('an undeclared cap of %i costs stock DSH no error, and at most 4 rejections, over %s', async (cap, api) => {
  const { gateway, runSteps } = await openSessionBehindProxy(cap, api)
  for (let turn = 0; turn < 6; turn++) expect(await runSteps(20, 1 + (turn % 3))).toEqual({ kind: 'completed' })
  expect([1, 2, 3, 4]).toContain(gateway.listRejected().length)
})
