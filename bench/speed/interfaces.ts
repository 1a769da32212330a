// Times the interfaces that take a request, in each format.
import { join } from 'node:path'
import { getRequestPath } from '../../test/http/histories.ts'
import { APIS, MESSAGES_KEYS, type Api, type Body } from '../../test/kit/wire-messages.ts'
import type { BenchmarkContext } from '../harness/context.ts'
import { getProgramPath, measureInterleaved, measureProcess, measureProgram } from '../harness/measure.ts'
import { startMockProvider, startProxy, type Server } from '../harness/servers.ts'
import { formatPair, startTable } from '../harness/table.ts'
import {
  API_TITLES,
  formatBodySize,
  generateSession,
  LARGE_MESSAGE_COUNT,
  SMALL_MESSAGE_COUNT,
} from '../inputs/generated.ts'

const REQUEST_COUNT = 12
const SETTINGS = { contextWindow: 32_000 }
const FLAGS = ['--context-window', String(SETTINGS.contextWindow)]

async function measureInput(
  context: BenchmarkContext,
  provider: Server,
  api: Api,
  body: Body,
): Promise<(string | number)[]> {
  const { libraryUrl, cliPath, temporaryDirectory } = context
  const bodyPath = context.writeJson('body.json', body)
  const messagesKey = MESSAGES_KEYS[api]
  const messageCounts = Array.from({ length: REQUEST_COUNT }, (_, index) => body[messagesKey].length - 2 * index)
  const clientOptions = {
    libraryUrl,
    settings: SETTINGS,
    bodyPath,
    messagesKey,
    messageCounts: messageCounts.toReversed(),
    requestPath: getRequestPath(api),
  }
  const runClient = (transport: string, { origin }: Server) =>
    measureProgram('client.js', { ...clientOptions, transport, baseUrl: `${origin}/v1` })
  const clientArgs = [getProgramPath('client.js'), JSON.stringify({ ...clientOptions, transport: 'http' })]
  const runArgs = [
    cliPath,
    'run',
    '--upstream',
    `${provider.origin}/v1`,
    ...FLAGS,
    '--',
    process.execPath,
    ...clientArgs,
  ]

  const [fit, fetch, direct, proxy, run, compact, recall] = await measureInterleaved(3, [
    () => runClient('fit', provider),
    () => runClient('fetch', provider),
    () => runClient('http', provider),
    async () => {
      await using server = await startProxy(context, provider, FLAGS)
      return await runClient('http', server)
    },
    () => measureProcess(runArgs, { parseOutput: JSON.parse }),
    () => measureProcess([cliPath, 'compact', bodyPath, ...FLAGS, '--output', join(temporaryDirectory, 'output.json')]),
    () => measureProcess([cliPath, 'recall', bodyPath, 'failing', 'tests']),
  ])
  return [
    ...[fit, fetch].map(({ firstMs, stepMs }) => formatPair(firstMs, stepMs)),
    ...[proxy, run].map(({ firstMs, stepMs }) => formatPair(firstMs - direct.firstMs, stepMs - direct.stepMs)),
    compact.processMs,
    recall.processMs,
  ]
}

export async function measureInterfaces(context: BenchmarkContext): Promise<void> {
  const headings = ['Request', '`fit`', '`createFetch`', '`proxy`', '`run`', '`compact`', '`recall`']
  const printRow = startTable('Interfaces, in ms: first request / next step', headings)
  await using provider = await startMockProvider()
  for (const messageCount of [SMALL_MESSAGE_COUNT, LARGE_MESSAGE_COUNT]) {
    for (const api of APIS) {
      const body = generateSession({ api, messageCount })
      printRow(`${API_TITLES[api]}, ${formatBodySize(body)}`, ...(await measureInput(context, provider, api, body)))
    }
  }
}
