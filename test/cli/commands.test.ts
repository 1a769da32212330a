import { existsSync, readdirSync, readFileSync, truncateSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { afterAll, describe, expect, test } from 'vitest'
import { ScopeRegistry } from '../../src/limits/scope.ts'
import { createChatSession } from '../compactor/chat-session.ts'
import { createTemporaryPath, writeTemporaryFile } from '../doctor/harness.ts'
import { buildCommand } from '../http/command.ts'
import { findSharedData } from '../kit/shared-data.ts'
import { generateSourceText } from '../kit/workload.ts'

const { run, remove } = buildCommand()
afterAll(remove)

const REQUEST = JSON.stringify(createChatSession(60))

function expectRefusal({ status, stdout, stderr }, cause, expectedStatus = 2) {
  expect({ status, stdout }).toEqual({ status: expectedStatus, stdout: '' })
  expect(stderr).toMatch(/^plimsoll: [^\n]+\n$/)
  expect(stderr).toMatch(cause)
}

describe('compact', () => {
  test('prints the fitted body, and reports on standard error', async () => {
    const { status, stdout, stderr } = await run(['compact', writeTemporaryFile(REQUEST), '--max-messages', '50'])
    expect(status).toBe(0)
    expect(JSON.parse(stdout).messages.length).toBeLessThan(50)
    expect(stderr).toMatch(/^plimsoll: .*122 → \d+ messages.*folded/)
  })

  test('a body and settings as an editor saves them give the same result, and flags take precedence', async () => {
    const addEditorArtifacts = (text) => `\uFEFF\r\n${text.replaceAll('\n', '\r\n')}\r\n\r\n`
    const config = writeTemporaryFile(addEditorArtifacts('contextWindow: 16000\nmaxMessages: 5'), 'plimsoll.yml')
    const clean = await run([
      'compact',
      writeTemporaryFile(REQUEST),
      '--context-window',
      '16000',
      '--max-messages',
      '0',
    ])
    const pretty = writeTemporaryFile(addEditorArtifacts(JSON.stringify(JSON.parse(REQUEST), null, 2)))
    expect(await run(['compact', pretty, '--config', config, '--max-messages=0', '--summary', 'NONE'])).toEqual(clean)
  })

  test('-o may name the input, and a failure leaves it unchanged', async () => {
    const path = writeTemporaryFile(REQUEST)
    expectRefusal(
      await run(['compact', path, '--context-window', '20', '-o', path]),
      /cannot fit the request.*limit is 20 tokens/,
      3,
    )
    expect(readFileSync(path, 'utf8')).toBe(REQUEST)
    expect((await run(['compact', path, '--max-bytes', '30000', '-o', path])).stdout).toBe('')
    expect(readFileSync(path).length).toBeLessThanOrEqual(30_000)
    expect(readdirSync(dirname(path))).toEqual(['file'])
  })

  test.each([
    ['bad JSON', '{"messages": [my secret words', [], /not valid JSON/],
    ['an empty file', '', [], /it is empty/],
    ['UTF-16', Buffer.from(`\uFEFF${REQUEST}`, 'utf16le'), [], /not UTF-8/],
    ['an unknown shape', '{"prompt": []}', [], /unknown request shape/],
    ['a bad value', REQUEST, ['--max-messages', '12k'], /maxMessages must be a non-negative integer, not "12k"/],
    ['an empty value', REQUEST, ['--max-messages', ''], /maxMessages must be/],
    ['a misspelt flag', REQUEST, ['--max-mesages', '5'], /Did you mean --max-messages/],
    ['a missing config', REQUEST, ['--config', 'nowhere.yml'], /cannot read nowhere.yml: no such file/],
    ['a model summary', REQUEST, ['--summary', 'model'], /calls no model/],
    ['an output that cannot be written', REQUEST, ['-o', 'nowhere/out.json'], /cannot write nowhere\/out.json/],
  ])('refuses %s in one line', async (_, content, flags, cause) => {
    const result = await run(['compact', writeTemporaryFile(content), ...flags])
    expectRefusal(result, cause)
    expect(result.stderr).not.toContain('secret')
  })

  test.each([
    ['maxMesages: 5', /plimsoll.yml: unknown setting "maxMesages"; did you mean "maxMessages"/],
    ['maxMessages: 5\nmaxMessages: 6', /must be unique at line 2/],
    ['- id: plimsoll', /must be a mapping/],
  ])('refuses the config %j', async (config, cause) => {
    expectRefusal(
      await run(['compact', writeTemporaryFile(REQUEST), '--config', writeTemporaryFile(config, 'plimsoll.yml')]),
      cause,
    )
  })

  test('refuses a file over the limit', async () => {
    const [path, output] = [writeTemporaryFile(generateSourceText(10)), createTemporaryPath('out.json')]
    truncateSync(path, 401 << 20)
    expectRefusal(await run(['compact', path, '-o', output]), /over the limit of 400 MB/)
    expect(existsSync(output)).toBe(false)
  })
})

describe('recall', () => {
  test('finds words and handles in a body, and fails where nothing matches', async () => {
    const path = writeTemporaryFile(REQUEST)
    expect((await run(['recall', path, 'marker_7_'])).stdout).toMatch(/^\[m17 tool output\]\nmarker_7_/)
    expect((await run(['recall', path, 'm1'])).stdout).toBe('[m1 user]\nPort the parser.\n')
    expectRefusal(await run(['recall', path, 'zebra']), /Nothing matches/, 1)
    expectRefusal(await run(['recall', path, 'm1', '--page', 'x']), /--page must be/)
  })

  const logDirectory = findSharedData('dsh/logs/0.1.0-rc.8')
  test.skipIf(!logDirectory)('finds in a DSH log what a compaction replaced', async () => {
    const log = join(logDirectory, 'healthy-with-compaction.jsonl.zstd')
    const { stdout } = await run(['recall', log, 'm0-m60'])
    const [, handle, userText] = /^\[(m\d+) user\]\n(.+)/m.exec(stdout)
    expect((await run(['recall', log, userText])).stdout).toContain(`[${handle} user]`)
  })
})

describe('limits', () => {
  test('shows each limit with its evidence, and forgets one route', async () => {
    const scopes = new ScopeRegistry()
    scopes
      .get('a.example/v1/big', 'key')
      .storeLimit({ fact: 'messages', value: 2047, source: 'tested', passed: 2047, failed: 2049 })
    scopes.get('a.example/v1/small\u001b[2J', 'key').storeLimit({ fact: 'window', value: 8000, source: 'stated' })
    const { stdout } = await run(['limits'])
    expect(stdout).toMatch(/a.example\/v1\/big\n {2}at most 2,047 messages \(.*2,047.*2,049.*\).*retested/)
    expect(stdout).not.toContain('\u001b')

    expectRefusal(await run(['limits', '--forget', 'https://a.example/v1']), /could mean/)
    expectRefusal(await run(['limits', '--forget', 'other']), /nothing is stored/)
    expect((await run(['limits', '--forget', 'a.example/v1/big'])).status).toBe(0)
    expect(JSON.parse((await run(['limits', '--json'])).stdout).limits).toMatchObject([{ fact: 'window', value: 8000 }])
  })
})
