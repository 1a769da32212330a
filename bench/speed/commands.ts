// Times commands as whole processes.
import { join } from 'node:path'
import { createLoopReportLog, EVENT_COUNT } from '../../test/doctor/loop-report-log.ts'
import type { BenchmarkContext } from '../harness/context.ts'
import { measureInterleaved, measureProcess } from '../harness/measure.ts'
import { startMockProvider } from '../harness/servers.ts'
import { startTable } from '../harness/table.ts'
import { formatBodySize, generateSession, LARGE_MESSAGE_COUNT } from '../inputs/generated.ts'

/** `doctor` exits with this status if it finds a fault. */
const FINDINGS_STATUS = 1

export async function measureCommands({ cliPath, temporaryDirectory, writeJson }: BenchmarkContext): Promise<void> {
  const printRow = startTable('Commands', ['Command', 'Time, ms', 'Peak memory, MB'])
  async function measureCommand(name: string, args: string[], { roundCount = 7, expectedStatus = 0 } = {}) {
    const [metrics] = await measureInterleaved(roundCount, [() => measureProcess(args, { expectedStatus })])
    printRow(name, metrics.processMs, metrics.peakMegabytes)
  }

  await measureCommand('`node -e 0`, for comparison', ['-e', '0'])
  for (const argument of ['--help', 'limits']) await measureCommand(`\`${argument}\``, [cliPath, argument])
  await using provider = await startMockProvider()
  const runArgs = ['run', '--upstream', provider.origin, '--', process.execPath, '-e', '0']
  await measureCommand('`run -- node -e 0`', [cliPath, ...runArgs])

  const outputPath = join(temporaryDirectory, 'output')
  for (const messageCount of [LARGE_MESSAGE_COUNT, 65_001]) {
    const body = generateSession({ messageCount })
    const args = [cliPath, 'compact', writeJson('body.json', body), '--context-window', '32000', '--output', outputPath]
    await measureCommand(`\`compact\`, ${formatBodySize(body)}`, args, {
      roundCount: messageCount > LARGE_MESSAGE_COUNT ? 1 : 5,
    })
  }
  for (const scale of [1, 10]) {
    const logPath = createLoopReportLog(scale).save(join(temporaryDirectory, `session-${scale}.jsonl.zstd`))
    await measureCommand(
      `\`doctor --html\`, ${(scale * EVENT_COUNT).toLocaleString('en-US')} events`,
      [cliPath, 'doctor', logPath, '--html', `${outputPath}.html`],
      { roundCount: scale > 1 ? 1 : 5, expectedStatus: FINDINGS_STATUS },
    )
  }
}
