import { linkSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { afterEach, describe, expect, test, vi } from 'vitest'
import { InputError } from '../../src/core/errors.ts'
import { createProgressReporter } from '../../src/doctor/report/progress.ts'
import { redactError } from '../../src/doctor/trace/redact-error.ts'
import { LogWriter } from './log-writer.ts'
import { captureDoctor, createTemporaryPath } from './harness.ts'

const MESSAGE_CAP_FAILURE = { code: 'INVALID_REQUEST', message: '400: Too many messages' }
const createLog = (id: string, header = {}) => new LogWriter({ header: { id, ...header } }).completeTurns(2)
const storeLog = (home: string, id: string, log: LogWriter, file = 'session.jsonl.zstd') =>
  log.save(join(home, 'sessions', '--home-kim-merger--', id, file))
const getSessionIds = (stdout: string) => JSON.parse(stdout).sessions.map(({ id }: { id: string }) => id)

afterEach(() => {
  vi.unstubAllEnvs()
  vi.useRealTimers()
})

describe("DSH's home", () => {
  test('is searched recursively, sessions are sorted by severity, and skipped files are listed', async () => {
    const home = createTemporaryPath()
    vi.stubEnv('DSH_HOME', home)
    storeLog(home, 'a', createLog('a'))
    storeLog(home, 'b', createLog('b').startTurn().completeStep({ results: 0 }).endTurn(), 'session.jsonl')
    storeLog(home, 'c', createLog('c').failTurns(2, MESSAGE_CAP_FAILURE))
    storeLog(home, 'd', createLog('d', { version: 5 }), 'session.v5.jsonl.zstd')
    symlinkSync(home, join(home, 'sessions', 'cycle'))
    const { status, stdout } = await captureDoctor(undefined, { json: true })
    expect([status, getSessionIds(stdout)]).toEqual([1, ['c', 'b', 'a']])
    expect(JSON.parse(stdout).skipped).toEqual([expect.stringContaining('version 5')])
    expect(stdout).not.toContain('merger')
    expect(getSessionIds((await captureDoctor('b', { json: true })).stdout)).toEqual(['b'])
  })

  test('is ~/.dsh by default', async () => {
    const userHome = createTemporaryPath()
    vi.stubEnv('DSH_HOME', ' ')
    vi.stubEnv('HOME', userHome)
    storeLog(join(userHome, '.dsh'), 'a', createLog('a'))
    expect(await captureDoctor(undefined)).toMatchObject({ status: 0, stdout: expect.stringContaining('No findings.') })
  })

  test('ignores a log that DSH has migrated', async () => {
    const home = createTemporaryPath()
    storeLog(home, 'a', createLog('a').failTurns(2, MESSAGE_CAP_FAILURE))
    storeLog(home, 'a', createLog('a', { version: 3 }), 'session.v3.jsonl.zstd')
    expect(JSON.parse((await captureDoctor(home, { json: true })).stdout).sessions).toMatchObject([{ logVersion: 3 }])
  })

  test('is reported in at most 40 lines, however many sessions are dead', async () => {
    const home = createTemporaryPath()
    for (let id = 0; id < 60; id++) storeLog(home, `${id}`, createLog(`${id}`).failTurns(2, MESSAGE_CAP_FAILURE))
    const { stdout } = await captureDoctor(home)
    expect(stdout).toContain('60 dead')
    expect(stdout.split('\n').length).toBeLessThanOrEqual(40)
  })

  test('is refused if it is missing or has no log', async () => {
    vi.stubEnv('DSH_HOME', createTemporaryPath('none'))
    await expect(captureDoctor(undefined)).rejects.toThrow('set DSH_HOME')
    await expect(captureDoctor(createTemporaryPath())).rejects.toThrow('found no DSH session log')
  })
})

describe('--html', () => {
  test('never overwrites a log, by any name', async () => {
    const log = createLog('a').save(createTemporaryPath('session.jsonl.zstd'))
    const getSiblingPath = (name: string) => join(dirname(log), name)
    const before = readFileSync(log)
    symlinkSync(log, getSiblingPath('soft.html'))
    linkSync(log, getSiblingPath('hard.html'))
    writeFileSync(getSiblingPath('headless.jsonl'), 'damaged')
    for (const name of ['session.jsonl.zstd', 'soft.html', 'hard.html', 'headless.jsonl']) {
      await expect(captureDoctor(log, { html: getSiblingPath(name) })).rejects.toThrow('would overwrite a session log')
    }
    expect(readFileSync(log)).toEqual(before)
  })

  test('replaces an earlier page, and keeps it if the log cannot be read', async () => {
    const html = createTemporaryPath('report.html')
    writeFileSync(html, 'earlier')
    await expect(captureDoctor(createTemporaryPath('none'), { html })).rejects.toThrow(InputError)
    expect(readFileSync(html, 'utf8')).toBe('earlier')
    await captureDoctor(createLog('a').save(createTemporaryPath('log')), { html })
    expect(readFileSync(html, 'utf8')).toContain('</html>')
    expect(readdirSync(dirname(html))).toEqual(['report.html'])
  })

  test('reports a path that cannot be written', async () => {
    await expect(
      captureDoctor(createLog('a').save(createTemporaryPath('log')), { html: createTemporaryPath('no/report.html') }),
    ).rejects.toThrow('cannot write')
  })
})

test('no report format holds conversation text, a key or a control character', async () => {
  const secret = 'Zanzibar merger closes Friday, PIN 482913, key sk-live-Qx7'
  const controlCharacters = '\u001B[2J\u009B\u202E\r\n'
  const failure = { code: secret, message: `400: Too many messages; you sent "${secret}" ${controlCharacters}` }
  const log = new LogWriter({
    model: `m${controlCharacters}`,
    header: { id: `s${controlCharacters}`, cwd: '/home/Zanzibar' },
  })
  log.startTurn(secret).completeStep().endTurn().failCompaction(secret).failCompaction(secret).failCompaction(secret)
  log.failTurns(1, failure).failTurns(2, { ...failure, code: 'INVALID_REQUEST' })
  const [path, html] = [log.save(createTemporaryPath('log')), createTemporaryPath('report.html')]
  const outputs = [
    (await captureDoctor(path, { html })).stdout,
    (await captureDoctor(path, { json: true })).stdout,
    readFileSync(html, 'utf8'),
  ]
  for (const output of outputs) {
    expect(output).toContain('Too many messages')
    expect(output).not.toMatch(/Zanzibar|Friday|482913|Qx7/i)
    expect(output.replaceAll('\n', '')).not.toMatch(/\p{C}/u)
  }
})

test.each([
  ['400: {"message":"prompt is too long: 210000 tokens > 200000 maximum"}', 'prompt is too long 210000 tokens'],
  ['Invalid input value 5551234 for you', 'Invalid input value'],
  ['请求失败：我的密码是 hunter2', ''],
])('an error is redacted to allowed words: %s', (text, expected) => {
  expect(redactError(text)).toBe(expected)
})

test('progress appears only after a delay, and is cleared at the end', () => {
  vi.useFakeTimers()
  const write = vi.fn()
  const progress = createProgressReporter(4, { isTTY: true, write })
  progress.update(0, 0.1)
  expect(write).not.toHaveBeenCalled()
  vi.advanceTimersByTime(1000)
  progress.update(1, 0.5)
  progress[Symbol.dispose]()
  expect(write.mock.calls.flat()).toEqual(['\r\u001B[KReading log 2 of 4: 50%', '\r\u001B[K'])
})
