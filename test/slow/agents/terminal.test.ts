import { execFileSync } from 'node:child_process'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test, vi } from 'vitest'
import { startGateway } from '../../kit/gateway.ts'

const INTERACTIVE_PROGRAM = `
  let interruptCount = 0
  process.on('SIGINT', () => console.log('interrupt', ++interruptCount))
  process.on('SIGCONT', () => console.log('continued'))
  process.stdout.on('resize', () => console.log('columns', process.stdout.columns))
  process.stdin.on('data', () => (console.log('total', interruptCount), process.exit(3)))
  console.log('terminal', process.stdin.isTTY, process.stdout.isTTY)`

test('a terminal reaches the command: size, one SIGINT for Ctrl-C, and job control', async () => {
  const directory = process.env.PLIMSOLL_HOME!
  const gateway = await startGateway()
  onTestFinished(gateway.close)
  writeFileSync(join(directory, 'program.js'), INTERACTIVE_PROGRAM)
  const env = { PATH: process.env.PATH, HOME: directory, HISTFILE: '', PLIMSOLL_HOME: directory }
  const runTmux = (...args: string[]) =>
    execFileSync('tmux', ['-S', join(directory, 'socket'), ...args], { env, encoding: 'utf8' })
  const sendKeys = (...keys: string[]) => runTmux('send-keys', ...keys)
  const waitForScreen = (expected: string) =>
    vi.waitFor(() => expect(runTmux('capture-pane', '-pJ')).toContain(expected), { timeout: 60_000, interval: 100 })

  runTmux('new-session', '-d', '-x', '200', '-y', '50', '-c', directory, 'bash --norc')
  try {
    const cliPath = join(import.meta.dirname, '../../../src/cli/main.ts')
    sendKeys(`node '${cliPath}' run --upstream ${gateway.url} -- node program.js`, 'Enter')
    await waitForScreen('terminal true true')
    runTmux('resize-window', '-x', '150')
    await waitForScreen('columns 150')
    sendKeys('C-c')
    await waitForScreen('interrupt 1')
    sendKeys('C-z')
    await waitForScreen('Stopped')
    sendKeys('fg; echo "status $?"', 'Enter')
    await waitForScreen('continued')
    sendKeys('Enter')
    await waitForScreen('total 1\nplimsoll: no model request')
    await waitForScreen('status 3')
  } finally {
    runTmux('kill-server')
  }
})
