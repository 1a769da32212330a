import { expect, test } from 'vitest'
import { countO200kTokens } from '../../../kit/true-load.ts'
import { getMessageText } from '../../../kit/wire-messages.ts'
import { createReadReply, generateSourceLines, generateSourceText } from '../../../kit/workload.ts'
import { getCheckpoints } from '../../../dsh/stock-events.ts'
import { COMPLETED, SMALL_WINDOW, startFixture, createTextStep } from '../../../dsh/fixture.ts'

async function callRecall(fixture, args) {
  await fixture.runSteps(1, () => ({ calls: [{ name: 'recall', arguments: args }] }), 'Look it up.')
  return getMessageText(fixture.gateway.last.step.messages.at(-1))
}

test('a rule from the first turn is sent verbatim after 50 compactions and a restart', async () => {
  const rule = 'Never push to main, and keep "legacy/billing_v2.py" exactly as it is.'
  const fixture = await startFixture(SMALL_WINDOW)
  await fixture.runSteps(2, 10, `Please tidy the repository. ${rule}`)
  for (let turn = 0; fixture.countCompactions().committed < 50; turn++) {
    expect(
      await fixture.runSteps(
        6,
        createTextStep(160),
        `Now do part ${turn}: check every function in that part of the source.`,
      ),
    ).toEqual(COMPLETED)
    if (turn === 10) await fixture.restart()
  }
  expect(getMessageText(fixture.gateway.last.step.messages[1])).toContain(rule)
})

test('the current request follows the checkpoint verbatim, and a finished one is inside it', async () => {
  const fixture = await startFixture(SMALL_WINDOW)
  await fixture.runSteps(2, 10, 'Task A: add the login page.')
  await fixture.runSteps(20, createTextStep(65), 'Task B: fix the checkout total.')
  const [checkpoint, retainedText] = getCheckpoints(fixture)[0].split('</checkpoint>')
  expect(checkpoint).toContain('Task A: add the login page.')
  expect(retainedText.trim()).toBe('Task B: fix the checkout total.')
})

test.each([
  ['omits them', () => 'The work went well and nothing in particular was decided or ruled out along the way.'],
  ['writes ever longer summaries', ({ index }) => 'Much was considered at great length. '.repeat(100 * (index + 1))],
])('paths survive ten compactions in a bounded checkpoint, with a summarizer that %s', async (_, summarizer) => {
  const paths = Array.from({ length: 10 }, (_, index) => `services/billing/ledger_${7310 + index}.py`)
  const fixture = await startFixture({ window: 32_000, output: 2000, summarizer })
  fixture.host.addTool('edit', () => 'Edited.')
  await fixture.runSteps(10, (index) => ({
    calls: [{ name: 'edit', arguments: { file_path: paths[index], old_string: 'a', new_string: 'b' } }],
  }))
  while (fixture.countCompactions().committed < 10)
    expect(await fixture.runSteps(6, createTextStep(200))).toEqual(COMPLETED)
  const [checkpoint, ...others] = getCheckpoints(fixture)
  expect(others).toEqual([])
  expect(paths.filter((path) => !checkpoint.includes(path))).toEqual([])
  expect(countO200kTokens(checkpoint)).toBeLessThan(16_000)
})

test("a Chinese user's text stays untranslated, and the summarizer is told to use their language", async () => {
  const fixture = await startFixture(SMALL_WINDOW)
  await fixture.runSteps(2, 10, '请修复订单服务的超时问题，不要改动数据库结构。')
  await fixture.runSteps(20, createTextStep(65), '继续。')
  expect(getCheckpoints(fixture).join()).toContain('请修复订单服务的超时问题，不要改动数据库结构。')
  expect(getMessageText(fixture.gateway.last.summary.messages.at(-1))).toMatch(/language/)
})

test.each([
  ['masked', 65],
  ['folded', createTextStep(65)],
])('recall finds what was %s, by words, Chinese words or handle, after a restart too', async (_, step) => {
  const fixture = await startFixture(SMALL_WINDOW)
  fixture.host.addTool(
    'read_file',
    () =>
      `${generateSourceLines(30)}\nthe deploy colour is heliotrope\n数据库连接池已经耗尽\n${generateSourceLines(30, 31)}`,
  )
  await fixture.runSteps(1, () => ({ calls: [{ name: 'read_file', arguments: { path: 'status.txt' } }] }))
  const resultSeq = fixture.getEvents().find(({ type }) => type === 'tool/result').seq
  await fixture.runSteps(14, step)
  expect(fixture.getSurface()).not.toContain(resultSeq)
  await fixture.restart()

  const found = await callRecall(fixture, { query: 'deploy colour' })
  expect(found).toContain('the deploy colour is heliotrope')
  expect(await callRecall(fixture, { query: '连接池' })).toContain('数据库连接池已经耗尽')
  expect(await callRecall(fixture, { query: /\bm\d+\b/.exec(found)[0] })).toContain('heliotrope')
})

test('recall pages through a clipped result by its handle, in bounded pages that lose no line', async () => {
  const fixture = await startFixture({ window: 24_000, output: 1000 })
  fixture.host.addTool('dump', () => generateSourceLines(2000))
  await fixture.runSteps(1, () => ({ calls: [{ name: 'dump', arguments: {} }] }))
  const [, query] = /clipped; recall (m\d+)/.exec(fixture.getLastRequestText())
  let recalledText = ''
  for (let page = 1; page < 60 && !recalledText.includes(', 2000)'); page++) {
    const text = await callRecall(fixture, { query, page })
    expect(text.length).toBeLessThan(20_000)
    recalledText += text
  }
  const missing = generateSourceLines(2000)
    .split('\n')
    .filter((line) => !recalledText.includes(line))
  expect(missing.length, 'only a line that straddles two pages may be missing').toBeLessThan(recalledText.length / 2000)
})

test.each([{ query: 'm99999' }, { query: 'zzzunheardof' }, { query: '' }, { query: 'order', page: -3 }, {}])(
  'recall answers %j briefly, and the turn continues',
  async (args) => {
    const fixture = await startFixture()
    await fixture.runSteps(1, () => createReadReply(1), generateSourceText(200))
    expect(await callRecall(fixture, args)).toMatch(/^(?!.*unknown tool).{5,600}$/s)
    expect(fixture.getEvents().at(-1).data.reason).toEqual(COMPLETED)
  },
)
