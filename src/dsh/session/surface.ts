// The surface is the list of log events that the model sees. Here it becomes the planner's history.
import { findLastAssistantIndex, type History, type HistoryMessage } from '../../core/history.ts'
import { addLoads, sumLoads, ZERO_LOAD, type Load } from '../../core/load.ts'
import type { EventAt, Message, SessionEvent } from '../log/events.ts'
import type { RequestHeader } from '../versions/host.ts'
import { measureHeader, MessageReader, SYNTHETIC_RESULT_LOAD } from './read-message.ts'
import type { SessionLog } from './session-log.ts'

/** Adds to each assistant message the load of the results that DSH inserts for its unanswered calls. */
function addMissingResultLoads(nodes: readonly HistoryMessage[]): HistoryMessage[] {
  return nodes.map((node, index) => {
    if (node.role !== 'assistant') return node
    let unansweredCount = node.parts.filter((part) => part.kind === 'call').length
    for (let next = index + 1; unansweredCount > 0 && nodes[next]?.role === 'tool'; next++) unansweredCount--
    if (unansweredCount === 0) return node
    return { ...node, load: addLoads(node.load, SYNTHETIC_RESULT_LOAD, unansweredCount), original: node }
  })
}

/** Builds the history of a stored surface, for measuring only: seqs stand in for handles. */
export function buildSurfaceHistory(
  nodes: readonly SessionEvent[],
  header: Partial<RequestHeader>,
  eventAt: EventAt = () => undefined,
): History {
  const reader = new MessageReader({ eventAt, getHandle: (seq) => seq })
  return { base: measureHeader(header), messages: addMissingResultLoads(nodes.map((event) => reader.readNode(event))) }
}

/** Measures a live session's next request. Each call reads only the nodes that are new or changed. */
export class SurfaceTracker {
  readonly #log: SessionLog
  #generation: number | undefined
  #nodes: HistoryMessage[] = []
  /** The DSH message that each of `#nodes` was read from. */
  #sources: Message[] = []
  /** The nodes before the last assistant message, whose load later results cannot change. */
  #closedNodes: HistoryMessage[] = []
  #closedLoad = ZERO_LOAD
  #header: RequestHeader | undefined
  #baseLoad = measureHeader({})

  constructor(log: SessionLog) {
    this.#log = log
  }

  /** Changes whenever an existing node is replaced or changed. */
  getGeneration(): number {
    const { surface } = this.#log.session
    return surface.contentGeneration ?? surface.replaceGeneration
  }

  getLoad(): Load {
    const openNodes = this.#update()
    return sumLoads(openNodes, addLoads(this.#closedLoad, this.#baseLoad))
  }

  /** Returns one message per surface node, with its seq as `id`. */
  getHistory(): History {
    const openNodes = this.#update()
    return { base: this.#baseLoad, messages: this.#closedNodes.concat(openNodes) }
  }

  /** Returns the nodes from the last assistant message on. */
  #update(): HistoryMessage[] {
    this.#readChangedNodes()
    const header = this.#log.session.requestHeader()
    if (header !== this.#header) {
      this.#baseLoad = measureHeader(header ?? {})
      this.#header = header
    }
    const recentNodes = addMissingResultLoads(this.#nodes.slice(this.#closedNodes.length))
    const openIndex = Math.max(0, findLastAssistantIndex(recentNodes))
    for (const node of recentNodes.slice(0, openIndex)) {
      this.#closedNodes.push(node)
      this.#closedLoad = addLoads(this.#closedLoad, node.load)
    }
    return recentNodes.slice(openIndex)
  }

  #readChangedNodes(): void {
    const { session, reader, eventAt, messageAt } = this.#log
    const generation = this.getGeneration()
    let unchanged: Map<Message, HistoryMessage> | undefined
    if (generation !== this.#generation) {
      unchanged = new Map(this.#sources.map((source, index) => [source, this.#nodes[index]!]))
      this.#generation = generation
      this.#nodes = []
      this.#sources = []
      this.#closedNodes = []
      this.#closedLoad = ZERO_LOAD
    }
    for (const seq of session.surface.nodes.slice(this.#nodes.length)) {
      const source = messageAt(seq)
      this.#nodes.push(unchanged?.get(source) ?? reader.readNode(eventAt(seq)!, source))
      this.#sources.push(source)
    }
  }
}
