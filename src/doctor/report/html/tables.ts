import { formatInteger } from '../../../core/text.ts'
import { markup, type Markup } from '../../../html/markup.ts'
import { renderTable, type TableRow } from '../../../html/table.ts'
import type { SessionReport } from '../../analyze-session.ts'

const MAX_ROWS = 40

/** Renders the detailed statistics, or returns false if the session has none. */
export function renderTables({ compactions, usage }: SessionReport): Markup | false {
  if (compactions.started === 0 && usage.overflows.length === 0) return false
  const attemptRows = compactions.attemptsByTurn.map(({ turn, attempts }) => [turn, attempts])
  const rangeRows = compactions.failedRanges.map(({ tokens, failures }) => [tokens, failures])
  const overflowRows = usage.overflows.map(({ turn, tokens, counted, window }) => {
    const formatTokens = (value: number): string => (counted ? '' : '~') + formatInteger(value)
    return [
      turn,
      formatTokens(tokens),
      window ?? 'none',
      window && tokens > window ? formatTokens(tokens - window) : '',
    ]
  })
  return markup`<details><summary>Tables</summary><div class="tables">
${renderTable('Compactions by turn', ['Turn', 'Attempts'], truncateRows(attemptRows))}
${renderTable('Failed ranges', ['Tokens', 'Failures'], truncateRows(rangeRows))}
${renderTable('Overflows', ['Turn', 'Tokens', 'Window', 'Excess'], truncateRows(overflowRows))}
</div></details>`
}

const truncateRows = (rows: readonly TableRow[]): readonly TableRow[] =>
  rows.length <= MAX_ROWS
    ? rows
    : [...rows.slice(0, MAX_ROWS), [`${formatInteger(rows.length - MAX_ROWS)} more in --json`]]
