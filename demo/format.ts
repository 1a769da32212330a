// The lines of the demo's output.
import { formatCount } from '../src/core/text.ts'
import type { CompactionCounts } from '../test/kit/dsh-log.ts'
import type { Gateway } from '../test/kit/gateway.ts'

const MAX_ERROR_LENGTH = 92
const SESSION_ID_PREFIX_LENGTH = 12

export function formatCommand(prompt: string, sessionId: string | undefined): string {
  const sessionFlag = sessionId ? ` --session-id ${sessionId.slice(0, SESSION_ID_PREFIX_LENGTH)}…` : ''
  const [firstLine, ...otherLines] = prompt.split('\n')
  const omission = otherLines.length > 0 ? ` [${formatCount(otherLines.length, 'pasted line')}]` : ''
  return `$ dsh headless${sessionFlag} "${firstLine}${omission}"`
}

/** Returns the last line of `stderr`, which is DSH's error, truncated to the width of a terminal. */
export function formatError(stderr: string): string {
  const line = stderr.trim().split('\n').at(-1)!
  return line.length > MAX_ERROR_LENGTH ? `${line.slice(0, MAX_ERROR_LENGTH)}…` : line
}

/** Describes one turn, from the gateway's records and the compactions that the turn added to DSH's log. */
export function formatTurnStatistics(gateway: Gateway, { committed, failed }: CompactionCounts): string {
  const { messages, tokens } = gateway.last.step!.load
  const counts = [
    formatCount(gateway.listAccepted('step').length, 'step'),
    formatCount(gateway.listRejected().length, 'rejected request'),
    `${formatCount(committed + failed, 'compaction')}${failed > 0 ? ` (${failed} failed)` : ''}`,
  ]
  return `${counts.join(', ')}; last request: ${formatCount(messages, 'message')}, ${formatCount(tokens, 'token')}`
}
