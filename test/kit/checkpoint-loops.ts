// Three workloads under which stock DSH summarizes its own checkpoint at every step.
import type { Session, TurnOutcome } from './dsh-session.ts'
import { echoingSummarizer } from './gateway-script.ts'
import { createCharacterCounter, type Gateway, type GatewayOptions } from './gateway.ts'
import { createReadReply, createTurnScript, generateSourceText } from './workload.ts'

type TurnRunner = Pick<Session, 'runTurn' | 'runTurnWithoutResults'>

export interface CheckpointLoop {
  cause: string
  window: number
  count?: GatewayOptions['count']
  /** Runs the turns that create the cause. Returns the outcomes that are expected to be `completed`. */
  setUp: (session: TurnRunner, gateway: Gateway) => Promise<TurnOutcome[]>
  /** The lines that each later step reads. */
  linesPerStep: number
}

const STEPS_PER_TURN = 10

function runFirstTurn(session: TurnRunner, gateway: Gateway): Promise<TurnOutcome> {
  gateway.options.script = createTurnScript(3, () => createReadReply(100))
  return session.runTurn('Look through the source.')
}

export const PINNED_TAIL: CheckpointLoop = {
  cause: 'one large message pins the tail',
  window: 64_000,
  linesPerStep: 60,
  async setUp(session, gateway) {
    const first = await runFirstTurn(session, gateway)
    gateway.options.script = createTurnScript(2 * STEPS_PER_TURN, () => createReadReply(3))
    return [first, await session.runTurn(`Review this file.\n${generateSourceText(145_000)}`)]
  },
}

export const UNDERCOUNT: CheckpointLoop = {
  cause: 'the provider counts more than the estimate',
  window: 72_000,
  count: createCharacterCounter(3),
  linesPerStep: 25,
  setUp: async () => [],
}

/** Only DSH 0.1.0 leaves a call without a result. */
export const UNANSWERED_CALL: CheckpointLoop = {
  cause: 'one tool call has no result',
  window: 100_000,
  linesPerStep: 110,
  async setUp(session, gateway) {
    const first = await runFirstTurn(session, gateway)
    await session.runTurnWithoutResults('Read one more piece.')
    return [first]
  },
}

export const CHECKPOINT_LOOPS = [PINNED_TAIL, UNDERCOUNT, UNANSWERED_CALL]

/** Runs `loop` and `turnCount` further turns on a session whose model declares `loop.window`. */
export async function runCheckpointLoop(
  loop: CheckpointLoop,
  session: TurnRunner,
  gateway: Gateway,
  turnCount: number,
): Promise<TurnOutcome[]> {
  const caps = [{ measure: 'tokens', limit: loop.window }]
  Object.assign(gateway.options, { caps, count: loop.count, summarizer: echoingSummarizer })
  const outcomes = await loop.setUp(session, gateway)
  for (let turn = 1; turn <= turnCount; turn++) {
    gateway.options.script = createTurnScript(STEPS_PER_TURN, () => createReadReply(loop.linesPerStep))
    outcomes.push(await session.runTurn(`Carry on with part ${turn}.`))
  }
  return outcomes
}

/** Counts summary requests beyond one per fold and one for the next fold, which is sent in the background. */
export const countWastedSummaries = ({ requests }: Gateway, foldCount: number): number =>
  Math.max(0, requests.filter(({ kind }) => kind === 'summary').length - foldCount - 1)
