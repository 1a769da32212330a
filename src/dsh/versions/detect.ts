import { getEventMessage, getToolResult, isCheckpoint } from '../log/events.ts'
import type { HostApi, HostPackages, Session, VersionAdapter } from './host.ts'
import { DSH_0_1_0 } from './v0-1-0.ts'
import { DSH_0_1_5 } from './v0-1-5.ts'
import { DSH_0_2_1 } from './v0-2-1.ts'

const REQUIRED_EXPORTS: readonly (keyof HostPackages)[] = [
  'createUserMessage',
  'createAssistantMessage',
  'createToolResultMessage',
  'isAgentLoopRequest',
  'compactCheckpointSource',
  'BlockAssembler',
  'LlmError',
  'ManualCompactionError',
  'CompactionEngine',
  'Session',
]

/** Imports the host's own copy of `dsh-<name>`: these packages are optional peers, never dependencies. */
export const importHostPackage = (name: string): Promise<Record<string, unknown>> => import(`@deepseek-ai/dsh-${name}`)

/**
 * Selects the version adapter by the host's features, and tests it on a session that is never stored.
 * @throws If the host lacks something that the plugin requires. The message names it.
 */
export async function detectHostApi(): Promise<HostApi> {
  const modules = await Promise.all(['llm', 'session', 'compaction'].map(importHostPackage))
  const packages = Object.assign({}, ...modules) as HostPackages
  const missing = REQUIRED_EXPORTS.filter((name) => typeof packages[name] !== 'function')
  if (missing.length > 0) throw new Error(`its packages do not export ${missing.join(', ')}`)
  const session = packages.Session.create('plimsoll-self-test')
  const host = { ...packages, ...selectAdapter(packages, session) }
  runSelfTest(host, session)
  return host
}

function selectAdapter(packages: HostPackages, session: Session): VersionAdapter {
  if ('createDeveloperMessage' in packages) return DSH_0_2_1
  return 'eventAt' in session ? DSH_0_1_5 : DSH_0_1_0
}

function runSelfTest(host: HostApi, session: Session): void {
  const content = [{ type: 'text', text: 'self-test' }]
  const result = getToolResult(host.createToolResultMessage({ callId: 'self-test', content, isError: false }))
  if (result?.blocks[0]?.text !== 'self-test') throw new Error('createToolResultMessage returns an unknown shape')

  const prompt = host.createUserMessage({ content, source: { kind: 'user' } })
  const { seq } = session.append('user/message', prompt, { surfaceOp: 'append' })
  const generation = session.surface.replaceGeneration
  const checkpoint = host.createUserMessage({ content, source: host.compactCheckpointSource('self-test') })
  session.append('user/message', checkpoint, {
    surfaceOp: host.createReplaceOperation(seq, seq),
    sourceEventSeqs: [seq],
  })
  const { nodes, replaceGeneration } = session.surface
  if (nodes.length !== 1 || nodes[0] !== session.seq - 1 || replaceGeneration === generation)
    throw new Error('session.append does not apply a replace operation to the surface')
  const event = host.getEvent(session, session.seq - 1)
  if (event === undefined || !isCheckpoint(getEventMessage(event)))
    throw new Error('a checkpoint cannot be read back from the session')
  if (typeof session.requestHeader !== 'function' || typeof session.requestContext !== 'function')
    throw new Error('a session has no requestHeader or requestContext method')
}
