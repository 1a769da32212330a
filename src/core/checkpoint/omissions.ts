// Counts the records that a checkpoint omits, so that every completed side effect is either shown or counted.
import { describeCall, hasSideEffects } from '../tool-calls/describe.ts'
import { OMISSION_LABELS } from './format.ts'
import { readOutcome, readWriteStatus } from './outcome.ts'
import { formatInline } from './quote.ts'
import type { HistoryRecord, InstructionRecord, Omissions } from './records.ts'

const MAX_PATHS = 300
const MAX_SHOWN_READ_PATHS = 12
const MAX_PATH_LENGTH = 300
const MAX_TOOL_NAMES = 200
const OTHER_TOOLS = 'other-tools'

export const formatToolName = (tool: string | undefined): string =>
  (tool || 'tool').slice(0, 80).replace(/[^\p{L}\p{N}_./-]/gu, '_')

export const copyOmissions = (omissions?: Omissions): Omissions => ({
  sideEffectCounts: new Map(omissions?.sideEffectCounts),
  otherCounts: new Map(omissions?.otherCounts),
  changedPaths: new Set(omissions?.changedPaths),
  readPaths: new Set(omissions?.readPaths),
})

export function addCount(counts: Map<string, number>, name: string, count: number): void {
  const key = counts.has(name) || counts.size < MAX_TOOL_NAMES ? name : OTHER_TOOLS
  counts.set(key, (counts.get(key) ?? 0) + count)
}

export function addPath(paths: Set<string>, path: string): void {
  paths.delete(path)
  paths.add(path)
  if (paths.size > MAX_PATHS) paths.delete(paths.values().next().value!)
}

export function countOmission(omissions: Omissions, record: HistoryRecord | InstructionRecord): void {
  const { sideEffectCounts, otherCounts, changedPaths, readPaths } = omissions
  if (record.kind === 'storedCall')
    return addCount(record.hasSideEffects ? sideEffectCounts : otherCounts, record.tool, 1)
  if (record.kind !== 'call' && record.isAction) return addCount(sideEffectCounts, 'action-in-text', 1)
  if (record.kind !== 'call')
    return record.kind === 'reasoning' ? undefined : addCount(otherCounts, `${record.kind}-text`, 1)

  const { kind, paths } = describeCall(record.call)
  const tool = record.call.tool || 'tool'
  if (!hasSideEffects(kind)) addCount(otherCounts, tool, 1)
  else if (record.results.length === 0 || readOutcome(record.results).failed)
    return addCount(sideEffectCounts, `${tool}.failed`, 1)
  else if (kind === 'write' && readWriteStatus(record.results) === 'negated')
    return addCount(sideEffectCounts, `${tool}.unconfirmed`, 1)
  else addCount(sideEffectCounts, tool, 1)
  for (const path of paths) addPath(kind === 'read' ? readPaths : changedPaths, path)
}

function formatCounts(counts: ReadonlyMap<string, number>, maxItemCount: number): string[] {
  const sorted = [...counts].sort((a, b) => b[1] - a[1])
  const restCount = sorted.slice(maxItemCount).reduce((sum, [, count]) => sum + count, 0)
  const shown = restCount > 0 ? [...sorted.slice(0, maxItemCount), [OTHER_TOOLS, restCount] as const] : sorted
  return shown.map(([name, count]) => `${formatToolName(name)} ×${count}`)
}

const formatPaths = (paths: ReadonlySet<string>, maxItemCount: number): string[] =>
  [...paths].slice(Math.max(0, paths.size - maxItemCount)).map((path) => formatInline(path, MAX_PATH_LENGTH))

/** Returns the lines that count what has no entry, within `maxCost`. The count of side effects is the last to be cut. */
export function formatOmissions(omissions: Omissions, maxCost: number, measureCost: (text: string) => number): string {
  let text = ''
  let remainingCost = maxCost
  for (const [field, label] of Object.entries(OMISSION_LABELS) as [keyof Omissions, string][]) {
    const source = field === 'readPaths' ? omissions.readPaths.difference(omissions.changedPaths) : omissions[field]
    let maxItemCount = field === 'readPaths' ? Math.min(source.size, MAX_SHOWN_READ_PATHS) : source.size
    while (source.size > 0 && maxItemCount >= (source instanceof Set ? 1 : 0)) {
      const items = source instanceof Set ? formatPaths(source, maxItemCount) : formatCounts(source, maxItemCount)
      const line = `\n${label}${items.join(', ')}`
      const cost = measureCost(line)
      if (cost <= remainingCost) {
        text += line
        remainingCost -= cost
        break
      }
      maxItemCount = Math.min(maxItemCount - 1, Math.max(0, Math.floor((maxItemCount * remainingCost) / cost)))
    }
  }
  return text
}
