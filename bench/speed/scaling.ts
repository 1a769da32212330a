// Measures how the time and memory of a cold fit grow with ten times the input.
import type { BenchmarkContext } from '../harness/context.ts'
import { measureInterleaved, measureProgram } from '../harness/measure.ts'
import { formatAgainstGoal, formatPair, startTable } from '../harness/table.ts'
import { concatenateSessions } from '../inputs/recorded.ts'
import { SHAPES, type Shape } from '../inputs/shapes.ts'

const GROWTH_GOAL = 12

export async function measureScaling({ libraryUrl, sessions, writeJson }: BenchmarkContext): Promise<void> {
  const printRow = startTable('Ten times the input', [
    'Input',
    '1× / 10×, ms',
    'Time ratio',
    'Time ratio, warm code',
    'Memory ratio',
  ])
  const recordedShape: Shape = {
    name: '1,000 messages, recorded',
    createBody: (scale) => concatenateSessions(sessions, 1000 * scale),
  }
  for (const shape of sessions.length > 0 ? [recordedShape, ...SHAPES] : SHAPES) {
    const { name, createBody, settings = { contextWindow: 32_000 } } = shape
    const [base, scaled] = await measureInterleaved(
      3,
      [1, 10].map((scale) => {
        const bodyPath = writeJson(`scale-${scale}.json`, createBody(scale))
        return () =>
          measureProgram('cold-fit.js', { method: 'plimsoll', libraryUrl, bodyPath, settings, shouldRepeat: true })
      }),
    )
    const label = scaled.irreducibleCount > 0 ? `${name} (irreducible)` : name
    const ratios = ['fitMs', 'repeatedFitMs', 'peakMegabytes'].map((metric) => scaled[metric] / base[metric])
    printRow(
      label,
      formatPair(base.fitMs, scaled.fitMs),
      ...ratios.map((ratio) => formatAgainstGoal(ratio, GROWTH_GOAL)),
    )
  }
}
