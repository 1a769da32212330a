import { chromium } from 'playwright-core'
import { expect, onTestFinished, test } from 'vitest'
import { findChromium } from '../../kit/chromium.ts'
import { DSH_UNPACKED } from '../../kit/dsh-cli.ts'
import { COMPLETED, createDshFixture, createTenMessageSteps, MILLION_TOKEN_ROUTE } from '../../kit/dsh-fixture.ts'
import { startWeb } from '../../kit/dsh-web.ts'

const executablePath = findChromium()

test.runIf(executablePath)(
  "/compact and /plimsoll work when typed into DSH's page, and keep their line breaks",
  async () => {
    const { home } = await createDshFixture(MILLION_TOKEN_ROUTE, { script: createTenMessageSteps(6) })
    home.installation = DSH_UNPACKED
    await home.addPlimsoll('web')
    const server = await startWeb(home)
    expect(await (await server.openSession()).runTurn('Check the source.')).toEqual(COMPLETED)

    const browser = await chromium.launch({ executablePath })
    onTestFinished(() => browser.close())
    const page = await browser.newPage({ locale: 'en-US' })
    page.setDefaultTimeout(90_000)
    await page.route(
      ({ hostname }) => hostname !== '127.0.0.1',
      (route) => route.abort(),
    )
    await page.goto(server.url)
    await page.getByRole('button', { name: 'Continue' }).click()
    await page.getByRole('treeitem', { name: 'Ungrouped' }).click()
    await page.getByRole('treeitem', { name: 'A scripted session' }).click()
    await page.getByText('Done.', { exact: true }).waitFor()

    /** Types the command, and expands the result row whose accessible name matches `resultName`. */
    async function runCommand(name, resultName) {
      await page.getByRole('textbox', { name: /^Message/ }).pressSequentially(`/${name}`)
      await page.getByRole('option', { name: new RegExp(`^/?${name}`, 'i') }).click()
      await page.getByRole('button', { name: resultName }).click()
    }

    await runCommand('compact', /^compact Compacted \d+/)
    await runCommand('plimsoll', /^plimsoll .*messages/)
    const readPageText = () => page.locator('body').innerText()
    await expect.poll(readPageText, { timeout: 90_000 }).toMatch(/^\W*messages.*1,600/m)
    expect(await readPageText()).toMatch(/^<checkpoint>$/m)
  },
)
