import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { beforeEach } from 'vitest'

// No test may read or write the developer's own learned limits.
beforeEach(() => {
  const home = mkdtempSync(join(tmpdir(), 'plimsoll-home-'))
  process.env.PLIMSOLL_HOME = home
  return () => rmSync(home, { recursive: true, force: true })
})
