import { buildCheckpoint } from '../core/checkpoint/build.ts'
import type { IrreducibleReason } from '../core/errors.ts'
import type { HistoryMessage, Part, RecallAccess } from '../core/history.ts'
import { isWithinLimit, subtractLoads, sumLoads, ZERO_LOAD, type Budget, type Load } from '../core/load.ts'
import { findCallLinks, findHeadLength } from '../core/planner/boundaries.ts'
import { selectExcerpts } from '../core/planner/clip.ts'
import { replaceCheckpointPart } from '../core/planner/fold.ts'
import { draftCompaction, type PlanOptions } from '../core/planner/plan.ts'
import { measureBreakpointBytes, type WireRequest } from '../formats/read-body.ts'
import type { Conversation } from './conversation-store.ts'
import { applyRejections } from './rejections.ts'
import { replayCompactions, type PlannedCheckpoint, type RenderedCheckpoint } from './replay.ts'

export interface ConversationPlan {
  /** The leading messages, which are never edited. */
  readonly head: readonly HistoryMessage[]
  /** The messages to send after the head. If there is a checkpoint, the first one holds its placeholder. */
  readonly messages: readonly HistoryMessage[]
  readonly checkpoint: PlannedCheckpoint | undefined
  /** Whether the latest compaction was planned for this request, not for an earlier one. */
  readonly isNewCompaction: boolean
  /** Set if even this, the smallest form, exceeds a limit. */
  readonly irreducible: IrreducibleReason | undefined
}

interface ConversationPlanOptions extends Pick<PlanOptions, 'recall' | 'mayFoldNewest' | 'isStored'> {
  readonly rejectedMedia?: readonly Part[] | undefined
  readonly yieldControl?: (() => Promise<void>) | undefined
}

/** Plans the messages of a request, and stores the replay's snapshots in `conversation`. */
export async function planConversation(
  request: WireRequest,
  conversation: Conversation,
  requestBudget: Budget,
  { recall, mayFoldNewest, isStored, rejectedMedia = [], yieldControl }: ConversationPlanOptions,
): Promise<ConversationPlan> {
  const budget = reserveBreakpointBytes(requestBudget, request)
  const { originals, load, snapshots, wasRejected } = applyRejections(conversation, { rejectedMedia, recall })
  const options = { recall, mayFoldNewest, isStored, wasRejected }
  const head = originals.slice(0, findHeadLength(originals))
  const ignoredLoad = measureIgnoredLoad(head)
  const base = subtractLoads(sumLoads(head, conversation.base), ignoredLoad)

  // A request that needs no edit as a whole is not replayed, which also makes fitting idempotent.
  const hasOnlyHead = head.length === originals.length
  if (hasOnlyHead || isWithinLimit(subtractLoads(load, ignoredLoad), budget.limit)) {
    const messages = originals.slice(head.length)
    const plan = draftCompaction({ base, messages }, budget, options)
    const irreducible = plan.kind === 'irreducible' ? plan.reason : undefined
    if (hasOnlyHead || plan.kind === 'fits')
      return { head, messages, checkpoint: undefined, isNewCompaction: false, irreducible }
  }

  const replay = await replayCompactions(
    { base, messages: originals },
    { ...options, headLength: head.length, budget, snapshots, yieldControl },
  )
  conversation.replaySnapshots = replay.snapshots
  const { messages, compaction, irreducible } = replay
  const isNewCompaction = compaction !== undefined && !snapshots.some((snapshot) => snapshot.compaction === compaction)
  return { head, messages, checkpoint: compaction?.checkpoint, isNewCompaction, irreducible }
}

/** Loads exclude cache breakpoints, so a byte limit must leave space for them. */
function reserveBreakpointBytes(budget: Budget, request: WireRequest): Budget {
  if (budget.limit.bytes === Infinity) return budget
  const reserved = { ...ZERO_LOAD, bytes: measureBreakpointBytes(request) }
  return {
    ...budget,
    limit: subtractLoads(budget.limit, reserved),
    threshold: subtractLoads(budget.threshold, reserved),
  }
}

/** The provider counts no tokens for the messages that its own compaction replaced. */
function measureIgnoredLoad(head: readonly HistoryMessage[]): Load {
  const compactionIndex = head.findLastIndex((message) => message.endsHead)
  if (compactionIndex < 0) return ZERO_LOAD
  return {
    ...ZERO_LOAD,
    tokens: sumLoads(head.slice(0, compactionIndex).filter(({ role }) => role !== 'system')).tokens,
  }
}

export interface OutgoingMessageOptions {
  readonly originals: readonly HistoryMessage[]
  readonly recall: RecallAccess
  /** Default: the summary of the previous checkpoint. */
  readonly summary: string | undefined
}

/** Returns the messages to send, and renders the checkpoint if no earlier request has. */
export function buildOutgoingMessages(
  { head, messages, checkpoint }: ConversationPlan,
  options: OutgoingMessageOptions,
): HistoryMessage[] {
  const outgoing = head.concat(selectExcerpts(messages))
  if (checkpoint === undefined) return outgoing
  checkpoint.rendered ??= renderPlannedCheckpoint(checkpoint, head.length, options)
  outgoing[head.length] = replaceCheckpointPart(outgoing[head.length]!, checkpoint.rendered.part)
  return outgoing
}

function renderPlannedCheckpoint(
  checkpoint: PlannedCheckpoint,
  headLength: number,
  options: OutgoingMessageOptions,
): RenderedCheckpoint {
  const { previous, endIndex, budget, messages } = checkpoint
  const summary = options.summary ?? previous?.rendered?.summary
  const newOriginals = options.originals.slice(previous?.endIndex ?? headLength, endIndex)
  // A late result changes the facts about its call, which the previous checkpoint has recorded.
  const canContinue = previous === undefined || !hasUnmatchedResult(newOriginals)
  const { message, facts } = buildCheckpoint({
    originals: canContinue ? newOriginals : options.originals.slice(headLength, endIndex),
    previousFacts: canContinue ? previous?.rendered?.facts : undefined,
    messages: selectExcerpts(messages),
    budget,
    summary,
    recall: options.recall,
  })
  checkpoint.previous = undefined
  return { part: message.parts[0]!, facts, summary }
}

function hasUnmatchedResult(messages: readonly HistoryMessage[]): boolean {
  const resultParts = messages.flatMap(({ parts }) =>
    parts.filter(({ kind, callId }) => callId !== undefined && kind !== 'call'),
  )
  return findCallLinks(messages, 0).length < resultParts.length
}
