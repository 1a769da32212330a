import { styleText } from 'node:util'
import { formatCount } from '../../core/text.ts'
import type { DoctorReport } from '../analyze-logs.ts'
import type { SessionReport } from '../analyze-session.ts'
import {
  describeConfidence,
  describeSession,
  describeStatistics,
  describeStatusCounts,
  getCustomFileName,
} from './describe.ts'

const MAX_BRIEF_SESSIONS = 8
const MAX_SKIPPED_FILES = 3
const LABEL_WIDTH = 15
const STATUS_WIDTH = 10
const STATUS_COLORS = { dead: 'red', ailing: 'yellow', recovered: 'cyan', stopped: 'cyan', healthy: 'green' } as const

/** Renders the most severe session in detail, and one line for each of the next. Styled if standard output supports it. */
export function renderTextReport(report: DoctorReport, columns: number): string {
  const { sessions, skipped } = report
  const first = sessions[0]!
  const detailed = sessions.length === 1 || first.status !== 'healthy' ? first : undefined
  const others = sessions.filter(
    (session) => session !== detailed && (session.status !== 'healthy' || session.damage.length > 0),
  )
  const paragraphs: string[][] = []
  if (sessions.length > 1) paragraphs.push([styleText('bold', describeStatusCounts(report))])
  if (detailed) paragraphs.push(renderDetailedSession(detailed, columns))
  if (others.length > 0) {
    const omittedCount = others.length - MAX_BRIEF_SESSIONS
    const hint = `${omittedCount > 0 ? `${formatCount(omittedCount, 'more session')} not shown. ` : ''}For details, add --html FILE or --json, or pass one log or session id.`
    paragraphs.push([
      ...others.slice(0, MAX_BRIEF_SESSIONS).map(renderBriefSession),
      ...wrapText('', hint, columns).map(dim),
    ])
  }
  if (skipped.length > 0) {
    paragraphs.push([
      `Skipped ${formatCount(skipped.length, 'file')}${skipped.length > MAX_SKIPPED_FILES ? ', including' : ''}:`,
      ...skipped.slice(0, MAX_SKIPPED_FILES).flatMap((reason) => wrapText('  ', reason, columns)),
    ])
  }
  return `${paragraphs.map((lines) => lines.join('\n')).join('\n\n')}\n`
}

const dim = (text: string): string => styleText('dim', text)

const renderStatus = ({ status }: SessionReport): string =>
  styleText(['bold', STATUS_COLORS[status]], status.toUpperCase())

function renderBriefSession(session: SessionReport): string {
  const kinds = [...session.findings.map(({ kind }) => kind), ...(session.damage.length > 0 ? ['damaged log'] : [])]
  const padding = ' '.repeat(STATUS_WIDTH - session.status.length)
  return `${renderStatus(session)}${padding}${session.id}  ${kinds.join(', ')}  ${getCustomFileName(session)}`.trimEnd()
}

function renderDetailedSession(session: SessionReport, columns: number): string[] {
  const wrap = (prefix: string, text: string): string[] => wrapText(prefix, text, columns)
  const lines = [
    `${renderStatus(session)} ${styleText('bold', session.id)}`,
    ...wrap('  ', describeSession(session)).map(dim),
    ...describeStatistics(session).flatMap(([label, value]) => wrap(`  ${label.padEnd(LABEL_WIDTH)}`, value)),
    '',
  ]
  const printedRemediations = new Set<string>()
  for (const finding of session.findings) {
    const heading = wrap('', `${finding.kind} (${describeConfidence(finding)}): ${finding.summary}`)
    lines.push(
      ...heading.with(0, heading[0]!.replace(finding.kind, styleText('bold', finding.kind))),
      ...finding.evidence.flatMap((statement) => wrap('  - ', statement)),
    )
    const remediations = finding.cure.filter(({ text }) => !printedRemediations.has(text))
    if (remediations.length === 0) lines.push('  Fix: as above.')
    for (const [index, { text, code }] of remediations.entries()) {
      printedRemediations.add(text)
      lines.push(...wrap(index === 0 ? '  Fix: ' : '       ', text))
      // Code is not wrapped, so that it can be copied.
      for (const line of code?.split('\n') ?? []) lines.push(`         ${styleText('cyan', line)}`)
    }
  }
  if (session.findings.length === 0) lines.push('No findings.')
  if (session.rescue) lines.push('', ...wrap('', session.rescue.summary))
  return [...lines, ...session.notes.flatMap((note) => wrap('Note: ', note))]
}

/** Wraps `text` at spaces. Continuation lines are indented to the length of `prefix`. */
function wrapText(prefix: string, text: string, columns: number): string[] {
  const lines: string[] = []
  let line = prefix
  for (const word of text.split(' ')) {
    if (line.length > prefix.length && line.length + word.length > columns) {
      lines.push(line.trimEnd())
      line = ' '.repeat(prefix.length)
    }
    line += `${word} `
  }
  return [...lines, line.trimEnd()]
}
