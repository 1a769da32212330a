// Measures the library's `recall` on a history of 10,000 messages.
import type { Body } from '../../test/kit/wire-messages.ts'
import type { BenchmarkContext } from '../harness/context.ts'
import { measureInterleaved, type Metrics } from '../harness/measure.ts'
import { formatAgainstGoal, startTable } from '../harness/table.ts'
import { formatBodySize, generateSession } from '../inputs/generated.ts'
import { concatenateSessions } from '../inputs/recorded.ts'

const MESSAGE_COUNT = 10_000
const COMMON_WORD_RATIO_GOAL = 2
/** It is added to one message in the middle of the history. */
const RARE_WORD = 'heliotrope'
const QUERIES = {
  'Rare word': RARE_WORD,
  'Common word': 'const',
  'Five words': 'why did the tests fail',
  'File name': 'index.ts',
  Chinese: '测试为什么失败',
  Handle: 'm4000',
}

async function measureQueries(libraryUrl: string, session: Body): Promise<Metrics> {
  // After a JSON round trip, repeated messages no longer share their strings.
  const body = JSON.parse(JSON.stringify(session))
  const isMiddleResult = ({ role, content }: Body, index: number): boolean =>
    index > MESSAGE_COUNT / 2 && role === 'tool' && typeof content === 'string'
  body.messages.find(isMiddleResult).content += ` ${RARE_WORD}`
  const compactor = (await import(libraryUrl)).createCompactor({ contextWindow: 32_000 })
  await compactor.fit(body)

  function measureQuery(query: string): number {
    const startTime = performance.now()
    compactor.recall(body, query)
    return performance.now() - startTime
  }
  const firstMs = measureQuery(RARE_WORD)
  const measureEachQuery = (): Metrics =>
    Object.fromEntries(Object.entries(QUERIES).map(([name, query]) => [name, measureQuery(query)]))
  const [durations] = await measureInterleaved(21, [measureEachQuery])
  return { 'First call': firstMs, ...durations }
}

export async function measureRecall({ libraryUrl, sessions }: BenchmarkContext): Promise<void> {
  const bodies = {
    Generated: generateSession({ messageCount: MESSAGE_COUNT }),
    ...(sessions.length > 0 && { Recorded: concatenateSessions(sessions, MESSAGE_COUNT) }),
  }
  const columns: Metrics[] = []
  for (const body of Object.values(bodies)) columns.push(await measureQueries(libraryUrl, body))
  const headings = Object.entries(bodies).map(([name, body]) => `${name}, ${formatBodySize(body)}`)
  const printRow = startTable('Recall', ['Query', ...headings])
  for (const name of Object.keys(columns[0]!)) printRow(`${name}, ms`, ...columns.map((column) => column[name]))
  const ratios = columns.map((column) => column['Common word'] / column['Rare word'])
  printRow('Common against rare', ...ratios.map((ratio) => formatAgainstGoal(ratio, COMMON_WORD_RATIO_GOAL)))
}
