// Usage: npm run bench -- [PART...] [--bodies DIRECTORY]
// Prints the tables of docs/benchmarks.md. Without a PART, it runs every part except `agents`.
import { spawnSync } from 'node:child_process'
import { availableParallelism, cpus } from 'node:os'
import { join } from 'node:path'
import { parseArgs } from 'node:util'
import { findSharedData } from '../test/kit/shared-data.ts'
import { createContext, type BenchmarkContext } from './harness/context.ts'

function runScript(path: string, ...args: string[]): void {
  const { status } = spawnSync(process.execPath, [join(import.meta.dirname, path), ...args], { stdio: 'inherit' })
  if (status !== 0) throw new Error(`${path} exited with status ${status}`)
}

// Each part is imported when it runs: the peers and the tokenizer take seconds to load.
const PARTS: Record<string, (context: BenchmarkContext) => unknown> = {
  eval: () => runScript('eval/main.ts'),
  quality: async (context) => (await import('./quality/compare.ts')).compareQuality(context),
  'trim-messages': async (context) => (await import('./speed/trim-messages.ts')).compareWithTrimMessages(context),
  headroom: async (context) => (await import('./headroom/compare.ts')).compareWithHeadroom(context),
  scaling: async (context) => (await import('./speed/scaling.ts')).measureScaling(context),
  plugin: async (context) => (await import('./speed/plugin.ts')).measurePlugin(context),
  recall: async (context) => (await import('./speed/recall.ts')).measureRecall(context),
  interfaces: async (context) => (await import('./speed/interfaces.ts')).measureInterfaces(context),
  commands: async (context) => (await import('./speed/commands.ts')).measureCommands(context),
  proxy: async (context) => (await import('./speed/proxy.ts')).measureProxy(context),
  estimate: async () => (await import('./estimate/accuracy.ts')).measureEstimateAccuracy(),
  rejections: async () => (await import('./rejections.ts')).scoreClassifier(),
  limits: () => runScript('limits-simulation.ts'),
  agents() {
    runScript('../scripts/install.js', join(import.meta.dirname, '../hosts/agents'))
    runScript('agents.ts')
  },
}

const { values, positionals } = parseArgs({ allowPositionals: true, options: { bodies: { type: 'string' } } })
const unknownName = positionals.find((name) => !Object.hasOwn(PARTS, name))
if (unknownName !== undefined) {
  console.error(`Unknown part "${unknownName}". The parts are: ${Object.keys(PARTS).join(', ')}.`)
  process.exit(2)
}

// Without this, an interrupt would skip the exit handlers that remove files and stop Headroom.
process.once('SIGINT', () => process.exit(130))
const context = await createContext(values.bodies ?? findSharedData('transcripts'))
console.log(`Node ${process.versions.node}, ${availableParallelism()} cores, ${cpus()[0]?.model}`)
for (const name of positionals.length > 0 ? positionals : Object.keys(PARTS).filter((name) => name !== 'agents')) {
  console.log(`\n## ${name}`)
  const startTime = performance.now()
  try {
    await PARTS[name]!(context)
  } catch (error) {
    console.error(`The part "${name}" failed:`, error)
    process.exitCode = 1
  }
  console.error(`\n(${name}: ${Math.round((performance.now() - startTime) / 1000)} s)`)
}
