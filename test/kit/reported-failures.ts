// The two failures that DSH's users reported, as scripted sessions. Each ends in a session that stock DSH 0.2.1
// cannot continue. The demo and the tests run the same scenarios.
import type { DshHome } from './dsh-cli.ts'
import { echoingSummarizer } from './gateway-script.ts'
import { createCharacterCounter, type Gateway, type GatewayOptions } from './gateway.ts'
import { createReadReply, createTurnScript, generateSourceText } from './workload.ts'

export interface ScriptedTurn {
  prompt: string
  stepCount: number
  /** The parallel `read` calls in each step. */
  callCount: number
  /** The lines that each call reads. */
  lineCount: number
}

export interface ReportedFailure {
  name: string
  description: string
  /** Undefined leaves DSH's default of 262,144. */
  contextWindow?: number
  gatewayOptions: Pick<GatewayOptions, 'caps' | 'count' | 'summarizer'>
  /** Under stock DSH, the last of these turns fails, and so does every turn after it. */
  turns: ScriptedTurn[]
  nextTurn: ScriptedTurn
}

export const MESSAGE_CAP: ReportedFailure = {
  name: 'Message cap',
  description: "the model's window is 1,000,000 tokens, but its gateway accepts at most 2,047 messages",
  contextWindow: 1_000_000,
  gatewayOptions: { caps: [{ measure: 'messages', limit: 2047, reply: 'opaque' }] },
  turns: [{ prompt: 'Check every line of the source.', stepCount: 45, callCount: 49, lineCount: 1 }],
  nextTurn: { prompt: 'Continue.', stepCount: 10, callCount: 9, lineCount: 1 },
}

// DSH sizes the messages that it retains by its own estimate, so it retains the pasted file and everything after it.
// Only its previous checkpoint is left to summarize.
const CHECKPOINT_LOOP: ReportedFailure = {
  name: 'Checkpoint loop',
  description: 'the user pastes a large file, and the provider counts three times as many tokens as DSH estimates',
  gatewayOptions: {
    caps: [{ measure: 'tokens', limit: 262_144, countsOutput: true }],
    count: createCharacterCounter(3),
    summarizer: echoingSummarizer,
  },
  turns: [
    { prompt: 'Look through the source.', stepCount: 3, callCount: 1, lineCount: 100 },
    { prompt: `Review this file.\n${generateSourceText(215_000)}`, stepCount: 60, callCount: 1, lineCount: 25 },
  ],
  nextTurn: { prompt: 'Continue.', stepCount: 40, callCount: 1, lineCount: 25 },
}

export const REPORTED_FAILURES = [MESSAGE_CAP, CHECKPOINT_LOOP]

/** Sets the model of `home`, which takes effect at DSH's next start, and the limits of `gateway`. */
export function configureFailure(
  { contextWindow, gatewayOptions }: ReportedFailure,
  home: DshHome,
  gateway: Gateway,
): void {
  home.route = { models: [{ contextWindow }] }
  Object.assign(gateway.options, { count: undefined, summarizer: undefined }, gatewayOptions)
}

/** Scripts the model's steps for `turn`, clears the gateway's records, and sends the prompt with `send`. */
export function runScriptedTurn<T>(
  turn: ScriptedTurn,
  gateway: Gateway,
  send: (prompt: string) => Promise<T>,
): Promise<T> {
  gateway.requests.length = 0
  gateway.options.script = createTurnScript(turn.stepCount, () => createReadReply(turn.lineCount, turn.callCount))
  return send(turn.prompt)
}
