import { formatCount } from '../../core/text.ts'
import type { Trace } from '../trace/trace.ts'
import { listEvidence, type Finding } from './finding.ts'

/** Detects a log that opens in the DSH that wrote it, and that newer versions refuse to migrate. */
export function findBlockedMigration({ migration }: Trace): Finding | undefined {
  if (!migration.isBlocked) return undefined
  const { plimsollFields, unansweredCalls } = migration
  return {
    kind: 'migration-blocked',
    confidence: 'certain',
    state: 'ongoing',
    plimsollFields,
    unansweredCalls,
    summary: 'Newer DSH versions refuse to open this session.',
    evidence: listEvidence(
      plimsollFields > 0 &&
        `${formatCount(plimsollFields, 'field')} written by Plimsoll 0.1.0: "has unexpected member".`,
      unansweredCalls > 0 &&
        `${formatCount(unansweredCalls, 'tool call')} with no result: "step/end leaves unresolved tool call".`,
    ),
    cure: [{ text: 'Stop DSH, and run this command again with --repair. It keeps a backup.' }],
  }
}
