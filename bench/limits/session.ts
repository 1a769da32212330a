// One simulated session: two API keys share a gateway, and each runs a conversation through the real recovery
// controller, limit store and planner. Requests are loads, not bodies, and the clock is virtual.
import { createRandom, type Random } from '../../scripts/soak/random.ts'
import { resolvePolicy } from '../../src/config/policy.ts'
import type { History, HistoryMessage } from '../../src/core/history.ts'
import { MEASURES, sumLoads, ZERO_LOAD, type Measure } from '../../src/core/load.ts'
import { createPart } from '../../src/core/parts.ts'
import { planCompaction } from '../../src/core/planner/plan.ts'
import { LimitResolver } from '../../src/limits/limit-resolver.ts'
import { ScopeRegistry, type LimitScope } from '../../src/limits/scope.ts'
import type { ProbeContext } from '../../src/recovery/probe-client.ts'
import { RecoveryController } from '../../src/recovery/recovery-controller.ts'
import { createRecoveryState } from '../../src/recovery/recovery-state.ts'
import { BLOCKED_TEXT, generateLimits, SimulatedGateway, type RealLimit } from './gateway.ts'

const MIN_STEP_COUNT = 120
const MAX_STEP_COUNT = 360
const STEP_INTERVAL_MS = 30_000
const BLOCKED_CONTENT_DENOMINATOR = 100
const BYTES_PER_TOKEN = 4
const MAX_CHECKPOINT_TOKENS = 2000
const SAMPLE_TEXT = 'The build finished without errors. '.repeat(200)
const BASE_LOAD = { ...ZERO_LOAD, tokens: 500, bytes: 500 * BYTES_PER_TOKEN }
const POLICY = resolvePolicy({}, undefined, 'model')

export interface KeyResult {
  readonly hasRealLimit: boolean
  /** At the end, the scope has a limit that keeps requests within the real one and above half of it. */
  readonly isLearned: boolean
  /** The longest time for which a false limit applied without interruption. */
  readonly falseLimitMs: number
  /** Rejections for the real limit, probes included, until it was first stored and for 15 minutes after that. */
  readonly learningRejectionCount: number
  /** Steps that failed although their content was valid, by the status that the client got. */
  readonly failedStepCounts: { readonly clientError: number; readonly serverError: number }
}

function createMessage(id: number, role: 'user' | 'assistant', tokens: number, prefix: string): HistoryMessage {
  const load = { ...ZERO_LOAD, tokens, bytes: tokens * BYTES_PER_TOKEN }
  const text = prefix + SAMPLE_TEXT.slice(0, load.bytes)
  const part = createPart(role === 'user' ? 'userText' : 'assistantText', text, { origin: id, path: [] }, load)
  return { id, role, parts: [part], load: { ...load, messages: 1 } }
}

/** A plan counts a checkpoint at its whole budget, which is large for a measure without a limit. Real text is smaller. */
function fillCheckpoint(message: HistoryMessage): HistoryMessage {
  const [checkpoint, ...otherParts] = message.parts
  if (checkpoint?.kind !== 'checkpoint') return message
  const tokens = Math.floor(
    Math.min(MAX_CHECKPOINT_TOKENS, checkpoint.load.tokens, checkpoint.load.bytes / BYTES_PER_TOKEN),
  )
  const parts = [{ ...checkpoint, load: { ...ZERO_LOAD, tokens, bytes: tokens * BYTES_PER_TOKEN } }, ...otherParts]
  return { ...message, parts, load: { ...sumLoads(parts), messages: 1 } }
}

/** Returns the real limit in the unit of `measure`. Tokens and bytes convert, since all simulated content is text. */
function convertLimit(real: RealLimit | undefined, measure: Measure): number {
  if (real?.measure === measure) return real.value
  if (real?.measure === 'tokens' && measure === 'bytes') return real.value * BYTES_PER_TOKEN
  return real?.measure === 'bytes' && measure === 'tokens' ? real.value / BYTES_PER_TOKEN : Infinity
}

class SimulatedClient {
  readonly #scope: LimitScope
  readonly #gateway: SimulatedGateway
  readonly #random: Random
  readonly #state = createRecoveryState()
  readonly #falseSince = new Map<Measure, number>()
  readonly #failedStepCounts = { clientError: 0, serverError: 0 }
  #messages: readonly HistoryMessage[] = []
  #nextId = 0
  #falseLimitMs = 0
  #learnedAt = Infinity
  #learningRejectionCount = 0

  constructor(scope: LimitScope, gateway: SimulatedGateway, random: Random) {
    this.#scope = scope
    this.#gateway = gateway
    this.#random = random
  }

