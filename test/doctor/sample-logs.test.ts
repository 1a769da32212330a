import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { findSharedData } from '../kit/shared-data.ts'
import { captureDoctor, analyzeFile } from './harness.ts'

const directory = findSharedData('dsh/logs/0.1.0-rc.8')

const EXPECTED = {
  'healthy-with-compaction': ['healthy', []],
  'message-cap-dead': ['dead', [{ kind: 'message-cap', bracket: { accepted: 2043, rejected: 2056 } }]],
  'loop-tail': ['ailing', [{ kind: 'checkpoint-loop', cause: 'large-message' }]],
  'loop-estimate': ['ailing', [{ kind: 'checkpoint-loop', cause: 'low-estimate' }]],
  'loop-orphan': [
    'dead',
    [
      { kind: 'checkpoint-loop', cause: 'unanswered-call' },
      { kind: 'unanswered-call', calls: 1 },
      { kind: 'overflow', count: 7 },
      { kind: 'migration-blocked', unansweredCalls: 1, plimsollFields: 0 },
    ],
  ],
  'unclosed-start': ['ailing', [{ kind: 'unclosed-compaction', harmless: false }]],
  'unclosed-start-resumed': ['recovered', [{ kind: 'unclosed-compaction', harmless: true }]],
} as const

describe.skipIf(!directory).each(Object.entries(EXPECTED))('%s', (name, [status, findings]) => {
  const file = `${name}.jsonl.zstd`

  test('has the counts that DSH and the gateway recorded', () => {
    const answer = JSON.parse(readFileSync(join(directory!, 'answers.json'), 'utf8'))[file]
    const session = analyzeFile(join(directory!, file))
    expect(session).toMatchObject({
      id: answer.sessionId,
      events: answer.events,
      damage: [],
      surface: { nodes: answer.surfaceNodes, tokens: answer.surfaceTokens, checkpoints: answer.checkpointsOnSurface },
      usage: { window: answer.contextWindow, mostMessages: answer.gateway.largestAcceptedMessages },
      compactions: {
        started: answer.compactionStarts,
        landed: answer.compactionsLanded,
        failed: answer.compactionsFailed,
        unclosed: answer.unclosedStarts,
        manual: answer.manualCompactions,
        prunes: answer.prunedToolResults,
        longestRunOfFailures: answer.longestRunOfFailures,
        landedOnLoneCheckpoint: answer.landedOnLoneCheckpoint,
      },
    })
    expect(session.compactions.failedByReason['not-smaller'] ?? 0).toBe(answer.failedNotSmaller)
    expect(session.turns).toEqual({
      started: answer.turnsStarted,
      completed: answer.turnsCompleted,
      interrupted: answer.turnsInterrupted,
      errors: answer.turnErrors,
    })
  })

  test(`is ${status}, with its findings and no others`, async () => {
    const result = await captureDoctor(join(directory!, file), { json: true })
    expect(JSON.parse(result.stdout).sessions).toMatchObject([{ status, findings }])
    expect(JSON.parse(result.stdout).sessions[0].rescue?.fits).toBe(status === 'dead' ? true : undefined)
    expect(result.status).toBe(status === 'healthy' ? 0 : 1)
  })
})
