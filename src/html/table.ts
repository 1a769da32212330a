import { formatInteger } from '../core/text.ts'
import { markup, type Markup } from './markup.ts'

export type TableRow = readonly (string | number | Markup)[]

/** Renders a table, or returns false if `rows` is empty. Numbers get thousands separators. */
export function renderTable(caption: string, columns: readonly string[], rows: readonly TableRow[]): Markup | false {
  if (rows.length === 0) return false
  const renderCell = (value: TableRow[number]): Markup =>
    markup`<td>${typeof value === 'number' ? formatInteger(value) : value}</td>`
  return markup`<table><caption>${caption}</caption><tr>${columns.map((column) => markup`<th>${column}</th>`)}</tr>
${rows.map((row) => markup`<tr>${row.map(renderCell)}</tr>`)}</table>`
}
