import { asCount } from '../dsh/log/fields.ts'
import type { Damage } from '../dsh/log/lines.ts'
import { findCheckpointLoop } from './findings/checkpoint-loop.ts'
import type { Finding } from './findings/finding.ts'
import { findMessageCap } from './findings/message-cap.ts'
import { findBlockedMigration } from './findings/migration-blocked.ts'
import { findOverflow } from './findings/overflow.ts'
import { findUnansweredCall } from './findings/unanswered-call.ts'
import { findUnclosedCompaction } from './findings/unclosed-compaction.ts'
import { findUndeclaredWindow } from './findings/undeclared-window.ts'
import { sanitizeName } from './format.ts'
import { collectNotes } from './notes.ts'
import { planRescue, type Rescue } from './rescue.ts'
import {
  computeCompactionStatistics,
  computeUsageStatistics,
  type CompactionStatistics,
  type UsageStatistics,
} from './statistics.ts'
import type { Trace, TurnCounts } from './trace/trace.ts'

/** By descending severity. `stopped`: the last request failed, and no finding explains it. */
export const SESSION_STATUSES = ['dead', 'ailing', 'recovered', 'stopped', 'healthy'] as const

/** One element of `sessions` in `doctor --json`. It holds no conversation text and no project path. */
export interface SessionReport {
  readonly id: string
  /** Relative to the directory that was searched. */
  readonly file: string
  readonly status: (typeof SESSION_STATUSES)[number]
  readonly logVersion: number
  readonly subagent: boolean
  readonly underPlimsoll: boolean
  readonly provider: string
  readonly model: string
  /** Unix time in milliseconds. */
  readonly lastActive: number | null
  readonly events: number
  readonly turns: TurnCounts
  /** The messages of the next request. `tokens` is DSH's estimate. */
  readonly surface: { readonly nodes: number; readonly tokens: number; readonly checkpoints: number }
  readonly compactions: CompactionStatistics
  readonly usage: UsageStatistics
  readonly findings: readonly Finding[]
  readonly rescue: Rescue | null
  readonly notes: readonly string[]
  readonly damage: readonly Damage[]
}

export function analyzeSession(trace: Trace, file: string): SessionReport {
  const { header, surface, route } = trace
  const findings = collectFindings(trace)
  const status = determineStatus(trace, findings)
  return {
    id: sanitizeName(header.id),
    file,
    status,
    logVersion: header.version,
    subagent: header.origin === 'subagent',
    underPlimsoll: trace.usesPlimsoll,
    provider: route.provider,
    model: route.model,
    lastActive: trace.lastEventTime ?? asCount(header.createdAt) ?? null,
    events: trace.eventCount,
    turns: trace.turns,
    surface: { nodes: surface.nodeCount, tokens: surface.tokens, checkpoints: surface.checkpointCount },
    compactions: computeCompactionStatistics(trace),
    usage: computeUsageStatistics(trace),
    findings,
    rescue: status === 'dead' ? planRescue(trace, findings) : null,
    notes: collectNotes(trace, findings),
    damage: trace.damage,
  }
}

/** Orders root causes before their effects, and resolved findings last. */
function collectFindings(trace: Trace): Finding[] {
  const loop = findCheckpointLoop(trace)
  const overflow = findOverflow(trace)
  const hasTokenFinding = loop !== undefined || (overflow?.kind === 'overflow' && overflow.measure === 'tokens')
  return [
    findMessageCap(trace),
    loop,
    findUnansweredCall(trace),
    overflow,
    findUndeclaredWindow(trace, { hasTokenFinding }),
    findUnclosedCompaction(trace),
    findBlockedMigration(trace),
  ]
    .filter((finding) => finding !== undefined)
    .toSorted((a, b) => Number(a.state === 'past') - Number(b.state === 'past'))
}

function determineStatus({ requests }: Trace, findings: readonly Finding[]): SessionReport['status'] {
  if (findings.some(({ state }) => state === 'fatal')) return 'dead'
  if (findings.some(({ state }) => state === 'ongoing')) return 'ailing'
  if (findings.length > 0) return 'recovered'
  return requests.at(-1)?.isFatal ? 'stopped' : 'healthy'
}
