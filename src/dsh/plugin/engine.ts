// The three methods of `ctx.compaction`, which `/compact` and other plugins call.
import { hasToolResults, type History } from '../../core/history.ts'
import { planManualCompaction } from '../../core/planner/plan.ts'
import type { PluginServices } from '../session/services.ts'
import type { SessionState, SessionStore } from '../session/state.ts'
import type { Step } from '../session/step.ts'
import type { Agent, CompactionResult, CompactionService } from '../versions/host.ts'
import { commitPlan, RangeChangedError } from './commit.ts'
import { fitSession } from './fit-session.ts'
import { hasRecallTool } from './recall-tool.ts'

interface ManualFoldOptions {
  readonly signal: AbortSignal | undefined
  readonly sourceCommandId?: string | undefined
  readonly includeNewestGroup?: boolean
}

export const createCompactionService = ({ host }: PluginServices, sessions: SessionStore): CompactionService => ({
  async compactIfNeeded(agent, trigger, signal) {
    const state = sessions.get(agent.session)
    const step = await state.beginAgentStep(agent, signal)
    if (trigger === 'pressure') return fitSession(state, step, { signal })
    // The caller gives no limit and no rejection, so nothing is learned. As in stock, all but the last group is folded.
    assertUnlocked(state)
    return foldManually(state, step, state.surface.getHistory(), { signal })
  },

  async compactRegion(startSeq, endSeq, agent, signal) {
    const state = sessions.get(agent.session)
    const step = await state.beginAgentStep(agent, signal)
    assertUnlocked(state)
    const history = restrictToRegion(state.surface.getHistory(), startSeq, endSeq)
    const result = await foldManually(state, step, history, { signal, includeNewestGroup: true })
    if (result === null)
      throw new Error(`compactRegion: a checkpoint would be no smaller than seqs ${startSeq} to ${endSeq}`)
    return result
  },

  async compactNow(agent, signal, sourceCommandId) {
    signal.throwIfAborted()
    let compaction: Promise<CompactionResult | null>
    try {
      compaction = agent.runMaintenance(async (maintenanceSignal) =>
        compactIdleSession(sessions.get(agent.session), agent, {
          signal: AbortSignal.any([signal, maintenanceSignal]),
          sourceCommandId,
        }),
      )
    } catch (cause) {
      throw new host.ManualCompactionError('busy', 'a manual compaction needs an idle agent', { cause })
    }
    return compaction.catch((error: unknown) => {
      signal.throwIfAborted()
      throw error
    })
  },
})

function assertUnlocked({ services, log }: SessionState): void {
  if (log.isLocked())
    throw new services.host.ManualCompactionError('busy', 'a compaction of this session is already in progress')
}

async function compactIdleSession(
  state: SessionState,
  agent: Agent,
  options: ManualFoldOptions & { readonly signal: AbortSignal },
): Promise<CompactionResult | null> {
  const { services, session, log, surface } = state
  const { ManualCompactionError } = services.host
  const { signal } = options
  assertUnlocked(state)
  if (log.getOpenTurn() !== null)
    throw new ManualCompactionError('busy', 'a manual compaction cannot run inside a turn')
  const eventCount = session.seq
  try {
    return await foldManually(state, await state.beginAgentStep(agent, signal), surface.getHistory(), options)
  } catch (cause) {
    const code = signal.aborted ? 'cancelled' : cause instanceof RangeChangedError ? 'changed' : 'commit'
    if (code === 'commit') await services.errors.recordError(cause)
    throw new ManualCompactionError(code, 'the manual compaction was not committed', { cause })
  } finally {
    if (session.seq > eventCount) await flushSession(state)
  }
}

async function flushSession({ services, session }: SessionState): Promise<void> {
  try {
    await services.ctx.sessions.flush(session)
  } catch (cause) {
    throw new services.host.ManualCompactionError('persistence', 'the session could not be saved', { cause })
  }
}

async function foldManually(
  state: SessionState,
  step: Step,
  before: History,
  { signal, sourceCommandId, includeNewestGroup = false }: ManualFoldOptions,
): Promise<CompactionResult | null> {
  const recall = hasRecallTool(state.session)
  const after = planManualCompaction(before, step.limits.getBudget(), { recall, includeNewestGroup })
  return after ? commitPlan(state, { step, before, after, signal, sourceCommandId, isManual: true }) : null
}

/** Marks the nodes outside the region as not editable, so that a full fold covers exactly the region. */
function restrictToRegion({ base, messages }: History, startSeq: number, endSeq: number): History {
  const startIndex = messages.findIndex(({ id }) => id === startSeq)
  const endIndex = messages.findIndex(({ id }) => id === endSeq)
  if (startIndex < 0 || endIndex < startIndex)
    throw new Error(`compactRegion: seqs ${startSeq} to ${endSeq} are not a range of the surface`)
  if (messages[startIndex]!.role === 'system')
    throw new Error(`compactRegion: the range cannot start at the system or developer message at seq ${startSeq}`)
  if ([messages[startIndex], messages[endIndex + 1]].some((message) => message && hasToolResults(message)))
    throw new Error(`compactRegion: seqs ${startSeq} to ${endSeq} would separate a tool call from its result`)
  return {
    base,
    messages: messages.map((message, index) => {
      if (index < startIndex) return { ...message, endsHead: true }
      return index > endIndex ? { ...message, pending: true } : message
    }),
  }
}
