import { pathToFileURL } from 'node:url'
import { type Browser, type BrowserContextOptions, chromium } from 'playwright-core'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { findChromium } from '../kit/chromium.ts'
import { LogWriter } from './log-writer.ts'
import { captureDoctor, createTemporaryPath } from './harness.ts'

const executablePath = findChromium()

/** Thirty requests under the threshold, then ten with a failed compaction before each. */
function createLoopingLog(): LogWriter {
  const log = new LogWriter().completeTurns(20).compact(50, 100).completeTurns(10)
  log.tokens = 110_000
  for (let step = 0; step < 10; step++) log.failCompactionAsNotSmaller(100).completeTurns(1)
  return log
}

describe.skipIf(!executablePath)('in Chromium', () => {
  let browser: Browser
  beforeAll(async () => void (browser = await chromium.launch({ executablePath })))
  afterAll(() => browser.close())

  async function openReport(log: LogWriter, options: BrowserContextOptions = {}) {
    const html = createTemporaryPath('report.html')
    await captureDoctor(log.save(createTemporaryPath('log')), { html })
    const page = await browser.newPage(options)
    const events: string[] = []
    page.on('request', (request) => events.push(request.url()))
    page.on('console', (message) => events.push(message.text()))
    await page.goto(pathToFileURL(html).href)
    expect(events).toEqual([pathToFileURL(html).href])
    return page
  }

  test.each([
    [1200, 'light'],
    [1200, 'dark'],
    [360, 'light'],
    [360, 'dark'],
  ] as const)('a loop is marked on the first screen, %i pixels wide and %s', async (width, colorScheme) => {
    const page = await openReport(createLoopingLog(), { viewport: { width, height: 740 }, colorScheme })
    const getBox = async (selector: string) => (await page.locator(selector).boundingBox())!
    const [chart, band, label] = [await getBox('svg.tokens'), await getBox('.loop'), await getBox('.loop-label b')]
    expect((band.x - chart.x) / chart.width).toBeCloseTo(30 / 40, 1)
    expect(band.y + band.height).toBeLessThan(740)
    expect(label.x).toBeGreaterThanOrEqual(0)
    expect(await page.locator('.lane').allInnerTexts()).toEqual([
      expect.stringContaining('1 compaction succeeded'),
      expect.stringContaining('10 compactions failed'),
    ])
    expect((await getBox('.tokens .line')).y).toBeLessThan((await getBox('.tokens path.limit')).y)
    await page.getByText('Tables').click()
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBeLessThanOrEqual(width)
    const red = await page.evaluate<number>('Number(/\\d+/.exec(getComputedStyle(document.body).backgroundColor))')
    expect(red < 128).toBe(colorScheme === 'dark')
  })

  test('a cap is drawn where the rejections begin', async () => {
    const page = await openReport(
      new LogWriter().completeTurns(67).failTurns(2, { code: 'INVALID_REQUEST', message: '400: Bad request' }),
    )
    expect(await page.locator('.key.limit').allInnerTexts()).toEqual(['window 100,000', 'rejected at 203'])
    expect(await page.locator('.loop').count()).toBe(0)
  })

  test("the threshold of a version 4 log leaves the stock engine's headroom", async () => {
    const page = await openReport(new LogWriter({ header: { version: 4 } }).completeTurns(2))
    expect(await page.locator('.key.threshold').innerText()).toBe('default threshold 34,464')
  })

  test('markup in a log stays text', async () => {
    const name = '"><img src=x></pre><script>1</script>'
    const log = new LogWriter({ model: name, header: { id: name } }).completeTurns(2)
    const page = await openReport(
      log
        .failTurns(2, { code: name, message: name })
        .failTurns(2, { code: 'X', message: `400: Too many messages ${name}` }),
    )
    expect(await page.locator('img, script').count()).toBe(0)
    expect(await page.locator('h2').innerText()).toContain(name)
  })

  test('a session that made no request has a page too', async () => {
    expect(await (await openReport(new LogWriter())).locator('.headline').innerText()).toBe('No findings.')
  })
})
