type Cell = string | number

function formatCell(cell: Cell): string {
  if (typeof cell === 'string') return cell
  return cell.toLocaleString('en-US', cell < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 })
}

/** Prints the title and header of a Markdown table, and returns a function that prints a row. */
export function startTable(title: string, headings: readonly string[]): (...cells: Cell[]) => void {
  const printRow = (...cells: Cell[]): void => console.log(`| ${cells.map(formatCell).join(' | ')} |`)
  console.log(`\n### ${title}\n`)
  printRow(...headings)
  printRow(...headings.map((_, index) => (index === 0 ? '---' : '---:')))
  return printRow
}

/** Formats `value`, and marks it if it exceeds the goal `maximum`. */
export const formatAgainstGoal = (value: number, maximum: number): string =>
  value <= maximum ? formatCell(value) : `**${formatCell(value)}, missed**`

export const formatPair = (first: Cell, second: Cell): string => `${formatCell(first)} / ${formatCell(second)}`

/** Rounds down, so that 100% means no exception. */
export const formatPercent = (ratio: number): string => `${Math.floor(1000 * ratio + 1e-9) / 10}%`
