import { formatInteger } from '../../core/text.ts'
import { maxBy } from '../max-by.ts'
import { STOCK_DEFAULTS } from '../stock.ts'
import { getRetainedTokens, type RequestComposition } from '../trace/composition.ts'
import type { CompactionAttempt } from '../trace/trace.ts'
import type { LoopCause } from './finding.ts'

/** A cause must account for at least this fraction of the window. */
const MIN_WINDOW_RATIO = 0.08

/** Returns the most frequent cause of `attempts`, which is not empty, with the figures of its last occurrence. */
export function explainLoop(attempts: readonly CompactionAttempt[]): { cause: LoopCause; explanation: string } {
  const groups = Map.groupBy(attempts, ({ composition }) => determineCause(composition))
  const [cause, group] = maxBy([...groups], ([, { length }]) => length)!
  return { cause, explanation: describeCause(cause, group.at(-1)!.composition) }
}

function determineCause(composition: RequestComposition): LoopCause {
  const retainedTokens = getRetainedTokens(composition.window)
  const excessTokens: [LoopCause, number][] = [
    ['unknown', (composition.window ?? STOCK_DEFAULTS.contextWindow) * MIN_WINDOW_RATIO],
    ['low-estimate', composition.providerTokens - composition.estimatedTokens],
    ['large-message', composition.largestRetained.tokens - retainedTokens],
    ['unanswered-call', (composition.afterUnansweredCall?.tokens ?? 0) - retainedTokens],
  ]
  return maxBy(excessTokens, ([, tokens]) => tokens)![0]
}

function describeCause(cause: LoopCause, composition: RequestComposition): string {
  const { providerTokens, estimatedTokens, fixedTokens, largestRetained, afterUnansweredCall } = composition
  if (cause === 'unanswered-call' && afterUnansweredCall)
    return `Cause: a tool call in turn ${afterUnansweredCall.turn} has no result, so DSH cannot compact the ${formatInteger(afterUnansweredCall.tokens)} tokens after it.`
  if (cause === 'large-message')
    return `Cause: one large message (${formatInteger(largestRetained.tokens)} tokens, turn ${largestRetained.turn}) is in the tail that DSH retains.`
  if (cause === 'low-estimate')
    return `Cause: the provider counts ${formatInteger(providerTokens)} tokens and DSH estimates ${formatInteger(estimatedTokens)}, so the retained tail is much larger than intended.`
  return `The log shows none of the three known causes. The system prompt and tools take ${formatInteger(fixedTokens)} of ${formatInteger(providerTokens)} tokens; also check thresholdRatio and retainRatio.`
}
