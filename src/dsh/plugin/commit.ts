// Writes a plan to the session log, with DSH's own event types and fields only.
import { randomUUID } from 'node:crypto'
import { buildCheckpoint } from '../../core/checkpoint/build.ts'
import { getErrorMessage } from '../../core/errors.ts'
import { SYNTHETIC_ID, type History, type HistoryMessage } from '../../core/history.ts'
import { MEASURES, sumLoads } from '../../core/load.ts'
import type { CompactionCandidate } from '../../core/planner/candidates.ts'
import type { Fold } from '../../core/planner/fold.ts'
import type { GeneratedSummary } from '../../summary/scheduler.ts'
import type { ModelResponse } from '../session/model-client.ts'
import { collectOriginals } from '../session/originals.ts'
import type { SessionState } from '../session/state.ts'
import type { Step } from '../session/step.ts'
import { buildEditedMessage, buildSyntheticBlocks } from '../session/write-messages.ts'
import type { CompactionResult } from '../versions/host.ts'
import { hasRecallTool } from './recall-tool.ts'
import { formatWindowNotice } from './status.ts'

export interface CommitOptions {
  readonly step: Step
  readonly before: History
  readonly after: CompactionCandidate
  readonly signal?: AbortSignal | undefined
  /** DSH's pre-step listeners will not run before the next request. */
  readonly isRetry?: boolean | undefined
  readonly wasRejected?: boolean | undefined
  readonly isManual?: boolean | undefined
  readonly sourceCommandId?: string | undefined
}

/** Another plugin replaced part of the range while the fold waited for its summary. */
export class RangeChangedError extends Error {}

/** Commits a plan. The caller has checked that the log is not locked. Resolves to null if the plan has no fold. */
export async function commitPlan(state: SessionState, options: CommitOptions): Promise<CompactionResult | null> {
  const { step, before, after, isRetry } = options
  state.logOnce('window', formatWindowNotice(state.services, step))
  const result = after.fold ? await commitFold(state, options, after.fold) : null
  // DSH allows a result to be rewritten only inside a turn.
  if (state.log.getOpenTurn() !== null) commitResultEdits(state, before.messages, after.messages)
  if (result && isRetry) restoreInjectedContext(state, after, result)
  state.services.errors.recordCompaction()
  return result
}

/** DSH subtracts `shadowedTokenCount` from its usage figures, so it must be in the host's estimate. */
function countHostTokens({ services, log }: SessionState, nodes: readonly HistoryMessage[]): number {
  const { ctx, errors } = services
  const sentMessages = nodes.map(({ id }) => log.messageAt(id)).filter(({ content }) => content.length > 0)
  return (
    errors.callOptional("DSH's token estimate", () =>
      sentMessages.reduce((sum, message) => sum + ctx.tokenMeter.estimateMessage(message), 0),
    ) ?? Math.round(sumLoads(nodes).tokens)
  )
}

/** Replaces each tool result on the surface that differs between `before` and `after`. */
export function commitResultEdits(
  state: SessionState,
  before: readonly HistoryMessage[],
  after: readonly HistoryMessage[],
): void {
  const { services, session, log } = state
  const unedited = new Set(before)
  const surfaceSeqs = new Set(session.surface.nodes)
  for (const node of after) {
    const seq = node.id
    if (node.role !== 'tool' || unedited.has(node) || !surfaceSeqs.has(seq)) continue
    const data = { ...log.eventAt(seq)!.data, message: buildEditedMessage(node, log.messageAt) }
    session.append('compaction/prune', {
      shadowedRange: { start: seq, end: seq },
      shadowedSeqs: [seq],
      shadowedTokenCount: countHostTokens(state, [node.original ?? node]),
    })
    session.append('tool/result', data, {
      surfaceOp: services.host.createReplaceOperation(seq, seq),
      sourceEventSeqs: [seq],
    })
  }
}

/** DSH injects AGENTS.md and the skill catalog again only before a step, so a retried request would lack them. */
function restoreInjectedContext(
  { services, session, log }: SessionState,
  after: CompactionCandidate,
  { shadowedSeqs }: CompactionResult,
): void {
  for (const { id, persistentKeys } of after.messages) {
    if (persistentKeys === undefined || !shadowedSeqs.includes(id)) continue
    const { content, source } = log.messageAt(id)
    session.append('user/message', services.host.createUserMessage({ content, source }), { surfaceOp: 'append' })
  }
}

type CompactionIds = Pick<CompactionResult, 'compactionId' | 'sourceCommandId'>

