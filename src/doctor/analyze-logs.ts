import { basename, relative } from 'node:path'
import { InputError } from '../core/errors.ts'
import { analyzeSession, SESSION_STATUSES, type SessionReport } from './analyze-session.ts'
import type { LogSearchResult } from './find-logs.ts'
import { sanitizeLine } from './format.ts'
import { buildTrace } from './trace/build-trace.ts'
import type { Trace } from './trace/trace.ts'

export interface DoctorReport {
  /** By descending severity. */
  readonly sessions: readonly SessionReport[]
  /** Why each of the other files was not read. */
  readonly skipped: readonly string[]
}

export interface AnalysisListeners {
  readonly onProgress?: ((logIndex: number, fraction: number) => void) | undefined
  /** Receives each trace before it is discarded. */
  readonly onSession?: ((session: SessionReport, trace: Trace, path: string) => void) | undefined
}

/**
 * Analyzes the logs one at a time.
 * @throws {InputError} If none can be read.
 */
export function analyzeLogs(search: LogSearchResult, { onProgress, onSession }: AnalysisListeners = {}): DoctorReport {
  const { root, logPaths, unreadableDirectories } = search
  // DSH names a project's directory after its path, which a shared report must not reveal.
  const redactPath = (path: string): string =>
    sanitizeLine((relative(root, path) || basename(path)).replace(/--[^/\\]*--/, '--…--'))
  const sessions: SessionReport[] = []
  const skipped = unreadableDirectories.map((directory) => `cannot list ${redactPath(directory)}`)
  for (const [index, path] of logPaths.entries()) {
    try {
      const trace = buildTrace(path, (fraction) => onProgress?.(index, fraction))
      const session = analyzeSession(trace, redactPath(path))
      sessions.push(session)
      onSession?.(session, trace, path)
    } catch (error) {
      if (!(error instanceof InputError) || path === root) throw error
      const reason = error.message.includes(path) ? error.message : `${path}: ${error.message}`
      skipped.push(sanitizeLine(reason.replace(path, () => redactPath(path))))
    }
  }
  if (sessions.length === 0)
    throw new InputError(`found no DSH session log to read under ${root}${skipped[0] ? `: ${skipped[0]}` : ''}`)
  return { sessions: sessions.toSorted(compareSeverity), skipped }
}

const compareSeverity = (a: SessionReport, b: SessionReport): number =>
  SESSION_STATUSES.indexOf(a.status) - SESSION_STATUSES.indexOf(b.status) ||
  b.compactions.failed - a.compactions.failed ||
  (b.lastActive ?? 0) - (a.lastActive ?? 0)
