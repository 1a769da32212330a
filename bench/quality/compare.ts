// Scores what each method keeps in the requests of a replayed session.
import type { BenchmarkContext } from '../harness/context.ts'
import { mean } from '../harness/statistics.ts'
import { formatPercent, startTable } from '../harness/table.ts'
import { METHODS } from '../programs/methods.js'
import { replayPruneMessages } from './ai-sdk.ts'
import { replayClearToolUses, replayTrimMessages } from './langchain.ts'
import { countMessageTokens, countToolTokens } from './message.ts'
import { replayPiCompaction } from './pi.ts'
import { scoreSession, type CompactionMethod, type StepScore } from './score.ts'
import { createSteps } from './steps.ts'

const BUDGETS = [32_000, 16_000]

const PEERS: Record<string, CompactionMethod> = {
  'LangChain `trimMessages`': replayTrimMessages,
  'LangChain `ClearToolUsesEdit`': replayClearToolUses,
  'AI SDK `pruneMessages`': replayPruneMessages,
  'pi, with a scripted summary': replayPiCompaction,
}

async function importPlimsollMethod(libraryUrl: string): Promise<CompactionMethod> {
  const createFitter = await METHODS.plimsoll(libraryUrl)
  return (session, budget) => {
    const fit = createFitter({ contextWindow: budget })
    return async (messageCount) => ({
      body: await fit({ ...session, messages: session.messages.slice(0, messageCount) }),
    })
  }
}

export async function compareQuality({ libraryUrl, sessions }: BenchmarkContext): Promise<void> {
  const methods = { Plimsoll: await importPlimsollMethod(libraryUrl), ...PEERS }
  for (const budget of BUDGETS) {
    const replays = sessions
      .filter((session) => countToolTokens(session) + countMessageTokens(session.messages) >= 2 * budget)
      .map((session) => ({ session, budget, steps: createSteps(session, budget) }))
    const title = `Budget of ${budget.toLocaleString('en-US')} tokens`
    if (replays.length === 0) {
      console.log(`${title}: skipped, because no session has twice as many. Give --bodies DIRECTORY.`)
      continue
    }
    const stepsByKind = Object.groupBy(
      replays.flatMap(({ steps }) => steps),
      ({ kind }) => kind,
    )
    const { scored = [], irreducible = [] } = stepsByKind
    const printRow = startTable(
      `${title}: ${replays.length} sessions, ${scored.length} requests, ${irreducible.length} irreducible`,
      ['Method', 'Usable', 'User text', 'Recent', 'Cost'],
    )
    for (const [name, method] of Object.entries(methods)) {
      const scores: StepScore[] = []
      for (const replay of replays) scores.push(...(await scoreSession(method, replay)))
      const getMean = (key: keyof StepScore): number => mean(scores.flatMap((score) => score[key] ?? []))
      const userText = method === replayPiCompaction ? 'needs a model' : formatPercent(getMean('userText'))
      printRow(name, formatPercent(getMean('usable')), userText, formatPercent(getMean('recent')), getMean('cost'))
    }
  }
}
