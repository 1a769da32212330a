import { DEFAULTS } from '../../config/policy.ts'
import { formatCount, formatInteger } from '../../core/text.ts'
import { formatTurnRange } from '../format.ts'
import { maxBy } from '../max-by.ts'
import { describeFailure } from '../trace/failure.ts'
import { isSameRoute, wasAccepted, type LoggedRequest, type Trace } from '../trace/trace.ts'
import { determineFindingState } from './finding-state.ts'
import { listEvidence, type Finding, type MessageCountBounds, type Remediation } from './finding.ts'
import { isNearWindow } from './overflow.ts'
import { suggestMaxMessages, suggestPlugin, suggestProbe } from './remediation.ts'

/** Detects rejections that all have more messages than any request that the route accepted. */
export function findMessageCap(trace: Trace): Finding | undefined {
  const route = trace.requests.findLast(isCandidate)?.route
  if (route === undefined) return undefined
  const requests = trace.requests.filter((request) => isSameRoute(request.route, route))
  const candidates = requests.filter(isCandidate)
  const acceptedCounts = requests.filter(wasAccepted).map(({ messages }) => messages)
  const findMaxAccepted = (upperBound: number): number | undefined =>
    maxBy(
      acceptedCounts.filter((count) => count < upperBound),
      (count) => count,
    )
  const maxAccepted = findMaxAccepted(Infinity) ?? 0
  const rejected = candidates.filter((request) => statesMessageCap(request) || request.messages > maxAccepted)
  const smallest = maxBy(rejected, ({ messages }) => -messages)
  if (smallest === undefined) return undefined

  const first = rejected[0]!
  const last = rejected.at(-1)!
  const bounds = { accepted: findMaxAccepted(smallest.messages) ?? null, rejected: smallest.messages }
  const rejectedSummaryCount = trace.attempts.filter(
    ({ seq, reason }) => seq > first.seq && reason === 'rejected',
  ).length
  // A smaller request that was rejected later shows that the message count was not the cause.
  const isRefuted = candidates.at(-1) !== last
  const inferredConfidence = isRefuted
    ? undefined
    : inferConfidence(rejected, bounds, rejected.length + rejectedSummaryCount)
  const confidence = rejected.some(statesMessageCap) ? 'certain' : inferredConfidence
  if (confidence === undefined) return undefined

  const limit = rejected.findLast(statesMessageCap)?.failure?.limit ?? null
  const { window } = smallest.route
  const safeCount = limit ?? bounds.accepted ?? Math.floor(bounds.rejected / 2)
  const cure: Remediation[] = trace.usesPlimsoll ? [] : [suggestPlugin(trace)]
  if (trace.usesPlimsoll || safeCount < DEFAULTS.maxMessages) cure.push(suggestMaxMessages(route, safeCount))
  if (confidence !== 'certain') cure.push(suggestProbe(route))
  return {
    kind: 'message-cap',
    confidence,
    state: determineFindingState(trace, last),
    bracket: bounds,
    limit,
    summary:
      bounds.accepted === null
        ? `The provider rejects ${formatInteger(bounds.rejected)} messages in a request.`
        : `The provider accepts ${formatInteger(bounds.accepted)} messages in a request and rejects ${formatInteger(bounds.rejected)}.`,
    evidence: listEvidence(
      `${formatCount(rejected.length, 'request')} rejected in ${formatTurnRange(rejected)}: ${describeFailure(last.failure!)}`,
      limit !== null && `The provider states a cap of ${formatInteger(limit)}.`,
      window !== undefined &&
        `That was at about ${formatInteger(smallest.tokens)} tokens, in a window of ${formatInteger(window)}.`,
      rejectedSummaryCount > 0 && `${formatCount(rejectedSummaryCount, 'summary request')} also rejected.`,
      confidence === 'possible' && 'A byte limit, or one message that the provider refuses, would look the same.',
    ),
    cure,
  }
}

const statesMessageCap = ({ failure }: LoggedRequest): boolean => failure?.kind === 'messages'

const isCandidate = (request: LoggedRequest): boolean =>
  request.isFatal === true &&
  (statesMessageCap(request) ||
    request.failure?.isFromCapGateway === true ||
    (request.failure?.kind === 'opaque' && !isNearWindow(request)))

/** Opaque 400s are common and low caps are rare, so a lower count needs more evidence. docs/doctor.md has the table. */
function inferConfidence(
  requests: readonly LoggedRequest[],
  { accepted, rejected }: MessageCountBounds,
  rejectionCount: number,
): Finding['confidence'] | undefined {
  if (requests.some(({ failure }) => failure?.isFromCapGateway) && rejected >= 20) return 'likely'
  if (accepted === null || requests[0]?.isReconfigured) return undefined
  const containsRoundNumber = (multiple: number): boolean =>
    Math.min(Math.ceil(accepted / multiple) * multiple, 2 ** Math.ceil(Math.log2(accepted))) <= rejected
  if (rejectionCount === 1) return accepted >= 240 && containsRoundNumber(250) ? 'possible' : undefined
  if (accepted >= 90) return containsRoundNumber(50) ? 'likely' : 'possible'
  return accepted >= 40 && rejectionCount >= 3 && containsRoundNumber(10) ? 'possible' : undefined
}
