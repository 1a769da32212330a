import { cpSync, mkdtempSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import type { DshHome } from '../../test/kit/dsh-cli.ts'
import type { HeadlessSession } from '../../test/kit/dsh-headless.ts'
import type { StoredEvent } from '../../test/kit/dsh-log.ts'
import type { Gateway } from '../../test/kit/gateway.ts'
import { getMessageText } from '../../test/kit/wire-messages.ts'
import { createTurnScript } from '../../test/kit/workload.ts'

/** Describes the first of `previousEvents` that differs in `events`, and each of `markers` that they lack. */
export function findLogLosses(previousEvents: StoredEvent[], events: StoredEvent[], markers: string[]): string[] {
  const changedEvent = previousEvents.find((event, index) => !isDeepStrictEqual(event, events[index]))
  const originals = events.filter(({ type, surfaceOp }) => type === 'assistant/message' && surfaceOp === 'append')
  const storedMarkers = new Set(originals.map(({ data }) => /^Noted (\w+)/.exec(data.message.content[0]?.text)?.[1]))
  return [
    ...(changedEvent ? [`event ${changedEvent.seq} differs on disk`] : []),
    ...markers.filter((marker) => !storedMarkers.has(marker)).map((marker) => `${marker} is not in the log`),
  ]
}

export async function canRecall(session: HeadlessSession, gateway: Gateway, marker: string): Promise<boolean> {
  gateway.options.script = createTurnScript(1, () => ({ calls: [{ name: 'recall', arguments: { query: marker } }] }))
  await session.runTurn('Look it up.')
  const { messages } = gateway.last.step!
  // Recall skips messages that are still in the request.
  const visibleMessages = [
    ...messages.filter(({ role }) => role === 'assistant'),
    messages.findLast(({ role }) => role === 'tool')!,
  ]
  return visibleMessages.some((message) => getMessageText(message).includes(`Noted ${marker}.`))
}

const HEAP_TOLERANCE_FACTOR = 1.25
const HEAP_TOLERANCE_BYTES = 500_000

/** Returns true if the peak of the later half of `samples` exceeds the earlier half's by more than the tolerance. */
export function isGrowing(samples: number[]): boolean {
  const half = Math.ceil(samples.length / 2)
  return (
    Math.max(...samples.slice(half)) >
    HEAP_TOLERANCE_FACTOR * Math.max(...samples.slice(0, half)) + HEAP_TOLERANCE_BYTES
  )
}

/** Copies the session logs and the learned limits to a new temporary directory, and returns its path. */
export function saveArtifacts({ path, plimsollHome }: DshHome): string {
  const directory = mkdtempSync(join(tmpdir(), 'plimsoll-soak-'))
  cpSync(join(path, 'sessions'), join(directory, 'sessions'), { recursive: true })
  cpSync(plimsollHome, directory, { recursive: true })
  return directory
}
