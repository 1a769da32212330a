import type { Measure } from '../../core/load.ts'
import { formatQuantity } from '../../core/text.ts'
import type { LimitKind, LimitObservation } from '../../limits/stored-limit.ts'
import type { ParsedRejection } from '../../rejections/parsed-rejection.ts'
import { bisectMessageLimit, bisectSizeLimit } from './bisection.ts'
import { createProbeBodies, type ProbeBodies } from './bodies.ts'
import { sendProbe, type ProbeResponse, type ProbeTarget } from './send.ts'

export interface ProbeResult {
  /** Undefined if no limit was found on the measure. */
  readonly observation?: LimitObservation
  /** The largest accepted size. */
  readonly passed: number
}

/** With filler that is slightly too small, a small window would be mistaken for a message limit. */
const FILLER_MARGIN = 1.05
/** The tokens of a minimal message in the most verbose chat template, for a route that reports no usage. */
const MAX_TOKENS_PER_MESSAGE = 10
const CONTROL_MESSAGE_COUNT = 3

const createProbedResult = (fact: LimitKind, passed: number, failed: number): ProbeResult => ({
  observation: { fact, value: passed, source: 'probed', passed, failed },
  passed,
})

const getStatedLimit = (measure: Measure, { kind, limit, appliesTo }: ParsedRejection): number | undefined =>
  kind === measure && !appliesTo ? limit : undefined

const isOtherLimit = (measure: Measure, { kind, appliesTo }: ParsedRejection): boolean =>
  appliesTo !== undefined || (kind !== measure && kind !== 'opaque')

/** Runs the searches of `plimsoll probe`. Each rejects if the route fails for a reason other than size. */
export class Prober {
  readonly usage = { requests: 0, acceptedTokens: 0 }
  readonly #target: ProbeTarget
  readonly #bodies: ProbeBodies

  constructor(target: ProbeTarget) {
    this.#target = target
    this.#bodies = createProbeBodies(target.format, target.model)
  }

  /** Call first: it also checks that the route accepts a minimal request. */
  async findMessageLimit(): Promise<ProbeResult> {
    let tokensPerMessage = 0
    const sendMessages = async (count: number): Promise<ProbeResponse> => {
      const response = await this.#send(count, 'messages', this.#bodies.messages(count))
      const { rejection, inputTokens } = response
      if (!rejection) tokensPerMessage = inputTokens ? (FILLER_MARGIN * inputTokens) / count : MAX_TOKENS_PER_MESSAGE
      return response
    }
    const control = await sendMessages(1)
    if (control.rejection)
      throw new Error(
        `a request with one short message is rejected, so size is not the cause (${control.errorSummary})`,
      )
    const { passed, failed } = await bisectMessageLimit(async (count) => (await sendMessages(count)).rejection)
    if (failed === undefined) return { passed }
    const result = createProbedResult('messages', passed, failed.size)
    if (failed.rejection.kind === 'messages') return result

    if (!(await sendMessages(failed.size)).rejection)
      throw new Error(
        `${formatQuantity(failed.size, 'messages')} were rejected once and accepted once, so the route has no constant message limit`,
      )
    if (passed < CONTROL_MESSAGE_COUNT) return result
    // The same tokens and bytes in a few messages are accepted only if the limit is on the message count.
    const tokens = Math.ceil(failed.size * tokensPerMessage)
    const filler = this.#bodies.tokens(tokens, CONTROL_MESSAGE_COUNT)
    const padding = Buffer.alloc(Math.max(0, this.#bodies.messages(failed.size).length - filler.length), ' ')
    if (!(await this.#send(tokens, 'tokens', Buffer.concat([filler, padding]))).rejection) return result
    this.#target.logProgress(
      'the same size in three messages is rejected too: the limit is on tokens or bytes (see --tokens, --bytes)',
    )
    return { passed }
  }

  async findWindow(maxTokens: number, maxMessages: number): Promise<ProbeResult> {
    let reportedTokens = 0
    const sendTokens = async (size: number): Promise<ParsedRejection | undefined> => {
      const { rejection, inputTokens } = await this.#send(size, 'tokens', this.#bodies.tokens(size, maxMessages))
      if (!rejection) reportedTokens = inputTokens || size
      return rejection
    }
    const { passed, failed } = await bisectSizeLimit(sendTokens, maxTokens, (each) => !!getStatedLimit('tokens', each))
    const value = failed && getStatedLimit('tokens', failed.rejection)
    if (value) return { observation: { fact: 'window', value, source: 'stated' }, passed: reportedTokens }
    if (!failed || passed === 0 || isOtherLimit('tokens', failed.rejection)) return { passed: reportedTokens }
    const isByteLimit =
      failed.rejection.kind === 'opaque' &&
      (await this.#sendBytes(this.#bodies.tokens(failed.size, maxMessages).length))
    if (isByteLimit) return { passed: reportedTokens }
    return createProbedResult('window', reportedTokens, Math.ceil((failed.size * reportedTokens) / passed))
  }

  async findByteLimit(maxBytes: number): Promise<ProbeResult> {
    const isConclusive = (rejection: ParsedRejection): boolean => !!getStatedLimit('bytes', rejection)
    const { passed, failed } = await bisectSizeLimit((size) => this.#sendBytes(size), maxBytes, isConclusive)
    const value = failed && getStatedLimit('bytes', failed.rejection)
    if (value) return { observation: { fact: 'bytes', value, source: 'stated' }, passed }
    const isByteLimit = failed && passed > 0 && !isOtherLimit('bytes', failed.rejection)
    return isByteLimit ? createProbedResult('bytes', passed, failed.size) : { passed }
  }

  async #sendBytes(size: number): Promise<ParsedRejection | undefined> {
    return (await this.#send(size, 'bytes', this.#bodies.bytes(size))).rejection
  }

  async #send(size: number, measure: Measure, body: Buffer): Promise<ProbeResponse> {
    const response = await sendProbe(this.#target, body)
    this.usage.requests++
    if (!response.rejection) this.usage.acceptedTokens += response.inputTokens ?? 0
    const outcome = response.rejection ? `rejected (${response.errorSummary.slice(0, 80)})` : 'accepted'
    this.#target.logProgress(`${formatQuantity(size, measure)}: ${outcome}`)
    return response
  }
}
