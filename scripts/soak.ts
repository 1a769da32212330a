// Runs real DSH, with the packed plugin, under random limits, faults, aborts and kills.
// Usage: node scripts/soak.ts [--steps 10000] [--kills 50] [--seed 1]
import { parseArgs } from 'node:util'
import { runSoak } from './soak/run.ts'

const { values } = parseArgs({
  options: {
    steps: { type: 'string', default: '10000' },
    kills: { type: 'string', default: '50' },
    seed: { type: 'string', default: '1' },
  },
})

function parseCount(name: keyof typeof values): number {
  if (/^\d+$/.test(values[name])) return Number(values[name])
  console.error(`soak: --${name} must be a non-negative integer, not "${values[name]}"`)
  return process.exit(2)
}

const report = await runSoak({
  steps: parseCount('steps'),
  kills: parseCount('kills'),
  seed: parseCount('seed'),
  onProgress: console.error,
})
console.log(JSON.stringify(report, null, 2))
process.exitCode = report.faults.length > 0 ? 1 : 0
