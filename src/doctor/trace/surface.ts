import { asRecord, filterRecords } from '../../core/json.ts'
import {
  getEventMessage,
  getReplacedRange,
  isCheckpoint,
  type Message,
  type SessionEvent,
} from '../../dsh/log/events.ts'
import { asText } from '../../dsh/log/fields.ts'
import { estimateMessageTokens } from '../stock.ts'

export interface SurfaceNode {
  readonly event: SessionEvent
  readonly turn: number
  /** DSH's estimate. It is 0 for an empty message, which is not sent. */
  readonly tokens: number
  readonly isCheckpoint: boolean
  /** The number of its tool calls that have no result. */
  unansweredCount: number
  previous?: SurfaceNode | undefined
  next?: SurfaceNode | undefined
}

/**
 * The messages that the model sees. It is a linked list, so a replacement takes time proportional to its range.
 * Unlike DSH's own surface, it tolerates missing events.
 */
export class Surface {
  tokens = 0
  checkpointCount = 0
  /** As sent: DSH's adapter adds a synthetic result for each unanswered call. */
  messageCount = 0
  /** The nodes with an unanswered call, oldest first. */
  readonly unansweredNodes = new Set<SurfaceNode>()
  lastNode: SurfaceNode | undefined
  #firstNode: SurfaceNode | undefined
  #lastAssistantNode: SurfaceNode | undefined
  readonly #nodeBySeq = new Map<number, SurfaceNode>()

  get nodeCount(): number {
    return this.#nodeBySeq.size
  }

  *[Symbol.iterator](): Generator<SurfaceNode, undefined> {
    for (let node = this.#firstNode; node; node = node.next) yield node
  }

  /** Applies an event that has a `surfaceOp`, and returns the nodes that it replaces. */
  apply(event: SessionEvent, turn: number): SurfaceNode[] {
    if (this.#nodeBySeq.has(event.seq)) return []
    const node = createNode(event, turn)
    const isAppend = event.surfaceOp === 'append'
    const replaced = this.#findReplacedNodes(event)
    if (!isAppend && replaced.length === 0 && !node.isCheckpoint) return []
    this.#insertAfter(replaced.at(-1) ?? this.lastNode, node)
    for (const replacedNode of replaced) this.#remove(replacedNode)
    if (isAppend && event.type === 'assistant/message') this.#lastAssistantNode = node
    if (isAppend && event.type === 'tool/result') this.#markAnswered(1)
    return replaced
  }

  /** Marks the latest calls as answered. Use it when their results may be lost or not yet written. */
  assumeAnswered(): void {
    this.#markAnswered(Infinity)
  }

  #markAnswered(resultCount: number): void {
    const node = this.#lastAssistantNode
    if (node === undefined || !this.unansweredNodes.has(node)) return
    const answeredCount = Math.min(resultCount, node.unansweredCount)
    node.unansweredCount -= answeredCount
    this.messageCount -= answeredCount
    if (node.unansweredCount === 0) this.unansweredNodes.delete(node)
  }

  /** A missing start is taken to be the first node, and a missing end the last appended node before that seq. */
  #findReplacedNodes(event: SessionEvent): SurfaceNode[] {
    const range = getReplacedRange(event)
    if (range === undefined) return []
    const endNode = this.#nodeBySeq.get(range.end)
    const isPastEnd = ({ event: { surfaceOp, seq } }: SurfaceNode): boolean =>
      endNode === undefined && surfaceOp === 'append' && seq > range.end
    const nodes: SurfaceNode[] = []
    let node = this.#nodeBySeq.get(range.start) ?? (range.start === range.end ? undefined : this.#firstNode)
    for (; node && !isPastEnd(node); node = node === endNode ? undefined : node.next) nodes.push(node)
    return nodes
  }

  #insertAfter(previous: SurfaceNode | undefined, node: SurfaceNode): void {
    this.#link(node, previous?.next)
    this.#link(previous, node)
    this.#nodeBySeq.set(node.event.seq, node)
    if (node.unansweredCount > 0) this.unansweredNodes.add(node)
    this.#updateTotals(node, 1)
  }

  #remove(node: SurfaceNode): void {
    this.#link(node.previous, node.next)
    this.#nodeBySeq.delete(node.event.seq)
    this.unansweredNodes.delete(node)
    this.#updateTotals(node, -1)
  }

  #link(previous: SurfaceNode | undefined, next: SurfaceNode | undefined): void {
    if (previous) previous.next = next
    else this.#firstNode = next
    if (next) next.previous = previous
    else this.lastNode = previous
  }

  #updateTotals(node: SurfaceNode, sign: 1 | -1): void {
    this.tokens += sign * node.tokens
    this.checkpointCount += sign * Number(node.isCheckpoint)
    this.messageCount += sign * (Math.sign(node.tokens) + node.unansweredCount)
  }
}

/** Returns the source and the text of the event's message, with empty values in place of malformed ones. */
export function readMessageSafely(event: SessionEvent): Message {
  const { role, content, source } = asRecord(getEventMessage(event))
  return {
    role: asText(role),
    content: filterRecords(content).map(({ type, text }) => ({ type: asText(type), text: asText(text) })),
    source: { kind: '', ...asRecord(source) },
  }
}

function createNode(event: SessionEvent, turn: number): SurfaceNode {
  const message = asRecord(getEventMessage(event))
  const blocks = filterRecords(message.content)
  return {
    event,
    turn,
    tokens: blocks.length === 0 && event.type !== 'user/message' ? 0 : estimateMessageTokens(message),
    isCheckpoint: isCheckpoint(readMessageSafely(event)),
    unansweredCount: blocks.filter((block) => block.type === 'tool-call').length,
  }
}
