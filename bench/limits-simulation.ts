// Simulates limit learning on unreliable gateways. Usage: node bench/limits-simulation.ts [--sessions N] [--first-seed N]
import { mkdtempDisposableSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { parseArgs } from 'node:util'
import { getLimitsDirectory } from '../src/limits/store.ts'
import { sum } from './harness/statistics.ts'
import { startTable } from './harness/table.ts'
import { simulateSession, type KeyResult } from './limits/session.ts'

const NOISE_RATES = [0, 0.05, 0.1, 0.2]
const MAX_FALSE_LIMIT_MS = 900_000

const { values } = parseArgs({
  options: { sessions: { type: 'string', default: '1000' }, 'first-seed': { type: 'string', default: '300001' } },
})
const sessionCount = Number(values.sessions)
const firstSeed = Number(values['first-seed'])
if (!Number.isInteger(sessionCount) || sessionCount < 1 || !Number.isInteger(firstSeed)) {
  console.error(
    `--sessions (${values.sessions}) must be a positive integer, and --first-seed (${values['first-seed']}) an integer.`,
  )
  process.exit(2)
}
using home = mkdtempDisposableSync(join(tmpdir(), 'plimsoll-simulation-'))
process.env.PLIMSOLL_HOME = home.path

const printRow = startTable('Limit learning', [
  'Noise',
  'Real limits',
  'Learned',
  'Keys with a false limit',
  'Longest false limit, min',
  'Most rejections',
  'Steps failed with 4xx',
])
for (const noiseRate of NOISE_RATES) {
  const results: KeyResult[] = []
  for (let index = 0; index < sessionCount; index++) {
    const seed = firstSeed + index
    for (const result of await simulateSession(seed, noiseRate)) {
      results.push(result)
      if (result.falseLimitMs <= MAX_FALSE_LIMIT_MS && result.isLearned === result.hasRealLimit) continue
      console.error(`seed ${seed}, noise ${noiseRate}: ${JSON.stringify(result)}`)
      process.exitCode = 1
    }
    rmSync(getLimitsDirectory(), { recursive: true, force: true })
  }
  const countWhere = (predicate: (result: KeyResult) => boolean): number => results.filter(predicate).length
  const findMax = (select: (result: KeyResult) => number): number => Math.max(...results.map(select))
  printRow(
    `${noiseRate * 100}%`,
    countWhere(({ hasRealLimit }) => hasRealLimit),
    countWhere(({ isLearned }) => isLearned),
    countWhere(({ falseLimitMs }) => falseLimitMs > 0),
    findMax(({ falseLimitMs }) => falseLimitMs) / 60_000,
    findMax(({ learningRejectionCount }) => learningRejectionCount),
    sum(results.map(({ failedStepCounts }) => failedStepCounts.clientError)),
  )
}
