// Counts how often the prompt prefix changes, which invalidates the provider's cache: under each real agent's own
// compaction, and through `plimsoll run`. Usage: node bench/agents.ts [AGENT...]
import { isDeepStrictEqual } from 'node:util'
import type { GatewayRequest } from '../test/kit/gateway-script.ts'
import { countO200kTokens } from '../test/kit/true-load.ts'
import { DRIVERS, type AgentName } from '../test/slow/agents/drivers.ts'
import { createSession } from '../test/slow/agents/session.ts'
import { startTable } from './harness/table.ts'

const CONTEXT_WINDOW = 200_000
const TURN_COUNT = 3
const CALLS_PER_TURN = 50
/** About 3,500 tokens. */
const MODULE_LINE_COUNT = 220

const extendsPrefix = ({ messages }: GatewayRequest, previous: GatewayRequest): boolean =>
  isDeepStrictEqual(messages.slice(0, previous.messages.length), previous.messages)

/** Every request repeats most texts of the previous one. */
const tokenCounts = new Map<string, number>()
const countTokens = (text: string): number => tokenCounts.getOrInsertComputed(text, countO200kTokens)

async function countPrefixChanges(name: AgentName, runFlags?: string[]): Promise<number> {
  const caps = [{ measure: 'tokens' as const, limit: CONTEXT_WINDOW }]
  await using session = await createSession(name, { caps, count: countTokens, contextWindow: CONTEXT_WINDOW })
  let callCount = 0
  for (let turn = 1; turn <= TURN_COUNT; turn++)
    await session.runTurn(`Review part ${turn} of the modules.`, {
      runFlags,
      *script() {
        while (callCount < turn * CALLS_PER_TURN) yield session.readModule(callCount++, MODULE_LINE_COUNT)
      },
    })
  const { steps } = session
  return steps.filter((step, index) => index > 0 && !extendsPrefix(step, steps[index - 1]!)).length
}

const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(DRIVERS)
const printRow = startTable('Prefix changes', ['Agent', 'Alone', 'Through `plimsoll run`'])
for (const name of names as AgentName[]) {
  const runFlags = ['--context-window', String(CONTEXT_WINDOW)]
  printRow(`\`${name}\``, await countPrefixChanges(name), await countPrefixChanges(name, runFlags))
}
