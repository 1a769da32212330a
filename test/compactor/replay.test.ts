// Counts the parts that the planner is given, which is what a plan costs.
import { expect, test, vi } from 'vitest'
import { ConversationStore } from '../../src/compactor/conversation-store.ts'
import { fitRequest } from '../../src/compactor/fit-request.ts'
import { computeBudget } from '../../src/config/budget.ts'
import { resolvePolicy } from '../../src/config/policy.ts'
import { readRequest } from '../../src/formats/registry.ts'
import { createCompactor, IrreducibleError } from '../../src/index.ts'
import { generateSourceText } from '../kit/workload.ts'
import { createChatSession, createReadSteps } from './chat-session.ts'

const planner = vi.hoisted(() => ({ partCount: 0 }))
vi.mock('../../src/core/planner/plan.ts', async (importOriginal) => {
  const { draftCompaction } = await importOriginal()
  return {
    draftCompaction(history, ...options) {
      for (const { parts } of history.messages) planner.partCount += parts.length
      return draftCompaction(history, ...options)
    },
  }
})

async function countPlannedParts(compactor, messages) {
  planner.partCount = 0
  await compactor.fit({ messages }).catch((error) => expect(error).toBeInstanceOf(IrreducibleError))
  return planner.partCount
}

const createBlocks = (length) => Array.from({ length }, (_, index) => ({ type: 'text', text: `chunk ${index}` }))

test.each([
  [
    'user text in many parts over the limit',
    (scale) => [{ role: 'user', content: createBlocks(1000 * scale) }, ...createReadSteps(60 * scale, 1)],
  ],
  [
    'a system prompt over the limit',
    (scale) => [
      { role: 'system', content: generateSourceText(20_000 * scale) },
      ...createChatSession(200 * scale, 1).messages,
    ],
  ],
  [
    'consecutive user messages',
    (scale) => createBlocks(1000 * scale).map((block) => ({ role: 'user', content: [block] })),
  ],
  ['ordinary steps', (scale) => createChatSession(200 * scale, 200).messages],
])('for %s, ten times the input and the window cost at most twelve times the work', async (_, createMessages) => {
  const measureWork = (scale) =>
    countPlannedParts(createCompactor({ contextWindow: 3200 * scale }), createMessages(scale))
  expect(await measureWork(10)).toBeLessThanOrEqual(12 * (await measureWork(1)))
})

test('between compactions, a further request plans nothing', async () => {
  const compactor = createCompactor({ maxMessages: 40 })
  const { messages } = createChatSession(300, 10)
  const counts = []
  for (let count = 400; count <= messages.length; count += 2)
    counts.push(await countPlannedParts(compactor, messages.slice(0, count)))
  expect(counts.filter((count) => count === 0).length).toBeGreaterThan(0.85 * counts.length)
  expect(Math.max(...counts.slice(1))).toBeLessThanOrEqual(42)
})

test('two requests of one conversation that yield to each other get the same result as each alone', async () => {
  const store = new ConversationStore()
  const budget = computeBudget(resolvePolicy({ maxMessages: 200 }, undefined, 'm'), {})
  let yieldCount = 0
  const yieldControl = async () => void yieldCount++
  const sessions = [600, 700].map((stepCount) => createChatSession(stepCount, 10))
  const results = await Promise.all(
    sessions
      .map(readRequest)
      .map(async (request) =>
        fitRequest(request, await store.readCooperatively(request, '', yieldControl), { budget, yieldControl }),
      ),
  )
  expect(yieldCount).toBeGreaterThan(20)
  for (const [index, { body }] of results.entries())
    expect(body).toEqual((await createCompactor({ maxMessages: 200 }).fit(sessions[index])).body)
})
