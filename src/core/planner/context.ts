import type { History, HistoryMessage, PrefillOptions, RecallAccess } from '../history.ts'
import { addLoads, createLoad, sumLoads, type Budget, type Load } from '../load.ts'
import { allocateBudget, type BudgetAllocation } from './allocation.ts'
import { findBoundaries, type HistoryBoundaries } from './boundaries.ts'
import { PartClipper } from './clip.ts'
import { findPersistentIndices } from './retention.ts'
import { findStandingSystemIndices } from './system-messages.ts'
import { analyzeUserInput, type PartPredicate, type UserInput } from './user-input.ts'

/** The fraction of the threshold, after the head, for recurring system messages, and again for loaded tools. */
const RETENTION_RATIO = 0.25

/** A history with everything that the planner derives from it once. */
export interface PlanningContext extends History, PrefillOptions {
  /** The messages as the planner received them. `messages` may have superseded reads masked. */
  readonly inputMessages: readonly HistoryMessage[]
  readonly boundaries: HistoryBoundaries
  readonly allocation: BudgetAllocation
  readonly limit: Load
  readonly recall: RecallAccess
  readonly userInput: UserInput
  readonly clipper: PartClipper
  /** The messages after the head that outlast every fold: standing system messages, and those that set state. */
  readonly pinnedIndices: readonly number[]
  /** The load of `base` and the head. */
  readonly headLoad: Load
  /** `headLoad` plus the pinned messages. */
  readonly systemLoad: Load
  /** The load that no edit reduces: `systemLoad` plus the newest user text and the unanswered input. */
  readonly pinnedLoad: Load
}

interface ContextOptions extends PrefillOptions {
  /** Matches rejected input that may be edited. Default: none. */
  readonly isReleased?: PartPredicate
}

export function createPlanningContext(
  { base, messages }: History,
  budget: Budget,
  recall: RecallAccess,
  { isReleased, isStored }: ContextOptions = {},
): PlanningContext {
  const boundaries = findBoundaries(messages, { isStored })
  const headLoad = sumLoads(messages.slice(0, boundaries.headLength), base)
  const retentionBudget = createLoad((measure) =>
    Math.max(1, (budget.threshold[measure] - headLoad[measure]) * RETENTION_RATIO),
  )
  const persistentIndices = findPersistentIndices(messages, boundaries.headLength, retentionBudget)
  const pinnedIndices = [
    ...persistentIndices,
    ...findStandingSystemIndices(messages, boundaries, persistentIndices, retentionBudget),
  ]
  const systemLoad = sumLoads(
    pinnedIndices.map((index) => messages[index]!),
    headLoad,
  )
  const userInput = analyzeUserInput(messages, boundaries, isReleased)
  const pinnedLoad = userInput.pinnedLoads.values().reduce((sum, load) => addLoads(sum, load), systemLoad)
  return {
    base,
    messages,
    inputMessages: messages,
    isStored,
    boundaries,
    allocation: allocateBudget(pinnedLoad, budget),
    limit: budget.limit,
    recall,
    userInput,
    clipper: new PartClipper(recall, userInput),
    pinnedIndices,
    headLoad,
    systemLoad,
    pinnedLoad,
  }
}
