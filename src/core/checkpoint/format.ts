// The checkpoint's text format. The start of each line identifies its role: a section marker, an entry's header
// (`m12 label:`), a quoted line (`> `) or a count. Only fenced text, which `quote.ts` writes, has arbitrary lines.
import type { InstructionKind, TextKind } from './records.ts'

/** Every version of the format starts and ends with these. */
export const OPENING = '<checkpoint>\nEarlier messages were folded'
export const CLOSING = '</checkpoint>'

export const SECTIONS = {
  instructions: '=== Standing instructions, which still apply ===',
  summary: '=== Summary, written by a model ===',
  history: '=== History, oldest first ===',
}

export const INSTRUCTION_LABELS: Record<InstructionKind, string> = {
  projectFile: 'project file',
  skill: 'skill',
  system: 'system message',
  environment: 'environment note',
  catalog: 'catalog',
}

export const TEXT_LABELS: Record<TextKind, string> = {
  user: 'user',
  relayed: 'relayed by the harness',
  assistant: 'assistant',
  reasoning: 'assistant reasoning',
  agentSummary: 'summary by the agent',
  report: 'task report',
  output: 'program output',
  notice: 'harness notice',
}

/** Follows the label of user text after which the agent has not ended a turn. */
export const IN_PROGRESS = 'in progress'
/** Precedes the name of the tool whose result contained a text. */
export const RESULT_OF = 'result of '

export const CALL_LABEL = 'call'
export const QUERY_LABEL = 'query'
export const INPUT_LABEL = 'input:'
export const OUTPUT_LABEL = 'output:'

export const OMISSION_LABELS = {
  sideEffectCounts: 'Not shown, already run, may have had side effects: ',
  otherCounts: 'Also not shown: ',
  changedPaths: 'Files changed by calls not shown: ',
  readPaths: 'Files read by calls not shown: ',
}
