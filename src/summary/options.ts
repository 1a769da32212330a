import { computeBudget, resolveWindow, type BudgetInputs } from '../config/budget.ts'
import type { RoutePolicy } from '../config/policy.ts'
import type { Budget } from '../core/load.ts'

export interface SummaryOptions {
  /** The limits of the route that writes the summary, with its output reserved. */
  readonly budget: Budget
  readonly maxTokens: number
  readonly timeoutMs: number
}

/** In a small window, a larger output would leave too little input for the summarizer to read. */
const MAX_OUTPUT_RATIO = 1 / 8

/** `policy` is the conversation's. The other two parameters describe the route that writes the summary. */
export function resolveSummaryOptions(
  policy: RoutePolicy,
  summarizerPolicy: RoutePolicy,
  getBudgetInputs: (outputTokens?: number) => BudgetInputs,
): SummaryOptions {
  const window = resolveWindow(summarizerPolicy, getBudgetInputs())
  const maxTokens = Math.max(1, Math.min(policy.maxTokens, Math.floor(window * MAX_OUTPUT_RATIO)))
  return {
    budget: computeBudget(summarizerPolicy, getBudgetInputs(maxTokens)),
    maxTokens,
    timeoutMs: policy.summaryTimeoutMs,
  }
}
