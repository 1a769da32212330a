import { formatInteger } from '../../core/text.ts'
import { maxBy } from '../max-by.ts'
import { STOCK_DEFAULTS } from '../stock.ts'
import { isSameRoute, wasAccepted, type Trace } from '../trace/trace.ts'
import { listEvidence, type Finding, type Remediation } from './finding.ts'
import { suggestProbe, suggestWindow } from './remediation.ts'

/** Covers the difference between a decimal and a binary "k" or "m" in a model's name. */
const NAME_TOLERANCE_RATIO = 0.05
// Outside this range a number in a model's name, as in "135m", counts parameters.
const MIN_NAMED_WINDOW = 4000
const MAX_NAMED_WINDOW = 10_000_000

/**
 * A log records the window, but not whether it was declared. So the default window is a finding only if the log shows
 * that it is wrong, or the session looped or overflowed (`hasTokenFinding`).
 */
export function findUndeclaredWindow(
  trace: Trace,
  { hasTokenFinding }: { hasTokenFinding: boolean },
): Finding | undefined {
  const { route } = trace
  const { window } = route
  if (window !== undefined && window !== STOCK_DEFAULTS.contextWindow) return undefined
  const requests = trace.requests.filter((request) => isSameRoute(request.route, route))
  const accepted = requests.filter((request) => wasAccepted(request) && request.hasReportedUsage)
  const largestAccepted = maxBy(accepted, ({ tokens }) => tokens)?.tokens ?? 0
  const limit = requests.findLast(({ failure }) => failure?.kind === 'tokens' && failure.limit)?.failure?.limit ?? null
  if (limit === window) return undefined
  const isTooSmall = window !== undefined && largestAccepted > window
  const isWrong = isTooSmall || (limit !== null && (hasTokenFinding || !trace.usesPlimsoll))
  const namedWindow = parseWindowFromName(route.model)
  const differsFromName =
    namedWindow !== undefined && Math.abs(namedWindow - (window ?? 0)) > NAME_TOLERANCE_RATIO * namedWindow
  const hasAutomaticAttempt = trace.attempts.some(({ isManual }) => !isManual)
  if (!isWrong && !hasTokenFinding && !(differsFromName && hasAutomaticAttempt)) return undefined

  const isNamePlausible = differsFromName && namedWindow >= largestAccepted
  const suggestBestWindow = (): Remediation => {
    if (limit !== null) return suggestWindow(trace, limit, 'the stated limit')
    if (isNamePlausible) return suggestWindow(trace, namedWindow, "from the model's name")
    if (isTooSmall) return suggestWindow(trace, largestAccepted, 'the largest accepted request')
    return suggestWindow(trace, undefined, "see the provider's documentation")
  }
  return {
    kind: 'undeclared-window',
    confidence: isWrong || window === undefined ? 'certain' : differsFromName ? 'likely' : 'possible',
    state: 'ongoing',
    largestAccepted: largestAccepted || null,
    limit,
    summary:
      window === undefined
        ? 'The route has no window, so the stock engine never compacts automatically.'
        : `The window is ${formatInteger(window)}, which DSH assumes for a model that declares none.`,
    evidence: listEvidence(
      isTooSmall && `The provider accepted a request of ${formatInteger(largestAccepted)} tokens.`,
      limit !== null && `The provider states a limit of ${formatInteger(limit)} tokens.`,
      isNamePlausible && `The model's name suggests ${formatInteger(namedWindow)}; DSH does not parse names.`,
      !isWrong && !differsFromName && "The log does not show the model's real window.",
    ),
    cure: [suggestBestWindow(), ...(limit === null ? [suggestProbe(route)] : [])],
  }
}

function parseWindowFromName(model: string): number | undefined {
  const [, digits, unit] = /[-_:[ ](\d{1,4})([km])(?![a-z\d])/i.exec(model) ?? []
  const window = Number(digits) * (unit?.toLowerCase() === 'm' ? 1_000_000 : 1000)
  return window >= MIN_NAMED_WINDOW && window <= MAX_NAMED_WINDOW ? window : undefined
}
