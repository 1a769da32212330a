import { formatCount, formatInteger } from '../../core/text.ts'
import { formatRange, formatTurnRange } from '../format.ts'
import { maxBy } from '../max-by.ts'
import { STOCK_DEFAULTS } from '../stock.ts'
import { describeFailure } from '../trace/failure.ts'
import { isSameRoute, wasAccepted, type LoggedRequest, type Trace } from '../trace/trace.ts'
import { determineFindingState } from './finding-state.ts'
import { listEvidence, type Finding, type Remediation } from './finding.ts'
import { NO_ACTION, suggestPlugin, suggestProbe, suggestWindow } from './remediation.ts'

const NEAR_WINDOW_RATIO = 0.9

export const isNearWindow = ({ tokens, route }: LoggedRequest): boolean =>
  tokens >= NEAR_WINDOW_RATIO * (route.window ?? Infinity)

export const isTokenOverflow = ({ failure }: LoggedRequest): boolean =>
  failure?.kind === 'tokens' || failure?.kind === 'usage-over-window'

/** Detects turns that failed because of a request's size. An overflow that DSH recovered from is not a finding. */
export function findOverflow(trace: Trace): Finding | undefined {
  const maxAcceptedTokens = maxBy(trace.requests.filter(wasAccepted), ({ tokens }) => tokens)?.tokens ?? 0
  const findExceededMeasure = (request: LoggedRequest): 'tokens' | 'bytes' | 'images' | undefined => {
    if (!request.isFatal) return undefined
    const { kind, isFromCapGateway } = request.failure ?? {}
    if (kind === 'bytes' || kind === 'images') return kind
    const isLikelyOverflow =
      kind === 'opaque' && !isFromCapGateway && isNearWindow(request) && request.tokens > maxAcceptedTokens
    return isTokenOverflow(request) || isLikelyOverflow ? 'tokens' : undefined
  }
  const last = trace.requests.findLast(findExceededMeasure)
  if (!last?.failure) return undefined
  const measure = findExceededMeasure(last)!
  const failed = trace.requests.filter((request) => findExceededMeasure(request) === measure)
  const isInferred = last.failure.kind === 'opaque'
  const state = determineFindingState(trace, last)
  if (isInferred && (failed.length < 2 || state === 'past')) return undefined

  const turns = new Set(failed.map(({ turn }) => turn))
  const failedAttemptCount = trace.attempts.filter(
    ({ turn, outcome }) => turns.has(turn) && outcome === 'failed',
  ).length
  const { window } = last.route
  const { limit } = last.failure
  const tokenRange =
    (failed.every(({ hasReportedUsage }) => hasReportedUsage) ? '' : 'About ') +
    formatRange(failed.map(({ tokens }) => tokens))
  const cure = [
    state === 'past' ? undefined : suggestPlugin(trace),
    measure === 'tokens' ? suggestWindowCorrection(trace, last) : undefined,
  ].filter((remediation) => remediation !== undefined)
  return {
    kind: 'overflow',
    confidence: isInferred || (measure === 'bytes' && limit === undefined) ? 'likely' : 'certain',
    state,
    measure,
    count: failed.length,
    summary: `${formatCount(failed.length, 'turn')} failed on a request with too many ${measure} (${formatTurnRange(failed)}).`,
    evidence: listEvidence(
      `${tokenRange} tokens, ${window === undefined ? 'with no window' : `in a window of ${formatInteger(window)}`}: ${describeFailure(last.failure)}`,
      limit !== undefined && limit !== window && `The provider states a limit of ${formatInteger(limit)} ${measure}.`,
      failedAttemptCount > 0 && `${formatCount(failedAttemptCount, 'compaction')} failed in those turns.`,
    ),
    cure: cure.length === 0 ? [NO_ACTION] : cure,
  }
}

/** Handles a declared window that is wrong. An undeclared one has its own finding. */
function suggestWindowCorrection(trace: Trace, { route, failure, tokens }: LoggedRequest): Remediation | undefined {
  const { window } = route
  if (window === undefined || window === STOCK_DEFAULTS.contextWindow) return undefined
  if (!isSameRoute(route, trace.route) || window !== trace.route.window) return undefined
  if (failure?.kind === 'usage-over-window')
    return tokens > window ? suggestWindow(trace, tokens, 'the largest accepted request') : undefined
  if (failure?.limit === undefined) return trace.usesPlimsoll ? suggestProbe(route) : undefined
  return failure.limit < window ? suggestWindow(trace, failure.limit, 'the stated limit') : undefined
}
