// Appends compaction events as stock does, for tests that need an exact log state.
import { randomUUID } from 'node:crypto'
import { importFromHost } from '../kit/dsh-host.ts'
import type { Fixture } from './fixture.ts'

const { createUserMessage } = await importFromHost('dsh-llm')
const { compactCheckpointSource, isCompactCheckpointSource } = await importFromHost('dsh-compaction')

/** Takes the host's compaction lock. */
export const startCompaction = ({ session }: Fixture, compactionId: string = randomUUID()) =>
  session.agent.session.append('compaction/start', { compactionId, turn: null })

export function appendStockCheckpoint(fixture: Fixture, seqs: number[], text: string): void {
  const log = fixture.session.agent.session
  const compactionId = randomUUID()
  const start = startCompaction(fixture, compactionId)
  const summary = log.append('compaction/summary', {
    compactionId,
    summary: [{ type: 'text', text }],
    shadowedRange: { start: seqs[0], end: seqs.at(-1) },
    shadowedSeqs: seqs,
    shadowedTokenCount: 1,
    provider: 'mock',
    model: 'mock-1',
  })
  const content = [{ type: 'text', text: `<compacted-summary>\n${text}\n</compacted-summary>` }]
  log.append('user/message', createUserMessage({ content, source: compactCheckpointSource(compactionId) }), {
    surfaceOp: { op: 'replace', startSeq: seqs[0], endSeq: seqs.at(-1) },
    sourceEventSeqs: [start.seq, summary.seq, ...seqs],
  })
  log.append('compaction/end', { compactionId, turn: null })
}

/** Returns the text of each checkpoint on the surface. */
export function getCheckpoints({ getSurface, getEvents }: Fixture): string[] {
  const events = getEvents()
  return getSurface()
    .filter((seq) => events[seq].type === 'user/message' && isCompactCheckpointSource(events[seq].data.source))
    .map((seq) => events[seq].data.content.map((block: any) => block.text ?? '').join('\n'))
}

export const countCompactionEvents = ({ getEvents }: Fixture): number =>
  getEvents().filter(({ type }: any) => type.startsWith('compaction/')).length
