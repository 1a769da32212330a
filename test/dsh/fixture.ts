import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, vi } from 'vitest'
import { bootHost, type Host, type HostOptions } from '../kit/dsh-in-process.ts'
import { countCompactions } from '../kit/dsh-log.ts'
import type { SessionOptions } from '../kit/dsh-session.ts'
import type { Reply } from '../kit/gateway-script.ts'
import { startGateway, type GatewayOptions } from '../kit/gateway.ts'
import type { TrueLoad } from '../kit/true-load.ts'
import { createReadReply, createTurnScript, generateSourceLines, generateSourceText } from '../kit/workload.ts'

export { COMPLETED, createTenMessageStep } from '../kit/dsh-fixture.ts'

export interface FixtureOptions extends GatewayOptions, Omit<HostOptions, 'gateway' | 'home'> {
  /** Declared to DSH, and enforced by the gateway unless `caps` is given. */
  window?: number
  /** The model's declared output limit. */
  output?: number
  sessionOptions?: SessionOptions
  /** Without it, the test fails if the plugin logs an internal error. */
  expectsInternalError?: boolean
}

/** As long as the system prompt and tools of DSH's own profiles. */
export const FULL_PROMPT = generateSourceText(32_000)

export const SMALL_WINDOW = { window: 16_000, output: 1000 }

/** Opens a stored session on real DSH behind a gateway. The test fails if a request breaks a wire rule. */
export async function startFixture(options: FixtureOptions = {}) {
  const { window = 1_000_000, output, script, summarizer, count, interceptRequest, sessionOptions } = options
  const { caps = [{ measure: 'tokens', limit: window }], models = [{ contextWindow: window, maxTokens: output }] } =
    options
  const gateway = await startGateway({ script, summarizer, count, interceptRequest, caps })
  const home = mkdtempSync(join(tmpdir(), 'plimsoll-dsh-'))
  const boot = (changes?: Partial<HostOptions>) => bootHost({ ...options, models, gateway, home, ...changes })
  let host: Host | undefined
  const stderr = vi.spyOn(process.stderr, 'write').mockReturnValue(true)
  const getNotices = (): string[] => stderr.mock.calls.map(([line]) => String(line))
  onTestFinished(async () => {
    await host?.stop()
    await gateway.close()
    rmSync(home, { recursive: true })
    const notices = getNotices().join('')
    stderr.mockRestore()
    expect(gateway.requests.flatMap((request) => request.violations)).toEqual([])
    if (!options.expectsInternalError) expect(notices).not.toMatch(/internal error|is unavailable/)
  })
  host = await boot()

  const fixture = {
    gateway,
    home,
    host,
    session: await host.open(sessionOptions),
    getNotices,
    /** Runs one turn with `stepCount` tool steps. A number as `step` is the lines that each reads, of 15 tokens each. */
    runSteps(stepCount: number, step: number | ((index: number) => Reply), prompt: string | object[] = 'Carry on.') {
      gateway.options.script = createTurnScript(
        stepCount,
        typeof step === 'number' ? () => createReadReply(step) : step,
      )
      return fixture.session.runTurn(prompt)
    },
    /** Stops DSH, boots it again and resumes the session. DSH validates the log as it loads it. */
    async restart(changes?: Partial<HostOptions>) {
      await host!.stop()
      fixture.host = host = await boot(changes)
      fixture.session = await host.open({ ...sessionOptions, resume: true })
    },
    getEvents: () => fixture.session.getEvents(),
    /** Returns the seqs of the surface, without the system prompt. */
    getSurface(): number[] {
      const events = fixture.getEvents()
      return fixture.session.agent.session.surface.nodes.filter((seq) => events[seq].type !== 'system/message')
    },
    countCompactions: () => countCompactions(fixture.getEvents()),
    countSummaryRequests: () => gateway.requests.filter(({ kind }) => kind === 'summary').length,
    getLastRequestText: (): string => JSON.stringify(gateway.last.step!.body.messages),
  }
  return fixture
}

export type Fixture = Awaited<ReturnType<typeof startFixture>>

/** A step whose load is in the assistant's own text, which only a fold removes. */
export const createTextStep = (lineCount: number) => (): Reply => ({
  ...createReadReply(1),
  text: generateSourceLines(lineCount),
})

/** Returns the load of each step that the gateway accepted, oldest first. */
export const getStepLoads = ({ gateway }: Fixture, measure: keyof TrueLoad): number[] =>
  gateway.listAccepted('step').map(({ load }) => load[measure])

/** Returns each pair of consecutive loads in which the second is lower. */
export const findReductions = (loads: number[]): { from: number; to: number }[] =>
  loads
    .slice(1)
    .map((to, index) => ({ from: loads[index]!, to }))
    .filter(({ from, to }) => to < from)
