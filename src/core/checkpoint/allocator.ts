// Divides a budget among candidates by weight. Costs are in tokens.

export interface Candidate {
  /** Candidates receive budget in proportion to this, up to their `fullCost`. */
  readonly weight: number
  /** The estimated cost of the whole text. */
  readonly fullCost: number
  /** The cost below which the text is not worth showing. */
  readonly minCost: number
  /** Returns the text at about `ratio` of its full length, or an empty string if nothing is left to show. */
  render(ratio: number): string
}

export interface Allocation<Item> {
  readonly texts: Map<Item, string>
  readonly cost: number
}

const RATE_PRECISION = 1.01
const MAX_RENDER_ATTEMPTS = 4
const RETRY_SHRINK_FACTOR = 0.95
/** A text may exceed its budget by this factor; the candidates after it get less. */
const OVERRUN_FACTOR = 1.15

export const sumFullCosts = (candidates: readonly Candidate[]): number =>
  candidates.reduce((sum, { fullCost }) => sum + fullCost, 0)

/** Returns the candidates that reach their `minCost` at the highest cost per unit of weight that `budget` allows. */
function selectCandidates<Item extends Candidate>(candidates: readonly Item[], budget: number): Item[] {
  if (budget <= 0) return []
  if (sumFullCosts(candidates) <= budget) return [...candidates]
  const getMinRate = ({ weight, fullCost, minCost }: Candidate): number => Math.min(minCost, fullCost) / weight
  const minRates = candidates.map(getMinRate)
  let lowRate = Math.max(
    Number.EPSILON,
    minRates.reduce((a, b) => Math.min(a, b), Infinity),
  )
  let highRate = candidates.reduce((rate, { weight, fullCost }) => Math.max(rate, fullCost / weight), lowRate)
  while (highRate > lowRate * RATE_PRECISION) {
    const rate = Math.sqrt(lowRate * highRate)
    let cost = 0
    for (let index = 0; index < minRates.length && cost <= budget; index++)
      if (minRates[index]! <= rate) cost += Math.min(candidates[index]!.fullCost, candidates[index]!.weight * rate)
    if (cost <= budget) lowRate = rate
    else highRate = rate
  }
  // The higher rate includes the marginal candidates, which receive any remaining budget.
  return candidates.filter((_, index) => minRates[index]! <= highRate)
}

/** Renders as many of `candidates` as fit in `budget`. Only the selected ones are rendered. */
export function allocate<Item extends Candidate>(
  candidates: readonly Item[],
  budget: number,
  measureCost: (text: string) => number,
): Allocation<Item> {
  // The lowest full cost per weight comes first, so that unused budget passes to the later candidates.
  const selected = selectCandidates(candidates, budget).sort((a, b) => a.fullCost / a.weight - b.fullCost / b.weight)
  const texts = new Map<Item, string>()
  let remainingWeight = selected.reduce((sum, { weight }) => sum + weight, 0)
  let remainingCost = budget
  for (const candidate of selected) {
    const { weight, fullCost, minCost } = candidate
    const candidateBudget = Math.min(remainingCost, Math.max(minCost, (remainingCost * weight) / remainingWeight))
    remainingWeight = Math.max(remainingWeight - weight, Number.MIN_VALUE)
    let ratio = minCost >= fullCost ? 1 : Math.min(1, candidateBudget / fullCost)
    for (
      let attempt = 0;
      attempt < MAX_RENDER_ATTEMPTS && candidateBudget >= Math.min(minCost, fullCost) / 2;
      attempt++
    ) {
      const text = candidate.render(ratio)
      if (text === '') break
      const cost = measureCost(text)
      if (cost <= (minCost >= fullCost ? remainingCost : Math.min(remainingCost, candidateBudget * OVERRUN_FACTOR))) {
        texts.set(candidate, text)
        remainingCost -= cost
        break
      }
      ratio *= (RETRY_SHRINK_FACTOR * candidateBudget) / cost
    }
  }
  return { texts, cost: budget - remainingCost }
}
