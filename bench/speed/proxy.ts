// Measures `plimsoll proxy` with concurrent clients.
import type { IncomingMessage, ServerResponse } from 'node:http'
import { text } from 'node:stream/consumers'
import { setTimeout } from 'node:timers/promises'
import { createSessionBody, getRequestPath } from '../../test/http/histories.ts'
import { APIS } from '../../test/kit/wire-messages.ts'
import type { BenchmarkContext } from '../harness/context.ts'
import { measureInterleaved, type Metrics } from '../harness/measure.ts'
import { startMockProvider, startProxy, startServer, type Server } from '../harness/servers.ts'
import { formatAgainstGoal, startTable } from '../harness/table.ts'
import { API_TITLES, generateSession, LARGE_MESSAGE_COUNT } from '../inputs/generated.ts'
import { postRequest } from '../programs/post.js'

const WAIT_GOAL_MS = 100
const HEALTH_CHECK_INTERVAL_MS = 2
/** Both have about 3 MB. */
const COLD_SESSIONS = [{ messageCount: LARGE_MESSAGE_COUNT }, { messageCount: 20_001, meanResultLength: 10 }]

const MEMORY_GOAL_MEGABYTES = 300
const CLIENT_COUNT = 200
const LOAD_DURATION_MS = 20_000
const EVENTS_PER_RESPONSE = 20
const EVENT_INTERVAL_MS = 100

/** Posts `json` to a new proxy, and returns the longest time that a health check takes meanwhile. */
async function measureWait(context: BenchmarkContext, provider: Server, path: string, json: Buffer): Promise<Metrics> {
  await using proxy = await startProxy(context, provider, ['--context-window', '200000'])
  async function checkHealth(): Promise<number> {
    const startTime = performance.now()
    await (await fetch(`${proxy.origin}/healthz`)).text()
    return performance.now() - startTime
  }
  await checkHealth()
  let isPending = true
  let maxWaitMs = 0
  async function pollHealth(): Promise<void> {
    for (; isPending; await setTimeout(HEALTH_CHECK_INTERVAL_MS)) maxWaitMs = Math.max(maxWaitMs, await checkHealth())
  }
  const request = postRequest(proxy.origin + path, json).finally(() => (isPending = false))
  const [{ headers }] = await Promise.all([request, pollHealth()])
  if (!headers['x-plimsoll-compaction']) throw new Error(`the request to ${path} was not compacted`)
  return { maxWaitMs }
}

async function measureWaits(context: BenchmarkContext): Promise<void> {
  const headings = ['Format', '2,057 messages, ms', '20,001 messages, ms']
  const printRow = startTable('Longest wait of another client behind a cold fit of 3 MB', headings)
  await using provider = await startMockProvider()
  for (const api of APIS) {
    const waits = await measureInterleaved(
      3,
      COLD_SESSIONS.map((options) => {
        const json = Buffer.from(JSON.stringify(generateSession({ api, ...options })))
        return () => measureWait(context, provider, getRequestPath(api), json)
      }),
    )
    printRow(API_TITLES[api], ...waits.map(({ maxWaitMs }) => formatAgainstGoal(maxWaitMs, WAIT_GOAL_MS)))
  }
}

const formatTextEvent = (content: string): string =>
  `data: ${JSON.stringify({ choices: [{ delta: { content } }] })}\n\n`

/** Streams back the client id that it finds in the request. */
async function streamClientId(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const clientId = /client-\d+/.exec(await text(request))?.[0] ?? 'none'
  response.writeHead(200, { 'content-type': 'text/event-stream' })
  for (let index = 0; index < EVENTS_PER_RESPONSE; index++) {
    response.write(formatTextEvent(clientId))
    await setTimeout(EVENT_INTERVAL_MS)
  }
  response.end()
}

/** Each client has its own growing conversation of about 100 kB, which the proxy compacts. */
async function measureLoad(context: BenchmarkContext): Promise<void> {
  await using provider = await startServer(streamClientId)
  await using proxy = await startProxy(context, provider, ['--context-window', '40000'])
  const counts = { correct: 0, mismatched: 0, failed: 0 }
  const endTime = performance.now() + LOAD_DURATION_MS
  async function runClient(clientId: string): Promise<void> {
    const expectedText = formatTextEvent(clientId).repeat(EVENTS_PER_RESPONSE)
    for (let roundCount = 80; performance.now() < endTime; roundCount++) {
      const body = createSessionBody('chat', roundCount, { lines: 20, task: `Work as ${clientId}.`, stream: true })
      await postRequest(proxy.origin + getRequestPath('chat'), JSON.stringify(body)).then(
        (response) => counts[response.text === expectedText ? 'correct' : 'mismatched']++,
        () => counts.failed++,
      )
    }
  }
  await Promise.all(Array.from({ length: CLIENT_COUNT }, (_, index) => runClient(`client-${index}`)))
  const headings = ['Clients', 'Correct responses', 'Mismatched', 'Failed', 'Peak memory, MB']
  const printRow = startTable('Concurrent streams', headings)
  printRow(CLIENT_COUNT, ...Object.values(counts), formatAgainstGoal(proxy.readPeakMegabytes(), MEMORY_GOAL_MEGABYTES))
}

export async function measureProxy(context: BenchmarkContext): Promise<void> {
  await measureWaits(context)
  await measureLoad(context)
}
