// Measures the plugin beside DSH's own engine, `compaction-basic`.
import { cpSync, mkdtempSync } from 'node:fs'
import { join } from 'node:path'
import { bootHost } from '../../test/kit/dsh-in-process.ts'
import { createCharacterCounter, startGateway } from '../../test/kit/gateway.ts'
import { createReadReply, createTurnScript } from '../../test/kit/workload.ts'
import type { BenchmarkContext } from '../harness/context.ts'
import { measureInterleaved, measureProgram, type Metrics } from '../harness/measure.ts'
import { formatAgainstGoal, startTable } from '../harness/table.ts'

const STEP_COUNT = 20_000
const HEAP_STEPS = [200, 2000, 5000, 10_000, 15_000, STEP_COUNT]
const GROWTH_GOAL = 1.5
const MODELS = [{ contextWindow: 2_000_000 }]

/** Stores a session of 2,000 messages and 3 MB in `home`. */
async function storeSession(home: string): Promise<void> {
  const script = createTurnScript(100, () => createReadReply(30, 19))
  const gateway = await startGateway({ script, count: createCharacterCounter(1) })
  const host = await bootHost({ gateway, home, models: MODELS, engine: { apply() {} } })
  const outcome = await (await host.open()).runTurn('Read the whole store.')
  await host.stop()
  await gateway.close()
  if (outcome.kind !== 'completed') throw new Error(`the stored session failed: ${JSON.stringify(outcome)}`)
}

async function measureResumedSession({ libraryUrl, temporaryDirectory }: BenchmarkContext): Promise<Metrics[]> {
  const storedHome = join(temporaryDirectory, 'dsh-stored')
  await storeSession(storedHome)
  return measureInterleaved(
    3,
    [{ libraryUrl }, {}].map((engineOptions) => () => {
      const home = mkdtempSync(join(temporaryDirectory, 'dsh-'))
      cpSync(storedHome, home, { recursive: true })
      return measureProgram('dsh-resume.ts', { ...engineOptions, home, models: MODELS })
    }),
  )
}

export async function measurePlugin(context: BenchmarkContext): Promise<void> {
  const { libraryUrl } = context
  const printRow = startTable('Time per DSH step', ['Step', 'Plimsoll', '`compaction-basic`'])
  const plimsoll = await measureProgram('dsh-long-session.ts', { libraryUrl, stepCount: STEP_COUNT })
  const stock = await measureProgram('dsh-long-session.ts', { stepCount: STEP_COUNT })
  for (const statistic of ['Mean', 'Median']) {
    const [earlyMetric, lateMetric] = [`early${statistic}Ms`, `late${statistic}Ms`]
    printRow(`${statistic} of the first 400 steps, ms`, plimsoll[earlyMetric], stock[earlyMetric])
    printRow(`${statistic} of the last 400 of 20,000, ms`, plimsoll[lateMetric], stock[lateMetric])
    const growth = formatAgainstGoal(plimsoll[lateMetric] / plimsoll[earlyMetric], GROWTH_GOAL)
    printRow(`Ratio of the ${statistic.toLowerCase()}s`, growth, stock[lateMetric] / stock[earlyMetric])
  }
  const resumed = await measureResumedSession(context)
  printRow('First step after resuming 2,000 messages, ms', ...resumed.map(({ firstMs }) => firstMs))
  printRow('Median later step there, ms', ...resumed.map(({ stepMs }) => stepMs))

  const heapOptions = { libraryUrl, stepCount: STEP_COUNT, heapSteps: HEAP_STEPS }
  const bytesByStep = await measureProgram('dsh-long-session.ts', heapOptions)
  const printHeapRow = startTable("The plugin's heap", [
    'Step',
    ...HEAP_STEPS.map((step) => step.toLocaleString('en-US')),
  ])
  printHeapRow('MB', ...HEAP_STEPS.map((step) => bytesByStep[step] / 1e6))
}
