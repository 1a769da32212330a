// Compares `fit` with LangChain's `trimMessages`. Every sample is a new process.
import type { BenchmarkContext } from '../harness/context.ts'
import { measureInterleaved, measureProgram } from '../harness/measure.ts'
import { formatAgainstGoal, startTable } from '../harness/table.ts'
import { formatBodySize, generateSession, LARGE_MESSAGE_COUNT, SMALL_MESSAGE_COUNT } from '../inputs/generated.ts'
import { concatenateSessions } from '../inputs/recorded.ts'

const COLD_RATIO_GOAL = 0.5
const STEP_RATIO_GOAL = 0.25
const settings = { contextWindow: 32_000 }

async function compareColdFits({ libraryUrl, sessions, writeJson }: BenchmarkContext): Promise<void> {
  const printRow = startTable('Cold fit', [
    'Request',
    'JSON only, ms',
    'Plimsoll, ms',
    '`trimMessages`, ms',
    'Ratio',
    'Ratio with imports',
  ])
  const smallBody = generateSession({ messageCount: SMALL_MESSAGE_COUNT })
  const inputs = [
    ['Generated', generateSession({ messageCount: LARGE_MESSAGE_COUNT })],
    ['Recorded', sessions.length > 0 && concatenateSessions(sessions, LARGE_MESSAGE_COUNT)],
    ['Generated', smallBody],
  ]
  for (const [name, body] of inputs.filter(([, body]) => body)) {
    const bodyPath = writeJson('body.json', body)
    const [identity, plimsoll, peer] = await measureInterleaved(
      11,
      ['identity', 'plimsoll', 'trimMessages'].map(
        (method) => () => measureProgram('cold-fit.js', { method, libraryUrl, bodyPath, settings }),
      ),
    )
    const ratio = plimsoll.fitMs / peer.fitMs
    printRow(
      `${name}, ${formatBodySize(body)}`,
      identity.fitMs,
      plimsoll.fitMs,
      peer.fitMs,
      body === smallBody ? ratio : formatAgainstGoal(ratio, COLD_RATIO_GOAL),
      plimsoll.loadAndFitMs / peer.loadAndFitMs,
    )
  }
}

async function compareReplays({ libraryUrl, sessions, writeJson }: BenchmarkContext): Promise<void> {
  const printRow = startTable('Replayed step', ['Sessions', 'Steps', 'Plimsoll, ms', '`trimMessages`, ms', 'Ratio'])
  const inputs = { Recorded: sessions, Generated: [generateSession({ messageCount: 1001 })] }
  for (const [name, bodies] of Object.entries(inputs).filter(([, bodies]) => bodies.length > 0)) {
    const sessionsPath = writeJson('sessions.json', bodies)
    const [plimsoll, peer] = await measureInterleaved(
      3,
      ['plimsoll', 'trimMessages'].map(
        (method) => () => measureProgram('replay.js', { method, libraryUrl, sessionsPath, settings }),
      ),
    )
    const ratio = formatAgainstGoal(plimsoll.stepMs / peer.stepMs, STEP_RATIO_GOAL)
    printRow(name, plimsoll.stepCount, plimsoll.stepMs, peer.stepMs, ratio)
  }
}

export async function compareWithTrimMessages(context: BenchmarkContext): Promise<void> {
  await compareColdFits(context)
  await compareReplays(context)
}
