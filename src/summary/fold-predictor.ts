import type { History, RecallAccess } from '../core/history.ts'
import { createLoad, MEASURES, type Budget, type Load, type Measure } from '../core/load.ts'
import { createPlanningContext } from '../core/planner/context.ts'
import { planCompaction } from '../core/planner/plan.ts'

export interface StepObservation {
  readonly load: Load
  /** Called only when a fold is near. */
  readonly getHistory: () => History
  readonly budget: Budget
  readonly recall: RecallAccess
}

/** A summary requested at a lower utilization would omit much of the folded range. */
const MIN_UTILIZATION = 0.6
/** Planning takes time, so a prediction is repeated only after the utilization has grown by this much. */
const UTILIZATION_STEP = 0.04
/** The weight of the newest step in the moving average of growth. */
const SMOOTHING_FACTOR = 0.2

/** Predicts a conversation's next fold from its utilization: the highest ratio of load to threshold. */
export class FoldPredictor {
  #utilization = Infinity
  #growthPerStep = 0
  #lastPlannedUtilization = 0

  /** Call once for each step. */
  observe({ load, budget }: StepObservation): void {
    const utilization = Math.max(
      ...MEASURES.map((measure) => (measure === 'images' ? 0 : load[measure] / budget.threshold[measure])),
    )
    const growth = utilization - this.#utilization
    if (growth < 0) this.#lastPlannedUtilization = 0
    else
      this.#growthPerStep =
        this.#growthPerStep === 0 ? growth : (1 - SMOOTHING_FACTOR) * this.#growthPerStep + SMOOTHING_FACTOR * growth
    this.#utilization = utilization
  }

  /** Returns the checkpoint's budget if a fold is expected within `stepCount` steps of the observed one. */
  predict({ load, getHistory, budget, recall }: StepObservation, stepCount: number): Load | undefined {
    const utilization = this.#utilization
    if (utilization < Math.max(MIN_UTILIZATION, this.#lastPlannedUtilization + UTILIZATION_STEP)) return undefined
    if (utilization + stepCount * this.#growthPerStep < 1) return undefined
    this.#lastPlannedUtilization = utilization

    const history = getHistory()
    const { pinnedLoad, allocation } = createPlanningContext(history, budget, recall)
    const fillsAvailableBudget = (measure: Measure): boolean => {
      const pinned = pinnedLoad[measure]
      return load[measure] - pinned >= MIN_UTILIZATION * (allocation.threshold[measure] - pinned)
    }
    if (!MEASURES.some(fillsAvailableBudget)) return undefined
    // The plan for a threshold at the current load is a scaled version of the plan that will be made.
    const threshold = createLoad((measure) =>
      measure === 'images' ? Infinity : Math.floor(budget.threshold[measure] * Math.min(1, utilization)),
    )
    const plan = planCompaction(history, { ...budget, threshold, limit: threshold, minShadowedTokens: 0 }, { recall })
    return plan.kind === 'edits' && plan.after.fold ? allocation.checkpoint : undefined
  }
}
