import { readFileSync, writeFileSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import { parse } from 'yaml'
import { parseSettings } from '../../src/config/schema.ts'
import { LogWriter } from './log-writer.ts'
import { getRemediationCode, getFindingKinds, createTemporaryPath, analyzeFile, analyzeLog } from './harness.ts'

const createFailure = (message: string, code = 'INVALID_REQUEST', status = 400) => ({
  code,
  message: `${status}: ${JSON.stringify({ message })}`,
})
const OPAQUE_FAILURE = createFailure('Bad request')
const CONTEXT_FAILURE = createFailure(
  "This model's maximum context length is 128000 tokens.",
  'CONTEXT_WINDOW_EXCEEDED',
)
const PLIMSOLL = { plimsoll: { version: 1 } }
const createCompactedLog = (options?: object) => new LogWriter(options).completeTurns(20).compact(50, 100)
const repeatBetweenTurns = (log: LogWriter, repeatCount: number, attempt: () => unknown) => {
  for (let count = 0; count < repeatCount; count++) {
    attempt()
    log.completeTurns(1)
  }
  return log
}

describe('there is no finding for', () => {
  test.each<[string, (log: LogWriter) => unknown]>([
    ['one summary that was not smaller', (log) => log.failCompactionAsNotSmaller(100).completeTurns(3)],
    [
      'such summaries far apart',
      (log) => repeatBetweenTurns(log, 6, () => log.failCompactionAsNotSmaller(100).completeTurns(30)),
    ],
    [
      'such summaries between useful compactions',
      (log) => repeatBetweenTurns(log, 6, () => log.failCompactionAsNotSmaller(100).completeTurns(9).compact(25, 50)),
    ],
    [
      'summaries that were rate limited or aborted',
      (log) =>
        repeatBetweenTurns(log, 4, () => log.failCompaction('429: slow down').failCompaction('Request was aborted')),
    ],
    [
      'repeated manual compactions',
      (log) =>
        repeatBetweenTurns(log, 6, () => {
          log.appendEvent('compaction/start', { turn: null })
          log.appendEvent('compaction/end', { turn: null, error: 'summary is not smaller than the shadowed content' })
        }),
    ],
    [
      'opaque 400s followed by a larger accepted request',
      (log) => log.completeTurns(38).failTurns(3, OPAQUE_FAILURE).completeTurns(1),
    ],
    ['one opaque 400 at the end', (log) => log.completeTurns(63).failTurns(1, OPAQUE_FAILURE)],
    [
      'opaque 400s that continued after a compaction',
      (log) => log.completeTurns(63).failTurns(3, OPAQUE_FAILURE).compact(150, 50).failTurns(2, OPAQUE_FAILURE),
    ],
    [
      'a 400 that names another cause',
      (log) => log.completeTurns(80).failTurns(5, createFailure("Unsupported parameter: 'temperature'")),
    ],
    [
      'a rate limit',
      (log) =>
        log.completeTurns(80).failTurns(5, createFailure('Rate limit reached on tokens per min', 'RATE_LIMIT', 429)),
    ],
    ['an outage', (log) => log.completeTurns(80).failTurns(5, createFailure('', 'SERVER', 503))],
    ['a wrong key', (log) => log.completeTurns(80).failTurns(5, createFailure('Incorrect API key', 'AUTH', 401))],
    [
      'opaque 400s that began with a change of parameters',
      (log) => {
        log.completeTurns(80).appendEvent('request/header', { header: { system: 'Be brief.' }, reason: 'change' })
        log.failTurns(5, OPAQUE_FAILURE)
      },
    ],
    [
      'opaque 400s from a model that was just chosen',
      (log) => {
        log
          .completeTurns(80)
          .appendEvent('request/context', { provider: 'acme', model: 'other', contextWindow: 100_000 })
        log.failTurns(5, OPAQUE_FAILURE)
      },
    ],
    [
      'an overflow that compaction recovered from',
      (log) => log.completeTurns(9).startTurn().failRequest(CONTEXT_FAILURE).compact(20, 50).completeStep().endTurn(),
    ],
    [
      'tools that are still running',
      (log) => {
        log.startTurn().completeStep({ results: 0 })
        log.batches.at(-2)!.pop()
      },
    ],
  ])('%s', (_, appendScenario) => {
    const log = createCompactedLog()
    appendScenario(log)
    expect(analyzeLog(log)).toMatchObject({ findings: [], rescue: null })
  })

  test('opaque 400s in a short session, which get a note', () => {
    const session = analyzeLog(new LogWriter().completeTurns(5).failTurns(5, OPAQUE_FAILURE))
    expect(session).toMatchObject({
      status: 'stopped',
      findings: [],
      notes: [expect.stringMatching(/^The last request failed \(400.*more than any accepted.*plimsoll probe/)],
    })
  })

  test('a result or an end that is on a bad line', () => {
    const path = createTemporaryPath('log')
    const lines = createCompactedLog().completeTurns(2).serializeBatches().join('').split('\n')
    const lost = ['"tool/result"', '"compaction/end"'].map((type) => lines.findLastIndex((line) => line.includes(type)))
    writeFileSync(path, lines.map((line, index) => (lost.includes(index) ? line.slice(0, 20) : line)).join('\n'))
    expect(analyzeFile(path)).toMatchObject({ findings: [], notes: [expect.stringContaining('damaged')] })
  })

  test("a parent's loop, in its fork", () => {
    const createLoopingLog = (header: object) => {
      const log = createCompactedLog({ header })
      return repeatBetweenTurns(log, 8, () => log.failCompactionAsNotSmaller(100))
    }
    const parent = createLoopingLog({})
    const fork = createLoopingLog({ seedLength: parent.seq, origin: 'subagent' })
    fork.appendEvent('session/end-seed', {})
    expect(getFindingKinds(analyzeLog(parent))).toEqual(['checkpoint-loop'])
    expect(analyzeLog(fork.completeTurns(2))).toMatchObject({
      subagent: true,
      findings: [],
      turns: { started: 2 },
      compactions: { started: 0 },
    })
  })

  test('the default window alone', () => {
    expect(analyzeLog(createCompactedLog({ window: 262_144 }))).toMatchObject({
      findings: [],
      notes: [expect.stringContaining('default')],
    })
  })
})

test.each<[string, (log: LogWriter) => LogWriter]>([
  ['was folded', (log) => log.startTurn().completeStep({ results: 0 }).endTurn().completeTurns(5).compact(20, 50)],
  ['is under Plimsoll', (log) => log.compact(5, 20, PLIMSOLL).startTurn().completeStep({ results: 0 }).endTurn()],
])('an unanswered call that %s blocks only the migration', (_, appendScenario) => {
  expect(analyzeLog(appendScenario(createCompactedLog())).findings).toMatchObject([
    { kind: 'migration-blocked', unansweredCalls: 1 },
  ])
})

describe('message-cap', () => {
  test.each([
    ['an opaque 400', OPAQUE_FAILURE, 'likely'],
    [
      'a 400 that DSH classifies as an overflow',
      { code: 'CONTEXT_WINDOW_EXCEEDED', message: '400 status code (no body)' },
      'likely',
    ],
    ['a 400 that DSH classifies as a bad key', createFailure('rule failed, trace 403', 'AUTH'), 'likely'],
    ['a stated cap', createFailure('Too many messages: the maximum is 200 messages.'), 'certain'],
  ])('is found behind %s', (_, failure, confidence) => {
    const session = analyzeLog(new LogWriter().completeTurns(67).failTurns(2, failure))
    expect(session).toMatchObject({
      status: 'dead',
      findings: [{ kind: 'message-cap', confidence, bracket: { accepted: 200, rejected: 203 } }],
    })
  })

  test('is fixed by a tarball of this version and a setting that Plimsoll accepts', () => {
    const [install, setting] = analyzeLog(
      new LogWriter({ model: 'a": [b' }).completeTurns(67).failTurns(2, OPAQUE_FAILURE),
    ).findings[0]!.cure
    const { version } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8'))
    expect(install!.code).toBe(`dsh plugin --profile headless add ./plimsoll-${version}.tgz`)
    expect(parseSettings(parse(setting!.code!)[0].config)).toEqual({
      modelPolicies: [{ provider: 'acme', model: 'a": [b', maxMessages: 200 }],
    })
  })

  test('is resolved once Plimsoll has rescued the session, and no installation is suggested', () => {
    const session = analyzeLog(
      new LogWriter({ header: { version: 3 } })
        .completeTurns(67)
        .failTurns(2, OPAQUE_FAILURE)
        .compact(150, 100, PLIMSOLL)
        .completeTurns(1),
    )
    expect(session).toMatchObject({ status: 'recovered', underPlimsoll: true, rescue: null })
    expect(getRemediationCode(session)).toContain('maxMessages: 200')
    expect(getRemediationCode(session)).not.toContain('dsh plugin')
  })
})

describe('checkpoint-loop', () => {
  test('is found where every summary succeeds, one token shorter', () => {
    const log = createCompactedLog({ header: { agentPreset: 'standard' } })
    let tokens = 100
    const session = analyzeLog(repeatBetweenTurns(log, 6, () => log.compact(1, --tokens)))
    expect(session.findings).toMatchObject([{ kind: 'checkpoint-loop', state: 'ongoing', cause: 'unknown' }])
    expect(getRemediationCode(session)).toContain('--profile web')
  })

  test('is resolved after an effective compaction', () => {
    const log = createCompactedLog()
    expect(
      analyzeLog(repeatBetweenTurns(log, 6, () => log.failCompactionAsNotSmaller(100)).compact(25, 50)).status,
    ).toBe('recovered')
  })
})

describe('the window', () => {
  test('is undeclared where the provider accepted more than the default', () => {
    const log = new LogWriter({ window: 262_144 })
    log.tokens = 300_000
    const session = analyzeLog(log.completeTurns(1))
    expect(session.findings).toMatchObject([
      { kind: 'undeclared-window', confidence: 'certain', largestAccepted: 300_000 },
    ])
    expect(getRemediationCode(session)).toContain('contextWindow: 300000')
  })

  test('is undeclared where the provider states another', () => {
    const session = analyzeLog(new LogWriter({ window: 262_144 }).completeTurns(1).failTurns(2, CONTEXT_FAILURE))
    expect(getFindingKinds(session)).toEqual(['overflow', 'undeclared-window'])
    expect(getRemediationCode(session)).toContain('contextWindow: 128000')
  })

  test.each([
    [0, 'settings.yaml'],
    [3, 'settings.yaml'],
    [4, 'cordis.patch.yml'],
  ])('is declared, for log version %i, in %s', (version, file) => {
    const log = new LogWriter({ window: 262_144, header: { version } }).completeTurns(1).failTurns(2, CONTEXT_FAILURE)
    expect(analyzeLog(log).findings[1]!.cure[0]!.text).toContain(file)
  })

  test('is corrected where it was declared too large', () => {
    const session = analyzeLog(new LogWriter({ window: 200_000 }).completeTurns(1).failTurns(2, CONTEXT_FAILURE))
    expect(getFindingKinds(session)).toEqual(['overflow'])
    expect(getRemediationCode(session)).toContain('contextWindow: 128000')
  })

  test('explains opaque 400s near its limit, and no message cap is reported', () => {
    const log = new LogWriter().completeTurns(66)
    log.tokens = 99_000
    expect(analyzeLog(log.completeTurns(1).failTurns(3, OPAQUE_FAILURE)).findings).toMatchObject([
      { kind: 'overflow', confidence: 'likely' },
    ])
  })
})

test('a dead session that no compaction can fit is reported with the content that exceeds the limit', () => {
  const log = new LogWriter({ window: 10_000 }).completeTurns(3)
  const { rescue } = analyzeLog(
    log.startTurn(log.generateText(100_000)).failRequest(CONTEXT_FAILURE).endTurn(CONTEXT_FAILURE),
  )
  expect(rescue).toMatchObject({ fits: false, summary: expect.stringContaining("the user's newest message") })
})

test('a 413 is an overflow of bytes', () => {
  const log = new LogWriter().completeTurns(67).failTurns(2, createFailure('', 'INVALID_REQUEST', 413))
  expect(analyzeLog(log).findings).toMatchObject([{ kind: 'overflow', measure: 'bytes', state: 'fatal' }])
})

test('a lock that later turns ran under is certain, and not harmless', () => {
  const log = new LogWriter().completeTurns(2)
  log.startCompaction()
  expect(analyzeLog(log.completeTurns(2)).findings).toMatchObject([
    { kind: 'unclosed-compaction', confidence: 'certain', harmless: false },
  ])
})
