import type { HistoryMessage } from '../../core/history.ts'
import { recallText } from '../../core/recall/recall.ts'
import { RECALL_TOOL } from '../../core/recall/tool.ts'
import { getEventMessage, type Block } from '../log/events.ts'
import { isRecallable } from '../session/originals.ts'
import type { PluginServices } from '../session/services.ts'
import type { SessionLog } from '../session/session-log.ts'
import type { SessionStore } from '../session/state.ts'
import { getSourceBlock } from '../session/write-messages.ts'
import type { Agent, Context, Session } from '../versions/host.ts'

/** A session's originals. They are read at the first recall, and extended at each later one. */
interface RecallIndex {
  readonly originals: HistoryMessage[]
  readonly handlesBySeq: Map<number, number>
  eventCount: number
}

const indexes = new WeakMap<SessionLog, RecallIndex>()

/** Whether the last request offered Plimsoll's `recall`, and not another plugin's tool of that name. */
export const hasRecallTool = (session: Session): boolean =>
  session
    .requestHeader()
    ?.tools?.some(({ name, description }) => name === RECALL_TOOL.name && description?.includes('Plimsoll')) ?? false

function updateIndex(log: SessionLog): RecallIndex {
  const index: RecallIndex = indexes.get(log) ?? { originals: [], handlesBySeq: new Map(), eventCount: 0 }
  indexes.set(log, index)
  for (; index.eventCount < log.session.seq; index.eventCount++) {
    const event = log.eventAt(index.eventCount)!
    if (!isRecallable(event)) continue
    const original = log.reader.readOriginal(event)
    index.originals.push(original)
    index.handlesBySeq.set(event.seq, original.id)
  }
  return index
}

function recallBlocks(log: SessionLog, query: string, page: number): Block[] {
  const { originals, handlesBySeq } = updateIndex(log)
  const visibleHandles = new Set(log.session.surface.nodes.map((seq) => handlesBySeq.get(seq)))
  const { text, images = [] } = recallText({ originals, isVisible: ({ id }) => visibleHandles.has(id) }, query, page)
  // The stored message, because the projected one marks an offloaded image.
  const imageBlocks = images.map((image) => getSourceBlock(image, (seq) => getEventMessage(log.eventAt(seq)!)))
  return [{ type: 'text', text }, ...imageBlocks]
}

export function registerRecallTool({ ctx, errors }: PluginServices, sessions: SessionStore): void {
  const register = ({ tools }: Context): void => {
    if (tools.get(RECALL_TOOL.name)) throw new Error(`another plugin has a tool named ${RECALL_TOOL.name}`)
    tools.register({
      ...RECALL_TOOL,
      output: { schema: { type: 'array', items: { type: 'object' } }, render: (_: unknown, blocks: Block[]) => blocks },
      isConcurrencySafe: () => true,
      execute: async ({ query, page }: { query?: unknown; page?: unknown }, { agent }: { agent?: Agent }) => {
        if (agent === undefined) throw new Error('recall must be called by an agent')
        return recallBlocks(sessions.get(agent.session).log, String(query ?? ''), Number(page ?? 1))
      },
    })
  }
  ctx.inject(['tools'], (scope) => errors.callOptional('the recall tool', () => register(scope)))
}
