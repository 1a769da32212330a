import { measureText } from '../tokens/estimate.ts'
import type { HistoryMessage, Part, RecallAccess } from '../history.ts'
import { addLoads, subtractLoads, type Load } from '../load.ts'
import { extractSessionFacts, type SessionFacts } from './facts.ts'
import { CLOSING, OPENING } from './format.ts'
import { renderCheckpoint, type RenderOptions } from './render.ts'

export type { SessionFacts }

/** The smallest budget that a checkpoint can be written in. */
export const MIN_CHECKPOINT_BUDGET: Load = { tokens: 80, messages: 0, bytes: 320, images: 0 }

// The fraction of the budget that each render attempt aims for.
const INITIAL_BUDGET_RATIO = 0.995
const MIN_BUDGET_RATIO = 0.1
const RETRY_SHRINK_FACTOR = 0.9

export interface CheckpointOptions {
  /** The unedited messages that the fold removes, as whole groups, without those that `previousFacts` covers. */
  readonly originals: readonly HistoryMessage[]
  /** The facts of the previous checkpoint. They only save work: passing all originals gives the same text. */
  readonly previousFacts?: SessionFacts | undefined
  /** The planner's placeholder for the checkpoint, then every message that follows it. */
  readonly messages: readonly HistoryMessage[]
  /** The maximum tokens and bytes of the text. */
  readonly budget: Load
  /** The model's summary. It replaces any earlier one. */
  readonly summary?: string | undefined
  readonly recall: RecallAccess
}

export interface BuiltCheckpoint {
  /** The placeholder with its text filled in. */
  readonly message: HistoryMessage
  readonly text: string
  readonly facts: SessionFacts
}

/** Writes the checkpoint of a planned fold. Every adapter calls this function. */
export function buildCheckpoint(options: CheckpointOptions): BuiltCheckpoint {
  const { originals, previousFacts, messages, budget, summary, recall } = options
  const [placeholder, ...tail] = messages as [HistoryMessage, ...HistoryMessage[]]
  const [blankPart, ...retainedParts] = placeholder.parts as [Part, ...Part[]]
  const facts = extractSessionFacts(originals, previousFacts)
  facts.cache.rotate()
  const { text, load } = renderWithinBudget(
    { facts, summary: summary ?? facts.summary, retainedParts, tail, recall },
    budget,
  )
  const parts = [{ ...blankPart, text, load }, ...retainedParts]
  return {
    message: { ...placeholder, parts, load: addLoads(placeholder.load, subtractLoads(load, blankPart.load)) },
    text,
    facts,
  }
}

function renderWithinBudget(
  options: Omit<RenderOptions, 'budget' | 'measureCost'>,
  budget: Load,
): Pick<Part, 'text' | 'load'> {
  const maxCost = Math.min(budget.tokens, budget.bytes)
  const getCost = ({ tokens, bytes }: Load): number => Math.max(tokens / budget.tokens, bytes / budget.bytes) * maxCost
  const measureCost = (text: string): number => getCost(measureText(text))
  // Entries are measured one at a time, and estimates need not add up exactly, so the whole text is measured too.
  for (let ratio = INITIAL_BUDGET_RATIO; ratio > MIN_BUDGET_RATIO; ratio *= RETRY_SHRINK_FACTOR) {
    const text = renderCheckpoint({ ...options, budget: maxCost * ratio, measureCost }).toWellFormed()
    const load = measureText(text)
    if (getCost(load) <= maxCost) return { text, load }
  }
  const text = `${OPENING}.\n${CLOSING}`
  return { text, load: measureText(text) }
}
