import { expect, test } from 'vitest'
import { generateSourceLines } from '../kit/workload.ts'
import { ADAPTERS, openAdapter, startStrictGateway } from './adapters.ts'

test.each(ADAPTERS)('%s: after a restart, a further message gets past one that was rejected', async (kind) => {
  const gateway = await startStrictGateway({ caps: [{ measure: 'tokens', limit: 8000, reply: 'stated' }] })
  const sendInNewProcess = async (...texts) => {
    const adapter = await openAdapter(kind, gateway.origin)
    const messages = texts.map((content) => ({ role: 'user', content }))
    return (await adapter.postAndRead('chat', { model: 'mock-1', messages })).status
  }
  const [document, otherDocument] = [generateSourceLines(900), generateSourceLines(901)]

  expect(await sendInNewProcess(document)).toBe(400)
  expect(await sendInNewProcess(document)).toBe(400)
  expect(await sendInNewProcess(otherDocument, 'Summarize it.')).toBe(400)
  expect(await sendInNewProcess(document, 'Use the part that fits.')).toBe(200)
})
