// Runs the `plimsoll` command as a child process. A bundle starts several times faster than the sources.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { buildSync } from 'esbuild'
import { BUNDLE_OPTIONS } from '../../scripts/bundle-options.js'
import { CHECKOUT } from '../kit/dsh-host.ts'

export function buildCommand() {
  const cacheDirectory = join(CHECKOUT, 'node_modules/.cache')
  mkdirSync(cacheDirectory, { recursive: true })
  const outputDirectory = mkdtempSync(join(cacheDirectory, 'plimsoll-command-'))
  buildSync({
    ...BUNDLE_OPTIONS,
    entryPoints: { cli: join(CHECKOUT, 'src/cli/main.ts') },
    outdir: outputDirectory,
    outExtension: { '.js': '.mjs' },
  })

  function spawnCommand(args: string[], env = {}) {
    const child = spawn(
      process.env.PLIMSOLL_TEST_NODE ?? process.execPath,
      [join(outputDirectory, 'cli.mjs'), ...args],
      {
        env: { PLIMSOLL_HOME: process.env.PLIMSOLL_HOME, ...env },
      },
    )
    const output = { stdout: '', stderr: '' }
    for (const name of ['stdout', 'stderr'] as const)
      child[name].setEncoding('utf8').on('data', (text) => (output[name] += text))
    const exited = once(child, 'close').then(([status]) => ({ status, ...output }))
    return { child, output, exited }
  }

  async function startProxy(args: string[], env = {}) {
    const proxy = spawnCommand(['proxy', '--port', '0', ...args], env)
    const earlyExit = proxy.exited.then(({ stderr }) => Promise.reject(new Error(stderr)))
    await Promise.race([once(proxy.child.stdout, 'data'), earlyExit])
    return { ...proxy, url: proxy.output.stdout.trim() }
  }

  return {
    run: (args: string[], env = {}) => spawnCommand(args, env).exited,
    startProxy,
    remove: () => rmSync(outputDirectory, { recursive: true }),
  }
}
