// DSH 0.1.5 has no agent loop on npm, so the test appends events to its real Session, which validates each.
import { writeFileSync } from 'node:fs'
import { expect, onTestFinished, test } from 'vitest'
import { readLines } from '../../src/dsh/log/lines.ts'
import { encodeFrame } from '../../src/dsh/log/zstd.ts'
import { getHostDirectory, importFromHost } from '../kit/dsh-host.ts'
import { createTemporaryPath, analyzeFile, captureDoctor } from './harness.ts'

const importPackage = (name: string) => importFromHost(name, getHostDirectory('0.1.5-rc.2'))
const ROUTE = { provider: 'acme', model: 'model-1' }
const APPEND = { surfaceOp: 'append' }
const createContent = (text: string) => [{ type: 'text', text }]

async function createDeadSession({ unansweredTurn = 0 } = {}) {
  const ctx = new (await importPackage('cordis')).Context()
  onTestFinished(() => ctx.fiber.dispose())
  for (const name of ['llm', 'session', 'session-projection', 'token-meter'])
    await ctx.plugin((await importPackage(`dsh-${name}`)).default)
  const llm = await importPackage('dsh-llm')
  const { BasicCompactionEngine } = await importPackage('dsh-compaction-basic')
  await ctx.plugin(
    class extends BasicCompactionEngine {
      summarize = async () => ({ summary: createContent('Files were read.'), ...ROUTE })
    },
    { auto: false },
  )
  const session = ctx.sessions.create('session-3')
  const messageCounts: number[] = []

  for (let turn = 1; turn <= 12; turn++) {
    const position = { turn, step: 1 }
    session.append('turn/start', { turn })
    if (turn === 5)
      await ctx.compaction.compactRegion(session.surface.nodes[1], session.surface.nodes[9], { session, options: {} })
    session.append('step/start', position)
    if (turn === 1) {
      session.append(
        'system/message',
        { ...position, message: llm.createSystemMessage('Be brief.', '@deepseek-ai/dsh-system-prompt') },
        APPEND,
      )
      session.append('request/header', { header: { config: ROUTE }, reason: 'initial' })
      session.append('request/context', { ...ROUTE, contextWindow: 100_000 })
    }
    session.append(
      'user/message',
      llm.createUserMessage({ content: createContent('Read on. '.repeat(50)), source: { kind: 'user' } }),
      APPEND,
    )
    messageCounts.push(session.deriveMessages().length)
    const error = turn > 10 && { code: 'INVALID_REQUEST', message: '400: Too many messages' }
    if (error) {
      const stream = [{ type: 'chunk', time: 1, chunk: { type: 'finish', reason: { kind: 'error', failure: error } } }]
      session.append('assistant/attempt', { ...position, stream })
      session.append('assistant/attempt', { ...position, stream })
    } else {
      const callId = `call_${turn}`
      const message = llm.createAssistantMessage({
        content: [{ type: 'tool-call', id: callId, name: 'read', arguments: '{}' }],
        source: ROUTE,
      })
      session.append('assistant/message', { ...position, message, stream: [] }, APPEND)
      if (turn !== unansweredTurn) session.append('tool/call', { ...position, callId, name: 'read', arguments: '{}' })
      if (turn !== unansweredTurn)
        session.append(
          'tool/result',
          {
            ...position,
            message: llm.createToolResultMessage({ callId, content: createContent('A line.'), isError: false }),
          },
          APPEND,
        )
    }
    session.append('step/end', position)
    session.append('turn/end', { turn, reason: error ? { kind: 'error', error } : { kind: 'completed' } })
  }
  return { ctx, session, messageCounts }
}

function saveSession(session: any): string {
  const path = createTemporaryPath('session.v3.jsonl.zstd')
  const rows = [{ type: 'session', delegationDepth: 0, ...session.header }, ...session.snapshotEvents()]
  writeFileSync(path, Buffer.concat(rows.map((row) => encodeFrame(`${JSON.stringify(row)}\n`))))
  return path
}

test("a version 3 log gets the surface, sizes and requests that DSH's own code gives it", async () => {
  const { ctx, session, messageCounts } = await createDeadSession()
  expect(analyzeFile(saveSession(session))).toMatchObject({
    logVersion: 3,
    status: 'dead',
    damage: [],
    rescue: { fits: true, before: { messages: messageCounts[11] } },
    surface: {
      nodes: session.surface.nodes.length,
      tokens: ctx.tokenMeter.measure(session).surfaceTokens,
      checkpoints: 1,
    },
    usage: { requests: 14, failedRequests: 4 },
    compactions: { started: 1, landed: 1 },
    findings: [{ kind: 'message-cap', bracket: { accepted: messageCounts[9], rejected: messageCounts[10] } }],
  })
})

test("a version 3 fork does not inherit its parent's findings", async () => {
  const { ctx, session } = await createDeadSession()
  expect(analyzeFile(saveSession(ctx.sessions.fork(session)))).toMatchObject({ findings: [], turns: { started: 0 } })
})

test("a repaired version 3 log passes DSH 0.2.1's migration, which accepts Plimsoll 0.1.0's fields in that version", async () => {
  const { createSessionFormatCatalogWithChildren } = await importFromHost('dsh-session-format-catalog')
  const path = saveSession((await createDeadSession({ unansweredTurn: 6 })).session)
  const addField = (row: any) => {
    const owner = row.type === 'compaction/summary' ? row.data : row.surfaceOp?.op && row.data.source
    if (owner) owner.plimsoll = { version: 1 }
    return row
  }
  function migrate() {
    const [header, ...rows] = Array.from(readLines(path, Infinity), (line: any) => JSON.parse(line.text))
    const options = { recovery: 'strict', validation: 'current' }
    const restore = createSessionFormatCatalogWithChildren([]).createRestore(header, options)
    for (const row of rows) restore.decodeRow(addField(row))
    return restore.finish()
  }
  expect(migrate).toThrow('unresolved tool call')
  expect((await captureDoctor(path, { repair: true })).status).toBe(0)
  expect(migrate().header.version).toBe(4)
})
