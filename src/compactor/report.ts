import { SYNTHETIC_ID, type EditKind, type HistoryMessage } from '../core/history.ts'
import { MEASURES, sumLoads, type Load } from '../core/load.ts'
import { formatInteger, formatQuantity } from '../core/text.ts'
import type { Conversation } from './conversation-store.ts'

/** The edits made to a request. Token counts are estimates, and a measure without a limit has the limit `Infinity`. */
export interface Report {
  readonly changed: boolean
  readonly before: Load
  readonly after: Load
  readonly limit: Load
  /** The number of messages that a checkpoint replaced. */
  readonly folded: number
  /** The number of results, images and attachments that stubs replaced. */
  readonly masked: number
  /** The number of texts that were reduced to an excerpt. */
  readonly clipped: number
  /** The number of "unchanged" results that were replaced with the removed content that they refer to. */
  readonly restored: number
}

const COUNTER_BY_EDIT_KIND = { mask: 'masked', clip: 'clipped', restore: 'restored' } as const satisfies Record<
  EditKind,
  keyof Report
>

export function createReport(
  { base, messages: originals, load }: Conversation,
  sentMessages: readonly HistoryMessage[],
  limit: Load,
): Report {
  const counts = { folded: originals.length, masked: 0, clipped: 0, restored: 0 }
  for (const { id, original, parts } of sentMessages) {
    if (id !== SYNTHETIC_ID) counts.folded--
    if (original || id === SYNTHETIC_ID)
      for (const { edit } of parts) if (edit) counts[COUNTER_BY_EDIT_KIND[edit.kind]]++
  }
  const changed = counts.folded + counts.masked + counts.clipped + counts.restored > 0
  return { changed, before: load, after: sumLoads(sentMessages, base), limit, ...counts }
}

/** Formats `report` as one line, which contains no conversation text. */
export function describeReport({ changed, before, after, folded, masked, clipped, restored }: Report): string {
  const measures = MEASURES.filter((measure) => before[measure] > 0)
  if (!changed) return `unchanged: ${measures.map((measure) => formatQuantity(before[measure], measure)).join(', ')}`
  const loads = measures.map(
    (measure) => `${formatInteger(before[measure])} → ${formatQuantity(after[measure], measure)}`,
  )
  const edits = Object.entries({ folded, masked, clipped, restored }).filter(([, count]) => count > 0)
  return `${loads.join(', ')} (${edits.map(([edit, count]) => `${formatInteger(count)} ${edit}`).join(', ')})`
}
