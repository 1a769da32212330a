// Analyzes logs that real DSH wrote: version 4 by 0.2.1-rc.2, and version 0 by 0.1.0-rc.8.
import { expect, onTestFinished, test } from 'vitest'
import { bootHost, type HostOptions } from '../kit/dsh-in-process.ts'
import { OPAQUE_400 } from '../kit/gateway-caps.ts'
import { echoingSummarizer } from '../kit/gateway-script.ts'
import { createCharacterCounter, startGateway, type GatewayOptions } from '../kit/gateway.ts'
import { createReadReply, createTurnScript, generateSourceText } from '../kit/workload.ts'
import { getRemediationCode, getFindingKinds, createTemporaryPath, analyzeFile } from './harness.ts'

const STOCK_0_1_0 = { version: '0.1.0-rc.8' } as const
/** By default, the stock engine of 0.2.1 does not compact in a window as small as these tests use. */
const STOCK_0_2_1 = { config: { headroomTokens: 0, maxTokens: 8192 } }
const STOCK_BY_LOG_VERSION = { 0: STOCK_0_1_0, 4: STOCK_0_2_1 }

async function startSession(contextWindow: number, options: GatewayOptions, hostOptions: Partial<HostOptions> = {}) {
  const home = createTemporaryPath()
  const gateway = await startGateway({
    count: createCharacterCounter(1),
    script: createTurnScript(3, () => createReadReply(20, 2)),
    ...options,
  })
  const host = await bootHost({ gateway, home, engine: 'stock', models: [{ contextWindow }], ...hostOptions })
  onTestFinished(() => host.stop().then(gateway.close))
  const session = await host.open()
  const runTurns = async (turns: number) => {
    for (let turn = 0; turn < turns; turn++) await session.runTurn('Carry on.')
  }
  return { gateway, host, session, runTurns, analyze: () => analyzeFile(home) }
}

test.each([
  ['worded as in the report', 0, 'opaque'],
  ['worded as in the report', 4, 'opaque'],
  ['stated', 4, 'stated'],
  ['opaque', 4, () => ({ status: 400, body: 'Request failed' })],
] as const)(
  'the bounds of a cap that is %s are those that the gateway saw, in log version %i',
  async (_, logVersion, reply) => {
    const { gateway, runTurns, analyze } = await startSession(
      500_000,
      {
        caps: [{ measure: 'messages', limit: 100, reply }],
      },
      STOCK_BY_LOG_VERSION[logVersion],
    )
    await runTurns(12)
    const bracket = {
      accepted: gateway.listAccepted('step').at(-1)!.load.messages,
      rejected: gateway.listRejected('step')[0]!.load.messages,
    }
    expect(analyze()).toMatchObject({ logVersion, status: 'dead', findings: [{ kind: 'message-cap', bracket }] })
    const { before, after } = analyze().rescue!
    expect(before.messages).toBe(gateway.listRejected('step').at(-1)!.load.messages)
    expect(after.messages).toBeLessThan(100)
  },
)

test.each([
  ['large-message', 0, 20_000, 1, 2, (session: any) => session.runTurn(generateSourceText(56_000))],
  ['large-message', 4, 20_000, 1, 2, (session: any) => session.runTurn(generateSourceText(56_000))],
  ['low-estimate', 4, 80_000, 5, 10, () => {}],
  ['unanswered-call', 0, 20_000, 1, 12, (session: any) => session.runTurnWithoutResults('Carry on.')],
] as const)(
  'a loop caused by %s is attributed to it, in log version %i',
  async (cause, logVersion, window, tokenRatio, turns, induceLoop) => {
    const { session, runTurns, analyze } = await startSession(
      window,
      {
        summarizer: echoingSummarizer,
        count: createCharacterCounter(tokenRatio),
      },
      STOCK_BY_LOG_VERSION[logVersion],
    )
    await runTurns(2)
    await induceLoop(session)
    await runTurns(turns)
    expect(analyze().findings[0]).toMatchObject({ kind: 'checkpoint-loop', cause })
  },
)

test('a session with compactions, a failed summary, a 400, a rate limit and an abort, is healthy', async () => {
  const { gateway, host, session, runTurns, analyze } = await startSession(16_000, {}, STOCK_0_2_1)
  const { script } = gateway.options
  gateway.options.summarizer = ({ index }) => (index === 0 ? '' : 'So far, files were read.')
  await runTurns(12)
  for (const rejection of [OPAQUE_400, { status: 429, body: 'Slow down' }]) {
    gateway.options.interceptRequest = () => rejection
    await runTurns(1)
    gateway.options.interceptRequest = undefined
    await runTurns(1)
  }
  gateway.options.script = () => {
    session.abort()
    return createReadReply(5)
  }
  await runTurns(1)
  gateway.options.script = script
  await runTurns(1)
  const report = analyze()
  expect(report).toMatchObject({
    findings: [],
    compactions: { failed: 1 },
    turns: { errors: { INVALID_REQUEST: 1, RATE_LIMIT: 1 } },
  })
  expect(report.compactions.landed).toBeGreaterThan(0)
  const { nodes, surfaceTokens } = host.ctx.tokenMeter.measure(session.agent.session)
  expect(report.surface).toEqual({ nodes: nodes.length, tokens: surfaceTokens, checkpoints: 1 })
})

test('a cap that Plimsoll learned and recovered from is no finding', async () => {
  const { gateway, runTurns, analyze } = await startSession(
    500_000,
    { caps: [{ measure: 'messages', limit: 100, reply: 'opaque' }] },
    { engine: 'plimsoll' },
  )
  await runTurns(20)
  expect(gateway.listRejected('step').length).toBeGreaterThan(0)
  expect(analyze()).toMatchObject({
    status: 'healthy',
    underPlimsoll: true,
    notes: [expect.stringContaining('recovered')],
  })
})

test('a session that died under Plimsoll is not told to install it', async () => {
  const { session, runTurns, analyze } = await startSession(
    20_000,
    { caps: [{ measure: 'tokens', limit: 20_000 }] },
    { engine: 'plimsoll' },
  )
  await runTurns(1)
  await session.runTurn(generateSourceText(200_000))
  expect(analyze()).toMatchObject({ status: 'dead', underPlimsoll: true, rescue: { fits: false } })
  expect(getRemediationCode(analyze())).not.toContain('dsh plugin')
})

test('usage over the default window shows that the window was never declared', async () => {
  const { runTurns, analyze } = await startSession(undefined as never, {
    script: () => ({ text: 'Done.', usage: { input: 280_000 } }),
  })
  await runTurns(2)
  expect(getFindingKinds(analyze())).toEqual(expect.arrayContaining(['overflow', 'undeclared-window']))
  expect(analyze().usage.overflows[0]).toEqual({ turn: 1, tokens: 280_000, counted: true, window: 262_144 })
})
