import type { IrreducibleReason } from '../core/errors.ts'
import type { HistoryMessage, Part, PrefillOptions, RecallAccess } from '../core/history.ts'
import type { JsonObject } from '../core/json.ts'
import type { Budget } from '../core/load.ts'
import { selectExcerpts } from '../core/planner/clip.ts'
import type { WireRequest } from '../formats/read-body.ts'
import { offersRecallTool } from '../formats/recall-tool.ts'
import { writeBody } from '../formats/write-body.ts'
import { SummaryScheduler, type Summarizer } from '../summary/scheduler.ts'
import type { SummaryResponse } from '../summary/validation.ts'
import type { Conversation } from './conversation-store.ts'
import { buildOutgoingMessages, planConversation, type ConversationPlan } from './plan-conversation.ts'
import { createReport, type Report } from './report.ts'

export interface FitOptions extends PrefillOptions {
  readonly budget: Budget
  /** Fold the newest group too if nothing else fits. For adapters that send the request in any case. */
  readonly mayFoldNewest?: boolean | undefined
  /** Images and files that the provider refuses. They are masked, unless they are the user's unanswered input. */
  readonly rejectedMedia?: readonly Part[] | undefined
  /** Set only if checkpoints are to include a model's summary. */
  readonly summarizer?: (() => Summarizer<SummaryResponse>) | undefined
  /** How the agent reads removed originals. Default: through the recall tool, if the request offers it. */
  readonly recall?: RecallAccess | undefined
  /** Awaited before each plan and before a checkpoint is rendered, so that a server can serve other clients. */
  readonly yieldControl?: (() => Promise<void>) | undefined
  readonly signal?: AbortSignal | undefined
}

export interface FitResult {
  /** The request's own body if nothing was edited. */
  readonly body: JsonObject
  /** The messages of `body`. Each keeps the `id` of its original, and an edited one has `original`. */
  readonly messages: readonly HistoryMessage[]
  readonly report: Report
  /** Whether the latest compaction was planned for this request, not for an earlier one. */
  readonly isNewCompaction: boolean
  /** Set if `body`, although it is the smallest form, exceeds a limit. */
  readonly irreducible: IrreducibleReason | undefined
}

/** Fits one request of a conversation to `options.budget`. The library and the HTTP adapters all call this function. */
export async function fitRequest(
  request: WireRequest,
  conversation: Conversation,
  options: FitOptions,
): Promise<FitResult> {
  const { budget, mayFoldNewest, isStored, rejectedMedia, summarizer, yieldControl } = options
  const { base, messages: originals, state } = conversation
  const recall = options.recall || offersRecallTool(request)
  const plan = await planConversation(request, conversation, budget, {
    recall,
    mayFoldNewest,
    isStored,
    rejectedMedia,
    yieldControl,
  })
  const { isNewCompaction, irreducible } = plan
  if (isNewCompaction && yieldControl) await yieldControl()

  const scheduler = summarizer && (state.summaryScheduler ??= new SummaryScheduler())
  const summary = scheduler && !irreducible ? await requestSummary(plan, conversation, scheduler, options) : undefined
  const messages = buildOutgoingMessages(plan, { originals, recall, summary })
  const report = createReport(conversation, messages, budget.limit)
  scheduler?.observeStep(
    { load: report.after, getHistory: () => ({ base, messages }), budget, recall: Boolean(recall) },
    summarizer!,
  )
  return {
    body: report.changed ? writeBody(request, messages) : request.body,
    messages,
    report,
    isNewCompaction,
    irreducible,
  }
}

/** Returns the summary for a checkpoint that is about to be rendered, or undefined if there is none. */
async function requestSummary(
  { head, checkpoint }: ConversationPlan,
  { base, messages: originals }: Conversation,
  scheduler: SummaryScheduler<SummaryResponse>,
  { summarizer, signal }: FitOptions,
): Promise<string | undefined> {
  if (checkpoint === undefined || checkpoint.rendered) return undefined
  const { endIndex, range = originals.slice(head.length, endIndex) } = checkpoint
  const summary = await scheduler.getSummary({
    history: { base, messages: [...head, ...selectExcerpts(range), ...originals.slice(endIndex)] },
    cutIndex: head.length + range.length,
    checkpointBudget: checkpoint.budget,
    summarizer: summarizer!(),
    signal,
  })
  return summary?.text
}