  /** Sends one step. A step that fails is discarded, as when the user rewinds. */
  async runStep(): Promise<void> {
    const isBlocked = this.#random.isOneIn(BLOCKED_CONTENT_DENOMINATOR)
    const input = createMessage(
      this.#nextId++,
      'user',
      this.#random.nextInteger(100, 900),
      isBlocked ? BLOCKED_TEXT : '',
    )
    const limits = new LimitResolver({
      scope: this.#scope,
      policy: POLICY,
      conversation: this.#state,
      outputTokens: 1024,
    })
    const controller = new RecoveryController(limits, this.#state)
    const context: ProbeContext = {
      sendProbe: async ({ messages }) => this.#gateway.respond({ base: BASE_LOAD, messages }),
    }
    const fit = (history: History): History => {
      const plan = planCompaction(history, limits.getBudget(), { recall: false, mayFoldNewest: true })
      return plan.kind === 'fits' ? history : { base: BASE_LOAD, messages: plan.after.messages.map(fillCheckpoint) }
    }

    let history: History = { base: BASE_LOAD, messages: [...this.#messages, input] }
    await controller.prepare(history, context)
    history = fit(history)
    for (;;) {
      const outcome = this.#gateway.respond(history)
      if (outcome.error === undefined) {
        controller.onAccepted(history, outcome)
        this.#messages = [...history.messages, createMessage(this.#nextId++, 'assistant', 50, '')]
        break
      }
      const action = await controller.onRejected(outcome.error, history, context)
      if (action === 'resend') continue
      const previousBytes = sumLoads(history.messages).bytes
      if (action === 'refit' && sumLoads((history = fit(history)).messages).bytes !== previousBytes) continue
      controller.onAbandoned()
      if (!isBlocked) this.#failedStepCounts[outcome.error.status! >= 500 ? 'serverError' : 'clientError']++
      break
    }
    this.#observeLimits()
  }

  get hasUnreachedLimit(): boolean {
    return this.#gateway.limit !== undefined && this.#gateway.limitRejectionCount === 0
  }

  getResult(): KeyResult {
    const { limit: real } = this.#gateway
    const limits = this.#createResolver()
    // An expired limit is revalidated, and so applies, before a request reaches it.
    for (const limit of this.#scope.getExpiredLimits()) limits.setProvisionalLimit(limit)
    const { limit, threshold } = limits.getBudget()
    const isLearned = MEASURES.some((measure) => {
      const realValue = convertLimit(real, measure)
      return realValue < Infinity && threshold[measure] <= realValue && limit[measure] >= realValue / 2
    })
    return {
      hasRealLimit: real !== undefined,
      isLearned,
      falseLimitMs: this.#falseLimitMs,
      learningRejectionCount: this.#learningRejectionCount,
      failedStepCounts: this.#failedStepCounts,
    }
  }

  #createResolver(): LimitResolver {
    return new LimitResolver({ scope: this.#scope, policy: POLICY, conversation: this.#state })
  }

  /** A learned limit is false if the gateway has none on its measure, or one more than twice as high. */
  #observeLimits(): void {
    const now = this.#scope.now()
    const { learned = {}, learnedWindow = Infinity } = this.#createResolver().getBudgetInputs()
    for (const measure of MEASURES) {
      const value = Math.min(learned[measure] ?? Infinity, measure === 'tokens' ? learnedWindow : Infinity)
      if (value < Infinity) this.#learnedAt = Math.min(this.#learnedAt, now)
      if (value >= convertLimit(this.#gateway.limit, measure) / 2) this.#falseSince.delete(measure)
      else {
        if (!this.#falseSince.has(measure)) this.#falseSince.set(measure, now)
        // The limit may apply until the next step.
        this.#falseLimitMs = Math.max(this.#falseLimitMs, now + STEP_INTERVAL_MS - this.#falseSince.get(measure)!)
      }
    }
    if (now < this.#learnedAt + 900_000) this.#learningRejectionCount = this.#gateway.limitRejectionCount
  }
}

/** Runs at least an hour of two conversations. The limits are stored under `PLIMSOLL_HOME`. */
export async function simulateSession(seed: number, noiseRate: number): Promise<KeyResult[]> {
  const random = createRandom(seed)
  let now = Date.parse('2027-01-01')
  const scopes = new ScopeRegistry({ now: () => now })
  const clients = generateLimits(random).map((limit, index) => {
    const scope = scopes.get(`gateway-${seed}-${noiseRate}/model`, `key-${index}`)
    return new SimulatedClient(scope, new SimulatedGateway(limit, noiseRate, random), random)
  })
  // A false limit can keep a conversation below the real one, which cannot be learned before a request exceeds it.
  const shouldContinue = (step: number): boolean =>
    step < MIN_STEP_COUNT || (step < MAX_STEP_COUNT && clients.some((client) => client.hasUnreachedLimit))
  for (let step = 0; shouldContinue(step); step++, now += STEP_INTERVAL_MS)
    for (const client of clients) await client.runStep()
  return clients.map((client) => client.getResult())
}
