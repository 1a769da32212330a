// Text that the terminal report and the HTML report share.
import { basename } from 'node:path'
import { formatCount, formatInteger } from '../../core/text.ts'
import type { DoctorReport } from '../analyze-logs.ts'
import { SESSION_STATUSES, type SessionReport } from '../analyze-session.ts'
import { DSH_LOG_NAME_PATTERN } from '../find-logs.ts'
import type { Finding } from '../findings/finding.ts'
import { formatRange } from '../format.ts'
import type { FailureReason } from '../trace/trace.ts'

const MAX_LIST_ITEMS = 5

const REASON_LABELS: Record<FailureReason, string> = {
  'not-smaller': 'summary not smaller',
  truncated: 'summary truncated',
  empty: 'summary empty',
  aborted: 'aborted',
  changed: 'history changed',
  rejected: 'rejected',
  other: 'other errors',
}

/** For example "3 sessions: 1 dead, 2 healthy". */
export function describeStatusCounts({ sessions }: DoctorReport): string {
  const groups = Map.groupBy(sessions, ({ status }) => status)
  const counts = SESSION_STATUSES.filter((status) => groups.has(status)).map(
    (status) => `${formatInteger(groups.get(status)!.length)} ${status}`,
  )
  return `${formatCount(sessions.length, 'session')}: ${counts.join(', ')}`
}

/** Returns '' for a log with DSH's own file name, which its session id locates. */
export const getCustomFileName = ({ file }: SessionReport): string =>
  DSH_LOG_NAME_PATTERN.test(basename(file)) ? '' : file

export function describeSession(session: SessionReport): string {
  const lastActive = new Date(session.lastActive ?? NaN)
  return [
    getCustomFileName(session),
    session.model && `${session.provider}/${session.model}`,
    session.subagent && 'subagent',
    session.underPlimsoll && 'under Plimsoll',
    formatCount(session.events, 'event'),
    !Number.isNaN(lastActive.getTime()) && `last active ${lastActive.toISOString().slice(0, 10)}`,
  ]
    .filter(Boolean)
    .join(', ')
}

export const describeConfidence = ({ confidence, state }: Finding): string =>
  state === 'past' ? `${confidence}, resolved` : confidence

const formatList = (items: readonly string[]): string =>
  items.slice(0, MAX_LIST_ITEMS).join(', ') +
  (items.length > MAX_LIST_ITEMS ? `, ${formatInteger(items.length - MAX_LIST_ITEMS)} more` : '')

/** Returns a label and a value for each statistic that applies to the session. */
export function describeStatistics({ turns, compactions, usage }: SessionReport): [label: string, value: string][] {
  const { started, landed, failed, unclosed, failedRanges, failedAtEqualSize, wastedModelCalls } = compactions
  const errors = Object.entries(turns.errors).map(([code, count]) => `${formatInteger(count)} ${code}`)
  const reasons = Object.entries(compactions.failedByReason).map(
    ([reason, count]) => `${formatInteger(count)} ${REASON_LABELS[reason as FailureReason]}`,
  )
  const repeatedAttempts = compactions.attemptsByTurn
    .filter(({ attempts }) => attempts > 1)
    .toSorted((a, b) => b.attempts - a.attempts)
    .map(({ turn, attempts }) => `${attempts} in turn ${turn}`)
  const windowUsage =
    usage.window === null
      ? ''
      : ` (${Math.round((100 * usage.mostTokens) / usage.window)}% of ${formatInteger(usage.window)})`
  const statistics = {
    Turns: `${formatInteger(turns.completed)} of ${formatInteger(turns.started)} completed${errors.length > 0 ? `; errors: ${formatList(errors)}` : ''}`,
    'Max accepted':
      usage.mostMessages > 0 &&
      `${formatInteger(usage.mostTokens)} tokens${windowUsage}, ${formatCount(usage.mostMessages, 'message')}`,
    Compactions: `${formatInteger(started)} started, ${formatInteger(landed)} succeeded, ${formatInteger(failed)} failed, ${formatInteger(unclosed)} unclosed`,
    Failures:
      failed > 0 &&
      reasons.join(', ') + (wastedModelCalls > 0 ? `; ${formatCount(wastedModelCalls, 'model call')} wasted` : ''),
    'Failed ranges':
      failedRanges.length > 0 &&
      `${formatRange(failedRanges.map(({ tokens }) => tokens))} tokens; ${formatInteger(failedAtEqualSize)} with a summary of the same size`,
    Attempts: repeatedAttempts.length > 0 && formatList(repeatedAttempts),
  }
  return Object.entries(statistics).filter((entry): entry is [string, string] => entry[1] !== false)
}
