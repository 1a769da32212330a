// One suite for every DSH version that the plugin has an adapter for.
import { describe, expect, test } from 'vitest'
import { generateSourceText } from '../kit/workload.ts'
import { startManualHost, SYSTEM_PROMPT, VERSIONS, countWireMessages } from './manual-host.ts'

const RULE = 'Never push to main.'

describe.each(VERSIONS)('DSH %s', (version) => {
  async function runSteps(host, stepCount, text, output) {
    for (let index = 0; index < stepCount; index++) {
      host.appendGroup(`${index}: ${text}`, output)
      expect(await host.sendRequest()).toBeUndefined()
    }
  }

  test('no request has more than maxMessages, and the system prompt and the user text stay', async () => {
    const host = await startManualHost(version, { config: { maxMessages: 40 } })
    host.beginTurn(RULE)
    await runSteps(host, 100, 'Reading.', 'ok')
    expect(Math.max(...host.requests.map(countWireMessages))).toBeLessThanOrEqual(40)
    expect(host.countEvents('compaction/end')).toBeGreaterThan(4)
    expect(host.countEvents('compaction/end')).toBe(host.countEvents('compaction/summary'))
    const { system, messages } = host.requests.at(-1)
    expect(system ?? messages[0].content[0].text).toBe(SYSTEM_PROMPT)
    expect(host.getSurfaceText()).toContain(RULE)
    expect(host.getSurfaceText()).toContain('a rewrite was ruled out')
  })

  test('a result over the window is clipped in place', async () => {
    const host = await startManualHost(version)
    host.beginTurn(RULE)
    await runSteps(host, 1, 'Reading.', `HEAD ${generateSourceText(400_000)} TAIL`)
    expect(host.getSurfaceText()).toMatch(/HEAD.*characters clipped.*TAIL/)
    expect(host.getSurfaceText().length).toBeLessThan(120_000)
    expect([host.countEvents('compaction/prune'), host.countEvents('compaction/start')]).toEqual([1, 0])
  })

  test('a call with no result blocks no fold', async () => {
    const host = await startManualHost(version, { config: { summary: 'none' } })
    host.beginTurn(RULE)
    host.appendGroup('This call is lost.')
    await runSteps(host, 60, generateSourceText(4000), 'ok')
    expect(host.getSurfaceText().length).toBeLessThan(130_000)
  })

  test('an undeclared cap is learned, with at most six rejections', async () => {
    const getFailure = (options) => (countWireMessages(options) > 60 ? '400: {"message":"Bad request"}' : undefined)
    const host = await startManualHost(version, { getFailure })
    host.beginTurn(RULE)
    await runSteps(host, 100, 'Reading.', 'ok')
    expect(host.requests.filter(getFailure).length).toBeLessThanOrEqual(6)
    expect(host.requests.slice(-40).filter(getFailure)).toEqual([])
  })

  test("a user's rule survives compactions and a restart", async () => {
    const host = await startManualHost(version, { config: { maxMessages: 20 } })
    for (const prompt of [RULE, 'Now the tests.', 'Now the docs.']) {
      host.beginTurn(prompt)
      await runSteps(host, 20, 'Reading.', 'ok')
      host.endTurn()
      host.reopen()
    }
    expect(host.getSurfaceText()).toContain(RULE)
    expect(host.getSurfaceText().split('Now the tests.')).toHaveLength(2)
  })

  test('compactNow folds an idle session once, and then finds nothing to fold', async () => {
    const host = await startManualHost(version)
    host.beginTurn(RULE)
    await runSteps(host, 10, generateSourceText(2000), 'ok')
    host.endTurn()
    const result = await host.ctx.compaction.compactNow(host.getAgent(), host.signal, 'command-1')
    expect(result).toMatchObject({
      sourceCommandId: 'command-1',
      summarySeq: result.startSeq + 1,
      endSeq: result.startSeq + 3,
    })
    expect(result.shadowedSeqs).toHaveLength(19)
    expect(await host.ctx.compaction.compactNow(host.getAgent(), host.signal)).toBeNull()
    expect(host.countEvents('compaction/start')).toBe(1)
  })

  test('compactRegion folds only its range, and refuses one that divides a group', async () => {
    const host = await startManualHost(version)
    host.beginTurn(RULE)
    await runSteps(host, 10, generateSourceText(2000), 'ok')
    const nodes = host.session.surface.nodes.slice(-20)
    const fold = (from, to) => host.ctx.compaction.compactRegion(nodes[from], nodes[to], host.getAgent())
    await expect(fold(2, 8)).rejects.toThrow(/separate a tool call/)
    await expect(fold(9, 2)).rejects.toThrow(/not a range/)
    expect((await fold(2, 9)).shadowedSeqs).toEqual(nodes.slice(2, 10))
    expect(host.session.surface.nodes.slice(-13).toSpliced(2, 1)).toEqual(nodes.toSpliced(2, 8))
  })

  test('an overflow that a caller reports shrinks the session, unless the lock is held', async () => {
    const host = await startManualHost(version)
    host.beginTurn(RULE)
    await runSteps(host, 10, generateSourceText(2000), 'ok')
    const reportOverflow = () => host.ctx.compaction.compactIfNeeded(host.getAgent(), 'context-overflow', host.signal)
    expect(await host.ctx.compaction.compactIfNeeded(host.getAgent(), 'pressure', host.signal)).toBeNull()
    expect((await reportOverflow()).shadowedSeqs.length).toBeGreaterThan(10)
    host.session.append('compaction/start', { compactionId: 'other', turn: 1 })
    await expect(reportOverflow()).rejects.toMatchObject({ code: 'busy' })
  })
})
