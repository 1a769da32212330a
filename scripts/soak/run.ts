import { createDshHome, DSH_EXECUTABLE, DSH_UNPACKED } from '../../test/kit/dsh-cli.ts'
import { startHeadless, type HeadlessSession } from '../../test/kit/dsh-headless.ts'
import { countCompactions, type StoredEvent } from '../../test/kit/dsh-log.ts'
import { startGateway } from '../../test/kit/gateway.ts'
import { canRecall, findLogLosses, isGrowing, saveArtifacts } from './checks.ts'
import { createUnreliableSummarizer, generateRoute } from './generators.ts'
import { createRandom } from './random.ts'
import { runRandomTurn, type Disruption } from './turn.ts'

export interface SoakOptions {
  steps: number
  kills: number
  seed: number
  onProgress?: (line: string) => void
}

export interface SoakReport {
  steps: number
  turns: Record<Disruption, number>
  compactions: number
  /** Samples of the plugin's live bytes during one long-running process. */
  pluginHeap: number[]
  faults: string[]
  /** After a fault, a directory with the logs and the learned limits. */
  artifactDirectory?: string
}

interface StoredSession {
  id: string
  events: StoredEvent[]
  /** A unique word from each turn that finished with no disruption. */
  markers: string[]
}

const ROUTE_COUNT = 8
/** The remaining steps run in one process that is never killed, so that a leak accumulates. */
const KILL_PHASE_RATIO = 0.7
const HEAP_SAMPLE_COUNT = 4
const RECOVERABLE_DISRUPTIONS: Disruption[] = [
  'providerFaults',
  'providerFaults',
  'abort',
  'abort',
  'toolRunnerFailure',
]

export async function runSoak({ steps, kills, seed, onProgress }: SoakOptions): Promise<SoakReport> {
  const random = createRandom(seed)
  const routes = Array.from({ length: ROUTE_COUNT }, (_, index) => generateRoute(random, index))
  const sessions: StoredSession[] = ['first', 'second'].map((id) => ({ id, events: [], markers: [] }))
  const turns = { none: 0, providerFaults: 0, toolRunnerFailure: 0, abort: 0, kill: 0 }
  const report: SoakReport = { steps: 0, turns, compactions: 0, pluginHeap: [], faults: [] }
  const gateway = await startGateway({ summarizer: createUnreliableSummarizer(createRandom(seed + 1)) })
  const home = createDshHome(gateway, { models: routes.map(({ model }) => model) })
  let turnCount = 0

  async function switchToRandomRoute(session: HeadlessSession): Promise<void> {
    const { model, caps } = random.pickItem(routes)
    gateway.options.caps = caps
    await session.switchModel(model.id)
  }

  async function runAndCheckTurn(
    session: HeadlessSession,
    stored: StoredSession,
    disruption: Disruption,
  ): Promise<void> {
    const marker = `marker${++turnCount}z`
    const outcome = await runRandomTurn(
      session,
      gateway,
      createRandom(random.nextInteger(0, 2 ** 30)),
      disruption,
      marker,
    )
    turns[disruption]++
    report.steps += gateway.listAccepted('step').length
    const requests = gateway.requests.splice(0)
    for (const { violations } of requests) report.faults.push(...violations)
    if (disruption !== 'none') return
    if (outcome?.kind === 'completed') stored.markers.push(marker)
    else
      report.faults.push(
        `the undisrupted turn of ${marker} failed under ${JSON.stringify(gateway.options.caps)}: ${JSON.stringify(outcome)}`,
        ...requests
          .slice(-12)
          .map(
            ({ kind, accepted, load }) =>
              `${kind} ${accepted ? 'accepted' : 'rejected'}: ${Object.entries(load).join(' ')}`,
          ),
      )
  }

  async function runUntilStep(step: number, session: HeadlessSession, stored: StoredSession): Promise<void> {
    while (report.steps < step && report.faults.length === 0) {
      if (random.isOneIn(8)) await switchToRandomRoute(session)
      if (random.isOneIn(30)) await session.runCommand('/compact')
      if (random.isOneIn(3)) await runAndCheckTurn(session, stored, random.pickItem(RECOVERABLE_DISRUPTIONS))
      await runAndCheckTurn(session, stored, 'none')
    }
  }

  /** Opens the session in a new process, requires one turn to finish, calls `run`, and checks the log. */
  async function runProcess(
    stored: StoredSession,
    run: (session: HeadlessSession) => Promise<void>,
    { measuresHeap = false } = {},
  ): Promise<void> {
    // The plugin's functions are found by file path, which the executable's virtual file system hides.
    home.installation = measuresHeap ? DSH_UNPACKED : DSH_EXECUTABLE
    const session = await startHeadless(home, {
      id: stored.id,
      resume: stored.events.length > 0,
    })
    await switchToRandomRoute(session)
    await runAndCheckTurn(session, stored, 'none')
    await run(session)
    await session.stop()
    const events = home.readEvents(stored.id)
    report.faults.push(...findLogLosses(stored.events, events, stored.markers))
    report.faults.push(...(session.getStderr().match(/plimsoll: .*internal error.*/g) ?? []))
    stored.events = events
    onProgress?.(`${report.steps} steps, ${turns.kill} kills, ${report.faults.length} faults`)
  }

  try {
    await home.addPlimsoll('headless')
    home.patchRows = [{ id: 'plimsoll', config: { summaryTimeoutMs: 300 } }]
    while (turns.kill < kills && report.faults.length === 0) {
      const stored = random.pickItem(sessions)
      await runProcess(stored, async (session) => {
        await runUntilStep((KILL_PHASE_RATIO * steps * (turns.kill + 1)) / kills, session, stored)
        await runAndCheckTurn(session, stored, 'kill')
      })
    }
    const sampleHeap = async (session: HeadlessSession) => {
      const firstStep = report.steps
      for (let sample = 1; sample <= HEAP_SAMPLE_COUNT; sample++) {
        await runUntilStep(firstStep + ((steps - firstStep) * sample) / HEAP_SAMPLE_COUNT, session, sessions[0]!)
        report.pluginHeap.push(await session.measurePluginHeap())
      }
    }
    await runProcess(sessions[0]!, sampleHeap, { measuresHeap: true })
    if (isGrowing(report.pluginHeap)) report.faults.push("the plugin's heap grows")

    for (const stored of sessions) {
      await runProcess(stored, async (session) => {
        for (const marker of [stored.markers[0], random.pickItem(stored.markers), random.pickItem(stored.markers)])
          if (marker && !(await canRecall(session, gateway, marker)))
            report.faults.push(`recall does not find ${marker}`)
      })
      report.compactions += countCompactions(stored.events).committed
    }
    if (report.faults.length > 0) report.artifactDirectory = saveArtifacts(home)
    return report
  } finally {
    await home.remove()
    await gateway.close()
  }
}
