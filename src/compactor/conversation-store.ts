import type { HistoryMessage } from '../core/history.ts'
import { sumLoads, type Load } from '../core/load.ts'
import { getEnvelope, measureEnvelope, readMessage, type WireRequest } from '../formats/read-body.ts'
import { createSnapshot, matchesSnapshot, type Snapshot } from '../formats/snapshot.ts'
import type { WireFormat } from '../formats/wire-format.ts'
import { hashText } from '../runtime/hash.ts'
import type { SummaryScheduler } from '../summary/scheduler.ts'
import type { SummaryResponse } from '../summary/validation.ts'
import type { RejectedInputLog } from './rejected-input-log.ts'
import {
  discardAnsweredInput,
  getUnansweredInput,
  isUserText,
  matchRejectedInput,
  type RejectedInputState,
} from './rejected-input.ts'
import type { ReplaySnapshot } from './replay.ts'

const MAX_CONVERSATIONS = 256
/** The total JSON size of the stored conversations. The newest one is kept whatever its size. */
const MAX_STORED_BYTES = 32 << 20
/** Clients rewrite their last messages. A difference before those makes a request a different conversation. */
const MAX_REWRITTEN_MESSAGES = 3
const BATCH_LENGTH = 512
const ID_LENGTH = 12
const MAX_ID_TEXT_LENGTH = 4096

/** The state that the successive requests of one conversation share. */
export interface ConversationState<RecoveryState = unknown> extends RejectedInputState {
  /** Hexadecimal, derived from the owner and the first user text, with a suffix such as `-2` if that id is in use. */
  readonly id: string
  summaryScheduler?: SummaryScheduler<SummaryResponse> | undefined
  /** Reserved for the adapter that sends the requests. */
  recovery?: RecoveryState | undefined
}

/** The parsed history of one request, with the work that earlier requests have done on it. */
export interface Conversation<RecoveryState = unknown> {
  /** Identifies the client's credentials. Owners share no state. */
  readonly owner: string
  readonly format: WireFormat
  readonly base: Load
  readonly messages: readonly HistoryMessage[]
  readonly load: Load
  /** The points from which the replay can resume, oldest first. They hold the rendered checkpoints. */
  replaySnapshots: readonly ReplaySnapshot[]
  readonly state: ConversationState<RecoveryState>
}

interface StoredConversation<RecoveryState> extends Conversation<RecoveryState> {
  readonly envelopeSnapshot: Snapshot
  readonly messageSnapshots: readonly Snapshot[]
}

/** Holds the state of recent conversations, and recognizes a request's conversation by its messages. */
export class ConversationStore<RecoveryState = unknown> {
  /** Most recently used first. */
  #conversations: StoredConversation<RecoveryState>[] = []
  readonly #rejectedInputLog: RejectedInputLog | undefined

  /** @param rejectedInputLog Without it, rejections are remembered only in memory. */
  constructor(rejectedInputLog?: RejectedInputLog) {
    this.#rejectedInputLog = rejectedInputLog
  }

  /**
   * Parses and measures the messages of `request` that no stored conversation of `owner` has, and stores the result.
   * @throws {InputError} If a message is malformed.
   */
  read(request: WireRequest, owner: string = ''): Conversation<RecoveryState> {
    const batches = this.#readBatches(request, owner)
    for (;;) {
      const { done, value } = batches.next()
      if (done) return value
    }
  }

  /** Like `read`, but awaits `yieldControl` between batches of messages. */
  async readCooperatively(
    request: WireRequest,
    owner: string,
    yieldControl: () => Promise<void>,
  ): Promise<Conversation<RecoveryState>> {
    const batches = this.#readBatches(request, owner)
    for (;;) {
      const { done, value } = batches.next()
      if (done) return value
      await yieldControl()
    }
  }

  *#readBatches(request: WireRequest, owner: string): Generator<void, Conversation<RecoveryState>> {
    const { format } = request
    const { previous, sharedCount } = this.#findLongestMatch(request, owner)

