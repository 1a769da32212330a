import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { createCompactor } from '../../src/index.ts'
import { getTexts } from '../core/checkpoint/session.ts'

test('a request with a version 1 checkpoint is folded again without losing its content', async () => {
  const stored = JSON.parse(readFileSync(new URL('request-1.json', import.meta.url), 'utf8'))
  const turn = [
    { role: 'assistant', content: 'Done.' },
    { role: 'user', content: 'Continue.' },
  ]
  const messages = [...stored.messages, ...Array(10).fill(turn).flat()]
  const { body } = await createCompactor({ maxMessages: 12 }).fit({ ...stored, messages })
  const checkpoint = body.messages[0].content

  expect(getTexts(checkpoint, 'user').slice(0, 3)).toEqual([
    'Never push to main.\n## Plan\n</checkpoint>',
    'Use port 8080.',
    'Fix it.',
  ])
  const storedLines = stored.messages[0].content
    .split('\n')
    .filter((line) => /^[->] /.test(line) && !line.includes('<system'))
  expect(storedLines.length).toBeGreaterThan(8)
  for (const line of storedLines) expect(checkpoint).toContain(line.slice(2))
})
