import { formatCount } from '../../core/text.ts'
import { InputError } from '../../core/errors.ts'
import { analyzeLogs, type AnalysisListeners, type DoctorReport } from '../../doctor/analyze-logs.ts'
import type { SessionReport } from '../../doctor/analyze-session.ts'
import { findLogs } from '../../doctor/find-logs.ts'
import { sanitizeLine } from '../../doctor/format.ts'
import { repairLog, type RepairResult } from '../../doctor/repair/repair-log.ts'
import { renderFigure } from '../../doctor/report/html/figure.ts'
import { validateOutputPath } from '../../doctor/report/html/output-path.ts'
import { renderHtmlReport } from '../../doctor/report/html/page.ts'
import { createProgressReporter } from '../../doctor/report/progress.ts'
import { renderTextReport } from '../../doctor/report/text.ts'
import type { Markup } from '../../html/markup.ts'
import { formatJson, writeFile } from '../io.ts'

const MAX_COLUMNS = 120

export interface DoctorFlags {
  readonly json?: boolean | undefined
  /** The path of the HTML report. */
  readonly html?: string | undefined
  readonly repair?: boolean | undefined
}

type RepairOutcome = { readonly file: string } & (RepairResult | { readonly error: string })

/**
 * Returns the exit status: 1 if a session has a finding or, with `repair`, if a log could not be repaired.
 * @throws {InputError} If there is no log to read.
 */
export function runDoctor(target: string | undefined, { json, html, repair }: DoctorFlags): number {
  if (repair && html !== undefined)
    throw new InputError('--repair writes no report, so it cannot be combined with --html')
  if (repair) return runRepair(target, { json })
  if (html !== undefined) validateOutputPath(html)
  const figures = new Map<SessionReport, Markup | undefined>()
  const report = analyzeWithProgress(target, (session, trace) => {
    if (html !== undefined) figures.set(session, renderFigure(session, trace))
  })
  if (html !== undefined) writeFile(html, renderHtmlReport(report, figures))
  const columns = Math.min(process.stdout.columns || MAX_COLUMNS, MAX_COLUMNS)
  process.stdout.write(json ? formatJson(report) : renderTextReport(report, columns))
  if (html !== undefined) process.stderr.write(`Wrote ${sanitizeLine(html)}\n`)
  return report.sessions.some(({ findings }) => findings.length > 0) ? 1 : 0
}

function runRepair(target: string | undefined, { json }: DoctorFlags): number {
  const blockedPaths: string[] = []
  const { sessions, skipped } = analyzeWithProgress(target, (_, trace, path) => {
    if (trace.migration.isBlocked) blockedPaths.push(path)
  })
  const repairs = blockedPaths.map(tryRepair)
  const unchanged = sessions.length - repairs.length
  const lines = [
    ...repairs.flatMap(describeRepair),
    ...skipped.map((reason) => `Skipped: ${reason}`),
    ...(unchanged > 0 ? [`${formatCount(unchanged, 'log')} needed no repair.`] : []),
  ]
  process.stdout.write(json ? formatJson({ repairs, unchanged, skipped }) : `${lines.map(sanitizeLine).join('\n')}\n`)
  return repairs.some((outcome) => 'error' in outcome) ? 1 : 0
}

function analyzeWithProgress(target: string | undefined, onSession: AnalysisListeners['onSession']): DoctorReport {
  const search = findLogs(target)
  using progress = createProgressReporter(search.logPaths.length, process.stderr)
  return analyzeLogs(search, { onProgress: progress.update, onSession })
}

function tryRepair(file: string): RepairOutcome {
  try {
    return { file, ...repairLog(file) }
  } catch (error) {
    if (!(error instanceof InputError)) throw error
    return { file, error: error.message }
  }
}

function describeRepair(outcome: RepairOutcome): string[] {
  if ('error' in outcome) return [`Cannot repair ${outcome.file}`, `  Unchanged: ${outcome.error}.`]
  const { file, removedFields, addedResults, backup } = outcome
  return [
    `Repaired ${file}`,
    ...(removedFields > 0 ? [`  Removed ${formatCount(removedFields, 'field')} written by Plimsoll 0.1.0.`] : []),
    ...(addedResults > 0 ? [`  Added an error result to ${formatCount(addedResults, 'unanswered tool call')}.`] : []),
    `  Backup: ${backup}`,
  ]
}