    const messageSnapshots = previous?.messageSnapshots.slice(0, sharedCount) ?? []
    const messages = previous?.messages.slice(0, sharedCount) ?? []
    for (let id = sharedCount; id < request.messages.length; id++) {
      messageSnapshots.push(createSnapshot(request.messages[id]))
      messages.push(readMessage(request, id, messageSnapshots[id]!, messages[id - 1]))
      if ((id - sharedCount + 1) % BATCH_LENGTH === 0) yield
    }

    const envelope = getEnvelope(request)
    const hasSameEnvelope = previous !== undefined && matchesSnapshot(envelope, previous.envelopeSnapshot)
    const envelopeSnapshot = hasSameEnvelope ? previous.envelopeSnapshot : createSnapshot(envelope)
    const base = hasSameEnvelope ? previous.base : measureEnvelope(request, envelopeSnapshot)
    const isContinuation =
      previous !== undefined &&
      sharedCount >= previous.messages.length - MAX_REWRITTEN_MESSAGES &&
      // Claude Code rewrites the system message that ends its first request.
      sharedCount > (previous.messages.findLastIndex(({ role }) => role !== 'system') + 1 || Infinity) / 2
    const state = isContinuation ? previous.state : this.#createState(messages, owner)
    if (state.rejectedInput) discardAnsweredInput(state, messages)
    const conversation: StoredConversation<RecoveryState> = {
      owner,
      format,
      base,
      messages,
      load: sumLoads(messages, base),
      replaySnapshots: previous?.replaySnapshots.filter(({ originalCount }) => originalCount <= sharedCount) ?? [],
      state,
      envelopeSnapshot,
      messageSnapshots,
    }
    this.#insert(conversation)
    return conversation
  }

  /** Finds the conversation that shares the longest prefix of messages with `request`. */
  #findLongestMatch(
    { format, messages }: WireRequest,
    owner: string,
  ): { previous: StoredConversation<RecoveryState> | undefined; sharedCount: number } {
    let previous: StoredConversation<RecoveryState> | undefined
    let sharedCount = 0
    for (const candidate of this.#conversations) {
      if (candidate.owner !== owner || candidate.format !== format) continue
      const { messageSnapshots } = candidate
      const maxCount = Math.min(messageSnapshots.length, messages.length)
      // One comparison excludes most candidates that cannot have a longer prefix.
      if (sharedCount >= maxCount || !matchesSnapshot(messages[sharedCount], messageSnapshots[sharedCount]!)) continue
      let count = 0
      while (count < maxCount && matchesSnapshot(messages[count], messageSnapshots[count]!)) count++
      if (count > sharedCount) {
        previous = candidate
        sharedCount = count
      }
    }
    return { previous, sharedCount }
  }

  #createState(messages: readonly HistoryMessage[], owner: string): ConversationState<RecoveryState> {
    const firstUserText = messages.find(({ parts }) => parts.some(isUserText))?.parts.find(isUserText)?.text ?? ''
    const hash = hashText(`${owner}\n${firstUserText.slice(-MAX_ID_TEXT_LENGTH)}`).slice(0, ID_LENGTH)
    const usedIds = new Set(this.#conversations.map(({ state }) => state.id))
    let id = hash
    for (let suffix = 2; usedIds.has(id); suffix++) id = `${hash}-${suffix}`
    // A client that appends the user's next message to the rejected one changes that message, so it matches no prefix.
    const rejectedInput = this.#conversations.find(
      (other) => other.owner === owner && matchRejectedInput(other.state, messages).length > 0,
    )?.state.rejectedInput
    const rejectedInputLog = this.#rejectedInputLog
    return {
      id,
      rejectedInputLog,
      rejectedInput: rejectedInput ?? rejectedInputLog?.findRejectedPrefix(getUnansweredInput(messages)),
    }
  }

  #insert(conversation: StoredConversation<RecoveryState>): void {
    let storedBytes = 0
    this.#conversations = [conversation, ...this.#conversations.filter(({ state }) => state !== conversation.state)]
      .filter(({ load }, index) => (storedBytes += load.bytes) <= MAX_STORED_BYTES || index === 0)
      .slice(0, MAX_CONVERSATIONS)
  }
}
