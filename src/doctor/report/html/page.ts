import { CHART_STYLE } from '../../../html/chart.ts'
import { renderDocument } from '../../../html/document.ts'
import { markup, type Markup } from '../../../html/markup.ts'
import type { DoctorReport } from '../../analyze-logs.ts'
import type { SessionReport } from '../../analyze-session.ts'
import type { Finding } from '../../findings/finding.ts'
import { describeConfidence, describeSession, describeStatistics, describeStatusCounts } from '../describe.ts'
import { REPORT_STYLE } from './style.ts'
import { renderTables } from './tables.ts'

const MAX_EXPANDED_SESSIONS = 3

/** @param figures The result of `renderFigure` for each session. */
export function renderHtmlReport(
  report: DoctorReport,
  figures: ReadonlyMap<SessionReport, Markup | undefined>,
): string {
  const { sessions, skipped } = report
  return renderDocument({
    title: 'plimsoll doctor',
    subtitle: describeStatusCounts(report),
    styles: [CHART_STYLE, REPORT_STYLE],
    content: markup`${sessions.map((session, index) => renderSession(session, index, figures.get(session)))}
${skipped.length > 0 && markup`<h2>Skipped</h2>${renderList(skipped)}`}`,
    footer: markup`This page holds no conversation text. The x axis of each chart counts model requests.`,
  })
}

const renderList = (items: readonly string[]): Markup =>
  markup`<ul>${items.map((item) => markup`<li>${item}</li>`)}</ul>`

function renderSession(session: SessionReport, index: number, figure: Markup | undefined): Markup {
  const { status, findings, rescue, notes } = session
  const isExpanded = index === 0 || (index < MAX_EXPANDED_SESSIONS && status !== 'healthy')
  return markup`<details class="card ${status}"${isExpanded && markup` open`}>
<summary><h2><span class="badge">${status}</span> ${session.id}</h2> <span class="muted">${findings.map(({ kind }) => kind).join(', ')}</span></summary>
<p class="muted">${describeSession(session)}</p>
<p class="headline">${findings[0]?.summary ?? 'No findings.'}</p>
${figure}
<dl>${describeStatistics(session).map(([label, value]) => markup`<dt>${label}</dt><dd>${value}</dd>`)}</dl>
${findings.map(renderFinding)}
${rescue && markup`<p class="rescue">${rescue.summary}</p>`}
${notes.map((note) => markup`<p class="muted">${note}</p>`)}
${renderTables(session)}
</details>
`
}

const renderFinding = (finding: Finding): Markup => markup`<section class="finding ${finding.state}">
<h3>${finding.kind} <span class="muted">${describeConfidence(finding)}</span></h3>
<p>${finding.summary}</p>
${renderList(finding.evidence)}
${finding.cure.map(({ text, code }, index) => markup`<p>${index === 0 && markup`<b>Fix:</b> `}${text}</p>${code && markup`<pre>${code}</pre>`}`)}
</section>`
