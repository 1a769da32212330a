import { mkdirSync, readdirSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { chromium, type Browser } from 'playwright-core'
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { runStatus } from '../../src/cli/commands/status.ts'
import { ZERO_LOAD } from '../../src/core/load.ts'
import { MAX_CONVERSATIONS, MAX_SAMPLES, StatusMonitor } from '../../src/proxy/status/monitor.ts'
import { captureCommand } from '../doctor/harness.ts'
import { openAdapter, sendRawRequest, startRawServer, startStrictGateway } from '../http/adapters.ts'
import { findChromium } from '../kit/chromium.ts'
import { generateSourceText } from '../kit/workload.ts'

const REQUEST_COUNT = 30
const HOSTILE_MODEL = '"><img src=x><script>1</script>\u001B[2J'
/** Above the highest process id that Linux and macOS assign. */
const UNUSED_PID = 2 ** 22 + 1

/** Sends one growing conversation through a proxy with a limit of 20 messages. */
async function runConversation(model = 'model-1', requestCount = REQUEST_COUNT) {
  const gateway = await startStrictGateway()
  const adapter = await openAdapter('proxy', gateway.origin, { maxMessages: 20, contextWindow: 50_000 })
  const messages: object[] = []
  for (let index = 0; index < requestCount; index++) {
    messages.push({ role: 'user', content: `Zanzibar ${index}` })
    expect((await adapter.postAndRead('chat', { model, messages })).status).toBe(200)
    messages.push({ role: 'assistant', content: generateSourceText(12_000) })
  }
  return { gateway, origin: adapter.origin, proxy: adapter.proxy! }
}

const readStatusText = async () => (await captureCommand(() => runStatus({}))).stdout
const readStatusJson = async () => JSON.parse((await captureCommand(() => runStatus({ json: true }))).stdout)
const getRegistrationDirectory = () => join(process.env.PLIMSOLL_HOME!, 'proxies')

describe('plimsoll status', () => {
  test('reports what the gateway received, and each limit with its source', async () => {
    const { gateway, origin } = await runConversation()
    const steps = gateway.listAccepted('step')
    const compactions = steps.filter(
      ({ load }, index) => load.messages <= (steps[index - 1]?.load.messages ?? 0),
    ).length
    const { proxies } = await readStatusJson()
    expect(compactions).toBeGreaterThan(1)
    expect(proxies).toMatchObject([
      {
        url: origin,
        pid: process.pid,
        totals: { conversations: 1, requests: REQUEST_COUNT, compactions, failedRequests: 0 },
      },
    ])
    const [{ samples, totals, lastRequest }] = proxies[0].conversations
    expect(samples.map(({ sent }) => sent.messages)).toEqual(steps.map(({ load }) => load.messages))
    expect(samples.map(({ received }) => received.messages)).toEqual(steps.map((_, index) => 2 * index + 1))
    expect(totals.savedTokens).toBe(samples.reduce((sum, { received, sent }) => sum + received.tokens - sent.tokens, 0))
    expect(lastRequest.limits).toContainEqual({
      name: 'messages',
      value: 20,
      source: expect.stringContaining('maxMessages'),
    })
    expect(await readStatusText()).toContain(`${REQUEST_COUNT} requests, ${compactions} compactions`)

    const metrics = await (await fetch(`${origin}/_plimsoll/metrics`)).text()
    expect(metrics).toContain(`# TYPE plimsoll_compactions_total counter\nplimsoll_compactions_total ${compactions}\n`)
    expect(metrics).toContain(`\nplimsoll_saved_tokens_total ${totals.savedTokens}\n`)
  })

  test('no output holds a key, conversation text or a control character', async () => {
    const { origin } = await runConversation(HOSTILE_MODEL, 2)
    const served = ['', 'status.json', 'metrics'].map(async (path) =>
      (await fetch(`${origin}/_plimsoll/${path}`)).text(),
    )
    const text = await readStatusText()
    for (const output of [text, ...(await Promise.all(served))]) expect(output).not.toMatch(/key-one|Zanzibar|update\(/)
    expect(text).toContain('\\u001b[2J')
  })

  test('the registration is private, and is removed when the proxy stops', async () => {
    const { proxy } = await runConversation('model-1', 0)
    const directory = getRegistrationDirectory()
    const paths = [directory, ...readdirSync(directory).map((name) => join(directory, name))]
    expect(paths.map((path) => statSync(path).mode & 0o777)).toEqual([0o700, 0o600])
    await proxy.drain()
    expect(readdirSync(directory)).toEqual([])
    expect(await readStatusText()).toMatch(/^No proxy is running/)
  })

  test('stale and damaged registrations are ignored, and the next proxy deletes those of ended processes', async () => {
    const otherServer = await startRawServer((response) => response.end('{"pid":1}'))
    const directory = getRegistrationDirectory()
    mkdirSync(directory, { recursive: true })
    writeFileSync(join(directory, 'ended.json'), JSON.stringify({ pid: UNUSED_PID, url: otherServer.origin }))
    writeFileSync(join(directory, 'reused.json'), JSON.stringify({ pid: process.pid, url: otherServer.origin }))
    writeFileSync(join(directory, 'damaged.json'), '{"pid":')
    expect(await readStatusJson()).toEqual({ proxies: [] })
    expect(otherServer.received).toHaveLength(1)
    await runConversation('model-1', 0)
    expect(readdirSync(directory)).not.toContain('ended.json')
    expect((await readStatusJson()).proxies).toHaveLength(1)
  })
})

test('only local requests get the page, the metrics need the token from elsewhere, and none is forwarded', async () => {
  const accessToken = 'a-token-for-this-test'
  const upstream = await startRawServer((response) => response.end())
  const { proxy } = await openAdapter('proxy', upstream.origin, {}, { accessToken })
  const getStatus = async (path: string, headers = {}, method = 'GET') =>
    (await sendRawRequest(new URL(proxy!.url).origin, { path, headers, method })).status
  for (const path of ['/_plimsoll', '/_plimsoll/status.json', '/_plimsoll/metrics']) {
    expect(await getStatus(path)).toBe(200)
    for (const headers of [{ host: 'rebound.example' }, { 'x-forwarded-for': '192.0.2.1' }]) {
      expect(await getStatus(path, headers)).toBe(403)
      expect(await getStatus(`/${accessToken}${path}`, headers)).toBe(path.endsWith('metrics') ? 200 : 403)
    }
  }
  expect([await getStatus('/_plimsoll/other'), await getStatus('/_plimsoll/', {}, 'POST')]).toEqual([404, 405])
  expect(upstream.received).toEqual([])
})

test('the monitor keeps bounded data with exact totals, every peak, and the long conversation', () => {
  const monitor = new StatusMonitor('upstream.example')
  const record = (conversation: object, tokens: number, compacted = false, status = 200) =>
    monitor.record({
      conversation,
      route: 'route',
      received: { ...ZERO_LOAD, tokens },
      sent: { ...ZERO_LOAD, tokens: 10 },
      edits: { folded: 0, masked: 0, clipped: 0 },
      compacted,
      status,
      limits: [],
    })
  const longConversation = {}
  for (let index = 0; index < 5000; index++) record(longConversation, index === 1234 ? 1010 : 10, index % 100 === 0)
  for (let index = 0; index < 500; index++) record({}, 99, false, 400)
  const { conversations, totals } = monitor.getSnapshot()
  expect(totals).toMatchObject({ conversations: 501, requests: 5500, failedRequests: 500, savedTokens: 1000 })
  expect(conversations).toHaveLength(MAX_CONVERSATIONS)
  const { samples, requestsPerSample } = conversations.at(-1)!
  expect(samples).toHaveLength(Math.ceil(5000 / requestsPerSample))
  expect(samples.length).toBeLessThanOrEqual(MAX_SAMPLES)
  expect(samples[Math.floor(1234 / requestsPerSample)]!.received.tokens).toBe(1010)
  expect(samples.reduce((sum, { compactions }) => sum + compactions, 0)).toBe(50)
})

const executablePath = findChromium()

describe.skipIf(!executablePath)('the page in Chromium', () => {
  let browser: Browser
  beforeAll(async () => void (browser = await chromium.launch({ executablePath })))
  afterAll(() => browser.close())

  test('plots received above sent, fits each layout, and shows a model name as text', async () => {
    const { origin } = await runConversation(HOSTILE_MODEL)
    const page = await browser.newPage()
    onTestFinished(() => page.close())
    const requestedUrls = new Set<string>()
    page.on('request', (request) => requestedUrls.add(request.url()))
    await page.goto(`${origin}/_plimsoll/`)
    // The page reloads itself, which on a slow machine would interrupt the assertions.
    const html = (await page.content()).replace(/<meta http-equiv="refresh"[^>]*>/, '')
    await page.goto('about:blank')
    await page.setContent(html)

    expect([...requestedUrls]).toEqual([`${origin}/_plimsoll/`])
    expect(await page.locator('img, script').count()).toBe(0)
    expect(await page.locator('h2').innerText()).toContain('"><img src=x><script>1</script>')
    expect(await page.locator('tr', { hasText: 'maxMessages' }).innerText()).toMatch(/^messages\s+20\s/)
    const { compactions } = (await readStatusJson()).proxies[0].totals
    expect((await page.locator('.compactions path').getAttribute('d'))!.match(/M/g)).toHaveLength(compactions)
    for (const [width, colorScheme] of [
      [1200, 'light'],
      [1200, 'dark'],
      [360, 'light'],
    ] as const) {
      await page.setViewportSize({ width, height: 800 })
      await page.emulateMedia({ colorScheme })
      const getTop = (selector: string) =>
        page.locator(`.messages ${selector}`).evaluate((path: any) => path.getBBox().y)
      expect(await getTop('.received .line')).toBeLessThan(await getTop('path.limit'))
      expect(await getTop('path.limit')).toBeLessThanOrEqual(await getTop('.sent .line'))
      expect(await page.evaluate('document.documentElement.scrollWidth')).toBeLessThanOrEqual(width)
      const red = await page.evaluate<number>(
        String.raw`Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor))`,
      )
      expect(red < 128).toBe(colorScheme === 'dark')
    }
  })
})
