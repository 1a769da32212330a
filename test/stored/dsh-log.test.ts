// The fixture is a log that release 0.1.0 wrote. Do not change it: every later release must load all of it.
import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { startManualHost } from '../contract/manual-host.ts'
import { generateSourceText } from '../kit/workload.ts'

const EVENTS = readFileSync(new URL('dsh-log-1.jsonl', import.meta.url), 'utf8')
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line))

test('the user text, the summary and the facts behind a checkpoint of format version 1 are in the next checkpoint', async () => {
  const host = await startManualHost('0.1.0-rc.8', { config: { summary: 'none' } })
  host.reopen(EVENTS)
  for (const output of [generateSourceText(20_000), 'ok']) host.appendGroup('Reading.', output)
  await host.ctx.compaction.compactNow(host.getAgent(), host.signal)
  const [checkpoint, userText] = host.session.deriveMessages()[0].content.map((block) => block.text)
  expect(host.countEvents('compaction/summary')).toBe(2)
  for (const expected of ['Never push to main.', 'a rewrite was ruled out', 'src/call_1_1.ts'])
    expect(checkpoint).toContain(expected)
  expect(userText).toBe('Now port the parser.')
})

test('the same log opens in a DSH without the plugin', async () => {
  const host = await startManualHost('0.1.0-rc.8', { mountsPlugin: false })
  host.reopen(EVENTS)
  expect(host.getSurfaceText()).toContain('Now port the parser.')
})
