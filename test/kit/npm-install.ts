// Installs the package with npm in a project outside the checkout, as a user does.
import { execFile } from 'node:child_process'
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { expect, onTestFinished } from 'vitest'
import { findViolations } from './wire-rules.ts'

const MESSAGES = Array.from({ length: 301 }, (_, index) => ({
  role: index % 2 ? 'assistant' : 'user',
  content: `Message ${index}.`,
}))

const LIBRARY_PROGRAM = `
import { readFileSync } from 'node:fs'
import { createCompactor } from 'plimsoll'
const { body } = await createCompactor({ maxMessages: 100 }).fit(JSON.parse(readFileSync('request.json', 'utf8')))
console.log(JSON.stringify(body))`

/** Installs `source`, asserts that the command and the library fit a request alike, and returns npm's warnings. */
export async function expectWorkingInstall(source: string): Promise<string> {
  const cwd = mkdtempSync(join(tmpdir(), 'plimsoll-user-'))
  onTestFinished(() => rmSync(cwd, { recursive: true }))
  const run = (file: string, args: string[]) => promisify(execFile)(file, args, { cwd })
  writeFileSync(join(cwd, 'package.json'), '{}')
  writeFileSync(join(cwd, 'request.json'), JSON.stringify({ model: 'm', messages: MESSAGES }))

  const { stderr } = await run('npm', ['install', '--prefer-offline', '--no-audit', '--loglevel=warn', source])
  expect(readdirSync(join(cwd, 'node_modules'))).not.toContain('@deepseek-ai')
  const command = await run('node_modules/.bin/plimsoll', ['compact', 'request.json', '--max-messages', '100'])
  const fittedBody = JSON.parse(command.stdout)
  expect(fittedBody.messages.length).toBeLessThanOrEqual(100)
  expect(findViolations('chat', fittedBody)).toEqual([])
  const library = await run(process.execPath, ['--input-type=module', '-e', LIBRARY_PROGRAM])
  expect(JSON.parse(library.stdout)).toEqual(fittedBody)
  return stderr
}
