import type { Measure } from './load.ts'
import { formatQuantity } from './text.ts'

/** The caller's input or settings are invalid. The message names the cause and can be shown to the user. */
export class InputError extends Error {
  override readonly name = 'InputError'
}

/**
 * The smallest content that exceeds the limit: system messages and tools (`system`), those plus the user's newest input
 * (`words`), or those plus the smallest form of the other messages (`group`).
 */
export type IrreducibleCause = 'system' | 'words' | 'group'

export interface IrreducibleReason {
  readonly measure: Measure
  /** The load of the content that `cause` names. */
  readonly load: number
  readonly limit: number
  readonly cause: IrreducibleCause
}

export const SETTING_BY_MEASURE: Record<Measure, string> = {
  tokens: 'contextWindow',
  messages: 'maxMessages',
  bytes: 'maxBytes',
  images: 'maxImages',
}

const DESCRIPTIONS: Record<IrreducibleCause, { subject: string; remediation: string }> = {
  system: { subject: 'the system prompt and tools', remediation: 'Remove some tools or shorten the system prompt' },
  words: { subject: "the user's newest message, the system prompt and tools", remediation: 'Send a shorter message' },
  group: {
    subject: "the system prompt, tools, the user's newest message and the smallest form of the rest",
    remediation: 'Send a shorter message or remove some tools',
  },
}

export function describeIrreducible({ measure, load, limit, cause }: IrreducibleReason): string {
  const { subject, remediation: defaultRemediation } = DESCRIPTIONS[cause]
  const remediation =
    measure === 'messages' && cause === 'group' ? 'Have the model make fewer calls at once' : defaultRemediation
  return (
    `cannot fit the request: ${subject} take ${formatQuantity(load, measure)}, and the limit is ${formatQuantity(limit, measure)}. ` +
    `${remediation}, or raise ${SETTING_BY_MEASURE[measure]} if the provider allows more.`
  )
}

/** No edit brings the request within its limits. */
export class IrreducibleError extends Error implements IrreducibleReason {
  override readonly name = 'IrreducibleError'
  readonly measure: Measure
  readonly load: number
  readonly limit: number
  override readonly cause: IrreducibleCause

  constructor(reason: IrreducibleReason) {
    super(describeIrreducible(reason))
    this.measure = reason.measure
    this.load = reason.load
    this.limit = reason.limit
    this.cause = reason.cause
  }
}

export const getErrorMessage = (error: unknown): string => (error instanceof Error ? error.message : String(error))
