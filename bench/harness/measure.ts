import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { join } from 'node:path'
import type { Readable } from 'node:stream'
import { text } from 'node:stream/consumers'
import { median } from './statistics.ts'

export type Metrics = Record<string, number>

/**
 * Runs each benchmark `roundCount` times, and returns the median of each of its metrics.
 * The benchmarks are interleaved, so that a change in the machine's load affects all of them.
 */
export async function measureInterleaved<const Benchmarks extends readonly (() => Metrics | Promise<Metrics>)[]>(
  roundCount: number,
  benchmarks: Benchmarks,
): Promise<{ [Index in keyof Benchmarks]: Metrics }> {
  const samplesByBenchmark = benchmarks.map((): Metrics[] => [])
  for (let round = 0; round < roundCount; round++)
    for (const [index, benchmark] of benchmarks.entries()) samplesByBenchmark[index]!.push(await benchmark())
  return samplesByBenchmark.map((samples) =>
    Object.fromEntries(Object.keys(samples[0]!).map((name) => [name, median(samples.map((sample) => sample[name]!))])),
  ) as never
}

export const getProgramPath = (fileName: string): string => join(import.meta.dirname, '../programs', fileName)

/**
 * Runs Node with `args`, and returns `processMs`, `peakMegabytes` and any metrics that `parseOutput` finds in its
 * standard output. Throws unless it exits with `expectedStatus`.
 */
export async function measureProcess(
  args: readonly string[],
  { expectedStatus = 0, parseOutput = (_stdout: string): Metrics => ({}) } = {},
): Promise<Metrics> {
  const startTime = performance.now()
  const child = spawn(process.execPath, ['--require', getProgramPath('report-peak-memory.cjs'), ...args], {
    stdio: ['ignore', 'pipe', 'pipe', 'pipe'],
  })
  const outputs = Promise.all(child.stdio.slice(1).map((stream) => text(stream as Readable)))
  const [status] = await once(child, 'close')
  const processMs = performance.now() - startTime
  const [stdout, stderr, peakMegabytes] = await outputs
  if (status !== expectedStatus) throw new Error(`node ${args.join(' ')} exited with status ${status}: ${stderr}`)
  return { processMs, peakMegabytes: Number(peakMegabytes), ...parseOutput(stdout!) }
}

/** Runs a file of programs/, which prints its metrics as JSON. `options` is its only argument, also as JSON. */
export const measureProgram = (fileName: string, options: object): Promise<Metrics> =>
  measureProcess([getProgramPath(fileName), JSON.stringify(options)], { parseOutput: JSON.parse })
