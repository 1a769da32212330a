// A git URL has no dist/, so the package manager builds it. These tests install the checkout's last commit.
import { appendFileSync, existsSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { describe, expect, test } from 'vitest'
import {
  createDshFixture,
  createTenMessageSteps,
  expectCleanFolds,
  MILLION_TOKEN_ROUTE,
} from '../../kit/dsh-fixture.ts'
import { runHeadlessTask } from '../../kit/dsh-headless.ts'
import { CHECKOUT } from '../../kit/dsh-host.ts'
import { expectWorkingInstall } from '../../kit/npm-install.ts'

const GIT_URL = `git+${pathToFileURL(CHECKOUT)}`.replace(/\/$/, '')

describe.runIf(existsSync(join(CHECKOUT, '.git')))('from a git URL', () => {
  test('npm installs a working command and library', () => expectWorkingInstall(GIT_URL))

  test('`dsh plugin add` installs a working plugin once the key that it prints is under allowBuilds', async () => {
    const { home } = await createDshFixture(MILLION_TOKEN_ROUTE, { script: createTenMessageSteps(10) })
    const refusal = await home.addPlimsoll('headless', GIT_URL).catch((error) => error)
    const [allowedBuild] = /"plimsoll@git\S+": true/.exec(refusal.stderr)
    appendFileSync(join(home.path, 'profiles/headless/pnpm-workspace.yaml'), `allowBuilds:\n  ${allowedBuild}\n`)
    await home.addPlimsoll('headless', GIT_URL)

    home.patchRows = [{ id: 'plimsoll', config: { maxMessages: 60 } }]
    const { code, sessionId } = await runHeadlessTask(home, 'Check the source.')
    expect(code).toBe(0)
    expectCleanFolds(home, sessionId)
  })
})
