import { formatCount, formatInteger } from '../core/text.ts'
import type { Damage } from '../dsh/log/lines.ts'
import type { Finding } from './findings/finding.ts'
import { suggestProbe } from './findings/remediation.ts'
import { STOCK_DEFAULTS } from './stock.ts'
import { describeFailure } from './trace/failure.ts'
import { isSameRoute, wasAccepted, type Trace } from './trace/trace.ts'

const MAX_LISTED_DAMAGE = 3
const MIN_CONSECUTIVE_FAILURES = 3
const SIZE_FAILURE_KINDS = new Set<unknown>(['tokens', 'messages', 'bytes', 'images', 'opaque', 'usage-over-window'])

const DAMAGE_LABELS: Record<Damage['kind'], string> = {
  'torn-frame': 'a truncated last frame at byte',
  'bad-frame': 'a corrupt frame at byte',
  'bad-line': 'invalid line',
  'long-line': 'oversized line',
  'missing-events': 'missing events from seq',
}

export const describeDamage = ({ kind, at }: Damage): string => `${DAMAGE_LABELS[kind]} ${at}`

/** Returns the observations that are not compaction faults, or that the log cannot prove to be. */
export function collectNotes(trace: Trace, findings: readonly Finding[]): string[] {
  const { inheritedEventCount, route } = trace
  const hasFinding = (kind: Finding['kind']): boolean => findings.some((finding) => finding.kind === kind)
  return [
    describeSkippedParts(trace),
    inheritedEventCount > 0 &&
      `This is a fork. The turns and compactions in its first ${formatCount(inheritedEventCount, 'event')} are its parent's, and are not counted.`,
    describeRecoveries(trace),
    !findings.some(({ state }) => state === 'fatal') && describeLastFailure(trace),
    !hasFinding('checkpoint-loop') && describeCompactionFailures(trace),
    route.window === STOCK_DEFAULTS.contextWindow &&
      !hasFinding('undeclared-window') &&
      `The window of ${formatInteger(route.window)} is DSH's default; check that it is the model's.`,
  ].filter((note) => note !== false)
}

function describeSkippedParts({ damage, damageCount }: Trace): string | false {
  if (damageCount === 0) return false
  const listed = damage.slice(0, MAX_LISTED_DAMAGE).map(describeDamage)
  const remainder = damageCount > listed.length ? ` and ${formatInteger(damageCount - listed.length)} more` : ''
  return `The log is damaged, so counts may be low. Skipped: ${listed.join(', ')}${remainder}.`
}

function describeRecoveries({ requests }: Trace): string | false {
  const recovered = requests.filter(({ failure, isFatal, turn }, index) => {
    const next = requests[index + 1]
    return !isFatal && SIZE_FAILURE_KINDS.has(failure?.kind) && next?.turn === turn && !next.failure
  })
  return recovered.length > 0 && `The session recovered from a rejection ${formatCount(recovered.length, 'time')}.`
}

function describeLastFailure({ requests }: Trace): string | false {
  const last = requests.at(-1)
  if (!last?.failure || !last.isFatal) return false
  const { failure, messages, route } = last
  const note = `The last request failed (${describeFailure(failure)}); the log does not show that a limit still blocks the session.`
  const accepted = requests.filter((request) => isSameRoute(request.route, route) && wasAccepted(request))
  const mayBeLimit =
    failure.kind === 'opaque' && accepted.length > 0 && accepted.every((request) => request.messages < messages)
  if (!mayBeLimit) return note
  return `${note} It had ${formatCount(messages, 'message')}, more than any accepted request. To test for a cap, run: ${suggestProbe(route).code}`
}

function describeCompactionFailures({ attempts }: Trace): string | false {
  const failed = attempts
    .slice(attempts.findLastIndex(({ outcome }) => outcome === 'succeeded') + 1)
    .filter(({ outcome }) => outcome === 'failed')
  const { reason, failure } = failed.at(-1) ?? {}
  if (failed.length < MIN_CONSECUTIVE_FAILURES || reason === 'not-smaller') return false
  const advice = reason === 'truncated' ? ": raise the engine's maxTokens" : ''
  return `The last ${formatInteger(failed.length)} compactions failed (${failure ? describeFailure(failure) : reason})${advice}.`
}
