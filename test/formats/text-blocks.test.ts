import { expect, test } from 'vitest'
import { createCompactor } from '../../src/compactor/create-compactor.ts'
import { measureTrueLoad } from '../kit/true-load.ts'
import { findViolations } from '../kit/wire-rules.ts'
import { generateSourceLines } from '../kit/workload.ts'
import { MESSAGES_KEYS } from '../kit/wire-messages.ts'
import { createBody, createRounds } from './requests.ts'

const createBlocks = (count, type = 'text') =>
  generateSourceLines(count)
    .split('\n')
    .map((text) => ({ type, text }))

/** Returns the object that holds the blocks of the newest result, and their key. */
function locateResult(api, body) {
  const message = body[MESSAGES_KEYS[api]].at(-1)
  return [api === 'anthropic' ? message.content[0] : message, api === 'responses' ? 'output' : 'content']
}

async function fitResult(api, blocks, settings) {
  const request = createBody(api, createRounds(api, 0, 1))
  const [holder, key] = locateResult(api, request)
  holder[key] = blocks
  const original = structuredClone(request)
  const compactor = createCompactor(settings)
  const { body, report } = await compactor.fit(request)
  expect(request).toEqual(original)
  expect(findViolations(api, body)).toEqual([])
  return { compactor, request, body, report, sentBlocks: locateResult(api, body)[0][key] }
}

test.each([
  ['chat', 'text'],
  ['anthropic', 'text'],
  ['responses', 'input_text'],
])('%s: a result of 4,000 text blocks is clipped as one text, with exact bytes', async (api, type) => {
  const blocks = createBlocks(4000, type)
  const { compactor, request, body, report, sentBlocks } = await fitResult(api, blocks, { contextWindow: 32_000 })
  expect(sentBlocks).toEqual([{ type, text: expect.stringContaining('clipped') }])
  for (const { text } of [blocks[0], blocks.at(-1)]) expect(sentBlocks[0].text).toContain(text)
  expect(measureTrueLoad(api, body).tokens).toBeLessThan(32_000)
  expect([report.before.bytes, report.after.bytes]).toEqual([request, body].map((each) => JSON.stringify(each).length))
  expect(compactor.recall(request, 'm2')).toContain(blocks[1].text)
})

test('runs around an image are clipped separately, and keep their cache breakpoint', async () => {
  const image = { type: 'image', source: { type: 'base64', media_type: 'image/png', data: 'QUJD' } }
  const breakpoint = { cache_control: { type: 'ephemeral' } }
  const blocks = [...createBlocks(2000), image, ...createBlocks(2000), { type: 'text', text: 'End.', ...breakpoint }]
  const { sentBlocks } = await fitResult('anthropic', blocks, { contextWindow: 32_000 })
  const clipped = { type: 'text', text: expect.stringContaining('clipped') }
  expect(sentBlocks).toEqual([clipped, image, { ...clipped, ...breakpoint }])
})
