import { formatCount } from '../../core/text.ts'
import { describeFailure } from '../trace/failure.ts'
import type { Trace } from '../trace/trace.ts'
import { determineFindingState } from './finding-state.ts'
import { listEvidence, type Finding } from './finding.ts'
import { suggestPlugin } from './remediation.ts'

/** Detects a tool call on the surface that has no result. Plimsoll can fold past one, and the stock engine cannot. */
export function findUnansweredCall(trace: Trace): Finding | undefined {
  const nodes = [...trace.surface.unansweredNodes]
  if (nodes.length === 0) return undefined
  const {
    turn,
    event: { seq },
  } = nodes[0]!
  const rejected = trace.requests.findLast(
    (request) => request.seq > seq && request.isFatal && request.failure?.kind === 'pairing',
  )
  const isFatal = rejected !== undefined && determineFindingState(trace, rejected) === 'fatal'
  if (trace.usesPlimsoll && !isFatal) return undefined
  const calls = nodes.reduce((sum, { unansweredCount }) => sum + unansweredCount, 0)
  const laterMessageCount = [...trace.surface].filter(
    ({ event }) => event.seq > seq && event.surfaceOp === 'append',
  ).length
  return {
    kind: 'unanswered-call',
    confidence: 'certain',
    state: isFatal ? 'fatal' : 'ongoing',
    calls,
    summary: `${formatCount(calls, 'tool call')} never got a result (${calls > 1 ? 'the first in ' : ''}turn ${turn}, seq ${seq}).`,
    evidence: listEvidence(
      `The stock engine cannot compact the ${formatCount(laterMessageCount, 'message')} after it.`,
      rejected?.failure !== undefined &&
        `The provider rejected the unpaired call: ${describeFailure(rejected.failure)}`,
    ),
    cure: [suggestPlugin(trace)],
  }
}
