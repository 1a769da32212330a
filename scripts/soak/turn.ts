import { setTimeout as sleep } from 'node:timers/promises'
import type { HeadlessSession } from '../../test/kit/dsh-headless.ts'
import type { TurnOutcome } from '../../test/kit/dsh-session.ts'
import type { Gateway } from '../../test/kit/gateway.ts'
import { createTurnScript } from '../../test/kit/workload.ts'
import { generateStep, STEP_FAULTS } from './generators.ts'
import type { Random } from './random.ts'

export type Disruption = 'none' | 'providerFaults' | 'toolRunnerFailure' | 'abort' | 'kill'

/** No scripted reply is slow, so a turn that takes this long is stuck. */
const TURN_TIMEOUT_MS = 120_000

/** Runs one turn, whose first reply contains `marker`. Returns undefined if the process was killed. */
export async function runRandomTurn(
  session: HeadlessSession,
  gateway: Gateway,
  random: Random,
  disruption: Disruption,
  marker: string,
): Promise<TurnOutcome | undefined> {
  const stepCount = random.nextInteger(1, 20)
  const script = createTurnScript(stepCount, (index) => ({
    ...generateStep(random),
    ...(index === 0 && { text: `Noted ${marker}.` }),
  }))
  gateway.options.script = (request) =>
    disruption === 'providerFaults' && random.isOneIn(5) ? random.pickItem(STEP_FAULTS) : script(request)

  // Interrupt shortly after a random step, or earlier during a summary request or a probe.
  let remainingSteps = random.nextInteger(1, stepCount)
  let interruption: Promise<void> | undefined
  const interrupt =
    disruption === 'kill' ? () => session.stop('SIGKILL') : disruption === 'abort' ? session.abort : undefined
  gateway.options.interceptRequest = ({ kind }) => {
    if (interrupt && kind !== 'title' && (kind !== 'step' || --remainingSteps === 0))
      interruption ??= sleep(random.nextInteger(0, 20)).then(interrupt)
  }

  const runTurn = disruption === 'toolRunnerFailure' ? session.runTurnWithoutResults : session.runTurn
  const timer = setTimeout(() => session.stop('SIGKILL'), TURN_TIMEOUT_MS)
  try {
    return await runTurn(`Continue with part ${random.nextInteger(1, 9999)}.`)
  } catch (error) {
    if (disruption === 'kill' && interruption) return undefined
    throw new Error(`The turn of ${marker} did not end`, { cause: error })
  } finally {
    clearTimeout(timer)
    gateway.options.interceptRequest = undefined
    await (interruption ?? (disruption === 'kill' && interrupt!()))
  }
}
