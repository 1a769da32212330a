// What the tests on real DSH processes share.
import { expect, onTestFinished } from 'vitest'
import { createDshHome, type DshHome } from './dsh-cli.ts'
import { countCompactions } from './dsh-log.ts'
import type { Conversation } from './dsh-session.ts'
import type { Cap } from './gateway-caps.ts'
import type { Reply, Script } from './gateway-script.ts'
import { type Gateway, type GatewayOptions, startGateway } from './gateway.ts'
import { createReadReply, createTurnScript } from './workload.ts'

export const COMPLETED = { kind: 'completed' }
export const MILLION_TOKEN_ROUTE = { models: [{ contextWindow: 1_000_000 }] }

/** Creates a DSH home behind a gateway, for the current test. The test fails if a request breaks a wire rule. */
export async function createDshFixture(
  route: DshHome['route'],
  gatewayOptions: GatewayOptions = {},
): Promise<{ gateway: Gateway; home: DshHome }> {
  const gateway = await startGateway(gatewayOptions)
  const home = createDshHome(gateway, route)
  onTestFinished(async () => {
    await home.remove()
    await gateway.close()
    expect(gateway.requests.flatMap((request) => request.violations)).toEqual([])
  })
  return { gateway, home }
}

/** A message cap whose rejection does not state the limit, as in the message-cap report. */
export const createOpaqueMessageCap = (limit: number): Cap => ({ measure: 'messages', limit, reply: 'opaque' })

/** A step that adds ten messages in the Chat Completions format. */
export const createTenMessageStep = (): Reply => createReadReply(1, 9)

export const createTenMessageSteps = (stepCount: number): Script => createTurnScript(stepCount, createTenMessageStep)

/** Adds reasoning to each reply. DSH's default provider enables thinking, so its tool calls must follow some. */
export function addReasoning(script: Script): Script {
  return async (request) => {
    const reply = await script(request)
    return { reasoning: 'Choosing the next step.', ...(typeof reply === 'string' ? { text: reply } : reply) }
  }
}

/** Has the model call `recall` in a turn of its own, and returns the result as the provider receives it. */
export async function callRecall(
  session: Pick<Conversation, 'runTurn'>,
  gateway: Gateway,
  query: string,
): Promise<string> {
  gateway.options.script = addReasoning(
    createTurnScript(1, () => ({ calls: [{ name: 'recall', arguments: { query } }] })),
  )
  expect(await session.runTurn('Look it up.')).toEqual(COMPLETED)
  return gateway.last.step!.messages.flatMap(({ results }) => results).at(-1)!.text
}

/** Asserts that the stored session has at least one fold, and that every compaction in it succeeded. */
export function expectCleanFolds(home: DshHome, sessionId?: string): void {
  const { committed, failed, unclosed } = countCompactions(home.readEvents(sessionId))
  expect({ failed, unclosed }).toEqual({ failed: 0, unclosed: 0 })
  expect(committed).toBeGreaterThan(0)
}
