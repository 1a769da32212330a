import { spawnSync } from 'node:child_process'
import { mkdtempDisposableSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { packTarball } from '../kit/built-package.ts'
import { CHECKOUT } from '../kit/dsh-host.ts'
import { expectWorkingInstall } from '../kit/npm-install.ts'

test('the tarball installs with no install-script warning, and runs with no DSH package', async () => {
  expect(await expectWorkingInstall(await packTarball())).not.toMatch(/install.script/)
})

test('installing the DSH wheel without Python says that Python is missing', () => {
  using hostDirectory = mkdtempDisposableSync(join(tmpdir(), 'plimsoll-host-'))
  writeFileSync(join(hostDirectory.path, 'requirements.txt'), '')
  const { status, stderr } = spawnSync(process.execPath, [join(CHECKOUT, 'scripts/install.js'), hostDirectory.path], {
    env: { PATH: hostDirectory.path },
    encoding: 'utf8',
  })
  expect(status).toBe(1)
  expect(stderr).toMatch(/Python with pip was not found.*Install Python 3\.15/)
})
