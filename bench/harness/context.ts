import { execFileSync } from 'node:child_process'
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { packTarball } from '../../test/kit/built-package.ts'
import { CHECKOUT, getHostDirectory } from '../../test/kit/dsh-host.ts'
import type { Body } from '../../test/kit/wire-messages.ts'
import { readRecordedSessions } from '../inputs/recorded.ts'

/** The packed product and the inputs that all parts share. */
export interface BenchmarkContext {
  readonly libraryUrl: string
  readonly cliPath: string
  /** Removed on exit. */
  readonly temporaryDirectory: string
  /** Recorded sessions as Chat Completions bodies. Empty if there are none. */
  readonly sessions: readonly Body[]
  /** Writes `value` to `fileName` in the temporary directory, and returns the path. */
  writeJson(fileName: string, value: unknown): string
}

/** Unpacks the tarball in a directory from which its dependencies and DSH's packages resolve. */
export async function createContext(sessionDirectory: string | undefined): Promise<BenchmarkContext> {
  const tarballPath = await packTarball()
  const temporaryDirectory = mkdtempSync(join(CHECKOUT, 'node_modules/.cache/plimsoll-bench-'))
  process.on('exit', () => rmSync(temporaryDirectory, { recursive: true }))
  process.env.PLIMSOLL_HOME = join(temporaryDirectory, 'home')
  const packageDirectory = join(temporaryDirectory, 'plimsoll')
  mkdirSync(join(packageDirectory, 'node_modules'), { recursive: true })
  execFileSync('tar', ['-xzf', tarballPath, '--strip-components', '1'], { cwd: packageDirectory })
  const hostScope = 'node_modules/@deepseek-ai'
  symlinkSync(join(getHostDirectory(), hostScope), join(packageDirectory, hostScope), 'junction')
  return {
    libraryUrl: pathToFileURL(join(packageDirectory, 'dist/index.js')).href,
    cliPath: join(packageDirectory, 'dist/cli.js'),
    temporaryDirectory,
    sessions: sessionDirectory === undefined ? [] : readRecordedSessions(sessionDirectory),
    writeJson(fileName, value) {
      const path = join(temporaryDirectory, fileName)
      writeFileSync(path, JSON.stringify(value))
      return path
    },
  }
}