async function commitFold(state: SessionState, options: CommitOptions, fold: Fold): Promise<CompactionResult> {
  const { session, log } = state
  const { sourceCommandId, signal } = options
  const ids: CompactionIds = { compactionId: randomUUID(), ...(sourceCommandId !== undefined && { sourceCommandId }) }
  const boundaryData = { ...ids, turn: log.getOpenTurn() }
  const startSeq = session.append('compaction/start', boundaryData).seq
  try {
    const summary = await obtainSummary(state, options, fold)
    signal?.throwIfAborted()
    const appended = appendCheckpointEvents(state, options, { fold, summary, ids, startSeq })
    return { ...ids, ...appended, startSeq, endSeq: session.append('compaction/end', boundaryData).seq }
  } catch (error) {
    session.append('compaction/end', { ...boundaryData, error: signal?.aborted ? 'aborted' : getErrorMessage(error) })
    throw error
  }
}

async function obtainSummary(
  { surface, modelClient, summaryScheduler }: SessionState,
  { step, before, signal, isManual, wasRejected }: CommitOptions,
  { range, checkpointBudget }: Fold,
): Promise<GeneratedSummary<ModelResponse> | undefined> {
  if (step.limits.options.policy.summary === 'none') return undefined
  // A summary request that is sized by an unconfirmed limit would probably be one more rejection.
  const isLimitUnconfirmed =
    wasRejected && MEASURES.some((measure) => step.limits.getObservation(measure)?.source === 'guessed')
  if (isLimitUnconfirmed && summaryScheduler.getState() === 'none') return undefined
  const { messages } = surface.getHistory()
  const createSummarizer = await modelClient.resolveSummarizer(step, signal)
  return summaryScheduler.getSummary({
    history: { base: before.base, messages },
    cutIndex: messages.findIndex(({ id }) => id === range.at(-1)!.id) + 1,
    checkpointBudget,
    summarizer: createSummarizer(),
    signal,
    manual: isManual,
  })
}

interface StartedFold {
  readonly fold: Fold
  readonly summary: GeneratedSummary<ModelResponse> | undefined
  readonly ids: CompactionIds
  readonly startSeq: number
}

/** Appends `compaction/summary` and the checkpoint. DSH requires that no other event come between them. */
function appendCheckpointEvents(
  state: SessionState,
  { step, after }: CommitOptions,
  { fold, summary, ids, startSeq }: StartedFold,
): Omit<CompactionResult, keyof CompactionIds | 'startSeq' | 'endSeq'> {
  const { services, session, log } = state
  const { host } = services
  const shadowedSeqs = fold.range.map(({ id }) => id)
  const shadowedRange = { start: shadowedSeqs[0]!, end: shadowedSeqs.at(-1)! }
  const { nodes } = session.surface
  const startIndex = nodes.indexOf(shadowedRange.start)
  if (startIndex < 0 || shadowedSeqs.some((seq, offset) => nodes[startIndex + offset] !== seq))
    throw new RangeChangedError('the history changed during the compaction')

  const inputs = collectOriginals(log, fold.range, state.checkpointCache)
  const summaryText = summary?.text ?? inputs.summary
  const checkpoint = buildCheckpoint({
    ...inputs,
    messages: after.messages.slice(after.messages.findIndex(({ id }) => id === SYNTHETIC_ID)),
    budget: fold.checkpointBudget,
    summary: summaryText,
    recall: hasRecallTool(session),
  })
  const message = host.createUserMessage({
    content: buildSyntheticBlocks(checkpoint.message, log.messageAt),
    source: host.compactCheckpointSource(ids.compactionId, ids.sourceCommandId),
  })
  const record = {
    summary: [{ type: 'text', text: formatCodeBlock(checkpoint.text) }],
    shadowedRange,
    shadowedSeqs,
    shadowedTokenCount: countHostTokens(state, fold.range),
  }
  const modelFields = describeModelCall(step, summary?.response)
  const summarySeq = session.append('compaction/summary', { ...ids, ...record, ...modelFields }).seq
  const { seq } = session.append('user/message', message, {
    surfaceOp: host.createReplaceOperation(shadowedRange.start, shadowedRange.end),
    sourceEventSeqs: [startSeq, summarySeq, ...shadowedSeqs],
  })
  state.checkpointCache = { seq, facts: checkpoint.facts, summary: summaryText }
  return { ...record, summarySeq }
}

/** The web interface renders `summary` as Markdown, which would join the checkpoint's lines. */
function formatCodeBlock(text: string): string {
  const longestRun = (text.match(/`+/g) ?? []).reduce((length, run) => Math.max(length, run.length), 2)
  const fence = '`'.repeat(longestRun + 1)
  return `${fence}text\n${text}\n${fence}`
}

/** DSH counts the call's `usage`, and the summary is recovered from `rawOutput` after a restart. */
function describeModelCall({ route }: Step, response: ModelResponse | undefined): object {
  const { provider, model, maxTokens } = response?.config ?? route.config
  if (response === undefined) return { provider, model }
  const { blocks, usage } = response
  return { provider, model, maxTokens, rawOutput: blocks, llmStreamCall: true, ...(usage && { usage }) }
}
