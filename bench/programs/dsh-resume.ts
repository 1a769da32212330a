// Resumes a stored session in DSH's agent loop, and times the engine through a turn that needs no compaction.
import { bootHost } from '../../test/kit/dsh-in-process.ts'
import { createCharacterCounter, startGateway } from '../../test/kit/gateway.ts'
import { createReadReply, createTurnScript } from '../../test/kit/workload.ts'
import { median } from '../harness/statistics.ts'
import { startListenerTimer } from './listener-timer.ts'

const STEP_COUNT = 30

// Without `libraryUrl`, the engine is DSH's own.
const { libraryUrl, home, models } = JSON.parse(process.argv[2]!)
const script = createTurnScript(STEP_COUNT, () => createReadReply(30))
const gateway = await startGateway({ script, count: createCharacterCounter(1) })
const engineOptions = libraryUrl
  ? { engine: (await import(libraryUrl)).default, config: { maxMessages: 4000 } }
  : { engine: 'stock' }
const host = await bootHost({ gateway, home, models, ...engineOptions })

const takeElapsedMs = startListenerTimer(host.ctx)
const durations: number[] = []
host.ctx.on('session/event', (_session: unknown, { type }: { type: string }) => {
  if (type === 'step/end') durations.push(takeElapsedMs())
})
const { agent, runTurn } = await host.open({ resume: true })
const outcome = await runTurn('Continue.')
if (outcome.kind !== 'completed') throw new Error(`the turn failed: ${JSON.stringify(outcome)}`)
if (agent.session.surface.replaceGeneration > 0) throw new Error('the engine compacted the session')
console.log(JSON.stringify({ firstMs: durations[0], stepMs: median(durations.slice(1)) }))
await host.stop()
await gateway.close()
