// Reads back a checkpoint that a client stored in its history, so that the next checkpoint carries its content forward.
import {
  CALL_LABEL,
  CLOSING,
  IN_PROGRESS,
  INPUT_LABEL,
  INSTRUCTION_LABELS,
  OMISSION_LABELS,
  OPENING,
  OUTPUT_LABEL,
  QUERY_LABEL,
  RESULT_OF,
  SECTIONS,
  TEXT_LABELS,
} from './format.ts'
import { addCount, addPath, copyOmissions } from './omissions.ts'
import { MIN_FENCE, QUOTE_PREFIX } from './quote.ts'
import type { InstructionKind, Omissions, TextKind } from './records.ts'

export type StoredEntry =
  | {
      readonly kind: TextKind | InstructionKind
      text: string
      readonly tool?: string | undefined
      /** On user text: the agent had ended a turn after it. */
      readonly isPast?: boolean
    }
  | {
      readonly kind: 'storedCall'
      readonly tool: string
      readonly hasSideEffects: boolean
      readonly line: string
      input: string
      output: string
    }

export interface StoredCheckpoint {
  /** The number of characters up to the end of the closing tag. */
  readonly length: number
  readonly entries: readonly StoredEntry[]
  readonly summary: string
  readonly omissions: Omissions
}

/** A line outside any fence. On a line that opens a fence, `fencedText` is the text inside. */
interface CheckpointLine {
  readonly text: string
  readonly fencedText?: string
}

const FENCE_OPENING = new RegExp(String.raw`^m\d+[^:]*: (${MIN_FENCE}+)$`)
const HEADER = /^m\d+ ([a-z ]+?)(?: \(([^)]*)\))?: ?(.*)$/s
const CALL_HEADER = new RegExp(String.raw`^m\d+ (${CALL_LABEL}|${QUERY_LABEL}) (\S+): ?(.*)$`, 's')
const KINDS_BY_LABEL = new Map(
  Object.entries({ ...INSTRUCTION_LABELS, ...TEXT_LABELS }).map(([kind, label]) => [
    label,
    kind as TextKind | InstructionKind,
  ]),
)

function readLines(text: string): { lines: CheckpointLine[]; length: number } | undefined {
  if (!text.startsWith(OPENING)) return undefined
  const lines: CheckpointLine[] = []
  for (let start = 0; !text.startsWith(CLOSING, start);) {
    let end = text.indexOf('\n', start)
    if (end < 0) return undefined
    const line = text.slice(start, end)
    const fence = FENCE_OPENING.exec(line)?.[1]
    if (fence === undefined) lines.push({ text: line })
    else {
      const fenceEnd = text.indexOf(`\n${fence}\n`, end)
      if (fenceEnd < 0) return undefined
      lines.push({ text: line, fencedText: text.slice(end + 1, fenceEnd) })
      end = fenceEnd + fence.length + 1
    }
    start = end + 1
    if (text.startsWith(CLOSING, start)) return { lines, length: start + CLOSING.length }
  }
  return undefined
}

/** Returns the length of the checkpoint that `text` starts with, or 0 if it starts with none. */
export const findCheckpointLength = (text: string): number => readLines(text)?.length ?? 0

/** Parses the checkpoint that `text` starts with, in format version 1 or 2. Returns undefined if there is none. */
export function parseCheckpoint(text: string): StoredCheckpoint | undefined {
  const { lines, length = 0 } = readLines(text) ?? {}
  if (lines === undefined) return undefined
  const isVersion1 = lines[2]?.text.startsWith('## ')
  return { length, ...(isVersion1 ? parseVersion1(lines) : parseVersion2(lines)) }
}

function parseVersion2(lines: readonly CheckpointLine[]): Omit<StoredCheckpoint, 'length'> {
  const entries: StoredEntry[] = []
  const omissions = copyOmissions()
  let summary = ''
  let appendQuote: ((line: string) => void) | undefined
  for (const { text, fencedText } of lines) {
    const last = entries.at(-1)
    if (text.startsWith(QUOTE_PREFIX)) appendQuote?.(`${text.slice(QUOTE_PREFIX.length)}\n`)
    else if (text === SECTIONS.summary) appendQuote = (line) => (summary += line)
    else if (last?.kind === 'storedCall' && text === INPUT_LABEL) appendQuote = (line) => (last.input += line)
    else if (last?.kind === 'storedCall' && text === OUTPUT_LABEL) appendQuote = (line) => (last.output += line)
    else {
      const entry = parseHeader(text, fencedText)
      if (entry === undefined) parseOmissionLine(text, omissions)
      else entries.push(entry)
      appendQuote = entry && ((line) => (entry.kind === 'storedCall' ? (entry.output += line) : (entry.text += line)))
    }
  }
  return { entries, summary, omissions }
}

function parseHeader(text: string, fencedText: string | undefined): StoredEntry | undefined {
  const [, callLabel, tool, line = ''] = CALL_HEADER.exec(text) ?? []
  if (tool !== undefined)
    return { kind: 'storedCall', tool, hasSideEffects: callLabel === CALL_LABEL, line, input: '', output: '' }
  const [, label = '', qualifier, inlineText = ''] = HEADER.exec(text) ?? []
  const kind = KINDS_BY_LABEL.get(label)
  return (
    kind && {
      kind,
      text: fencedText ?? inlineText,
      isPast: kind === 'user' && qualifier !== IN_PROGRESS,
      tool: qualifier?.startsWith(RESULT_OF) ? qualifier.slice(RESULT_OF.length) : undefined,
    }
  )
}

function parseOmissionLine(text: string, omissions: Omissions): void {
  for (const [field, label] of Object.entries(OMISSION_LABELS)) {
    if (!text.startsWith(label)) continue
    const target = omissions[field as keyof Omissions]
    for (const item of text.slice(label.length).split(', ')) {
      const [, name, count] = /^(\S+) ×(\d+)$/.exec(item) ?? []
      if (target instanceof Set) addPath(target, item)
      else if (name !== undefined) addCount(target, name, Number(count))
    }
  }
}

/** Version 1 has lists under Markdown headings. Its user text, notes and summary map to records; any other list is kept as text. */
function parseVersion1(lines: readonly CheckpointLine[]): Omit<StoredCheckpoint, 'length'> {
  const entries: StoredEntry[] = []
  let summary = ''
  let heading = ''
  let list: { kind: TextKind; text: string } | undefined
  for (const { text, fencedText } of lines.slice(2)) {
    if (text.startsWith('## ')) [heading, list] = [text.slice(3), undefined]
    else if (heading.startsWith("The user's words")) {
      const [, openMark, inlineText] = /^m\d+( \(open\))?: (.*)$/s.exec(text) ?? []
      if (inlineText !== undefined) entries.push({ kind: 'user', text: fencedText ?? inlineText, isPast: !openMark })
    } else if (heading === "A model's account") summary += `${text.slice(QUOTE_PREFIX.length)}\n`
    else if (heading === 'Notes from the harness') entries.push({ kind: 'environment', text: text.replace(/^- /, '') })
    else {
      if (list === undefined)
        entries.push((list = { kind: heading.startsWith('Other') ? 'output' : 'agentSummary', text: `${heading}:` }))
      list.text += `\n${text}`
    }
  }
  return { entries, summary, omissions: copyOmissions() }
}
