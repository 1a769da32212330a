import { SYNTHETIC_ID, type History, type HistoryMessage } from '../core/history.ts'
import { sumLoads, type Load } from '../core/load.ts'
import { awaitWithTimeout } from '../runtime/timeout.ts'
import { FoldPredictor, type StepObservation } from './fold-predictor.ts'
import type { SummaryOptions } from './options.ts'
import { buildSummaryMessages } from './prompt.ts'
import { extractValidSummary, type SummaryResponse } from './validation.ts'

/** An adapter's client for the model that writes summaries. */
export interface Summarizer<Response extends SummaryResponse> extends SummaryOptions {
  send(messages: readonly HistoryMessage[], signal: AbortSignal): Promise<Response>
}

export interface GeneratedSummary<Response> {
  readonly text: string
  readonly response: Response
}

export interface SummaryJob<Response extends SummaryResponse> {
  /** The history before the fold, with any earlier checkpoint rendered. */
  readonly history: History
  /** The index in `history` at which the fold ends. */
  readonly cutIndex: number
  readonly checkpointBudget: Load
  readonly summarizer: Summarizer<Response>
  readonly signal?: AbortSignal | undefined
  /** Whether the user asked for the compaction, in which case no backoff applies. */
  readonly manual?: boolean | undefined
}

interface SummaryTask<Response> {
  readonly messages: readonly HistoryMessage[]
  readonly controller: AbortController
  readonly result: Promise<GeneratedSummary<Response> | undefined>
  isSettled: boolean
}

const INITIAL_PREFETCH_STEPS = 24
/** The margins on a summary's measured duration in steps: when it was ready before its fold, and when it was not. */
const PREFETCH_FACTOR = 1.5
const LATE_PREFETCH_FACTOR = 2
/** The minimum number of steps between two summary requests. */
const COOLDOWN_STEPS = 4
const INITIAL_BACKOFF_STEPS = 8
const BACKOFF_FACTOR = 4
const MAX_BACKOFF_STEPS = 2048

/** Compares originals, because masking does not change what a summary of the range should say. */
function hasSameOriginal(first: HistoryMessage, second: HistoryMessage | undefined): boolean {
  if (second === undefined) return false
  const { id, parts } = first.original ?? first
  const other = second.original ?? second
  return id === other.id && (id === SYNTHETIC_ID || parts.every(({ text }, index) => text === other.parts[index]?.text))
}

/** Requests one conversation's summaries. Whatever the summarizer does, no method throws or waits past `timeoutMs`. */
export class SummaryScheduler<Response extends SummaryResponse> {
  readonly #predictor = new FoldPredictor()
  #stepCount = 0
  /** How many steps before an expected fold its summary is requested. */
  #prefetchSteps = INITIAL_PREFETCH_STEPS
  #nextAllowedStep = 0
  #failureCount = 0
  #lastInputKey = ''
  #prefetched: SummaryTask<Response> | undefined

  /** Call once for each step. When a fold is near, it requests the summary in the background. */
  observeStep(step: StepObservation, getSummarizer: () => Summarizer<Response>): void {
    this.#stepCount++
    this.#predictor.observe(step)
    if (this.#prefetched || this.#stepCount < this.#nextAllowedStep) return
    const checkpointBudget = this.#predictor.predict(step, this.#prefetchSteps)
    if (checkpointBudget) this.#prefetched = this.#startTask(step.getHistory(), checkpointBudget, getSummarizer())
  }

  /** Returns the state of the background request for the next fold's summary. */
  getState(): 'writing' | 'settled' | 'none' {
    return this.#prefetched === undefined ? 'none' : this.#prefetched.isSettled ? 'settled' : 'writing'
  }

  /** Returns the summary for a fold that is about to be made: the prefetched one if it still applies, or else a new one. */
  async getSummary(job: SummaryJob<Response>): Promise<GeneratedSummary<Response> | undefined> {
    const { history, cutIndex, checkpointBudget, summarizer, signal, manual } = job
    let task = this.#prefetched
    this.#prefetched = undefined
    const isCurrent = task?.messages.every((message, index) => hasSameOriginal(message, history.messages[index]))
    if (!isCurrent || (manual && task?.isSettled && (await task.result) === undefined)) {
      task?.controller.abort()
      const range = { ...history, messages: history.messages.slice(0, cutIndex) }
      task =
        manual || this.#stepCount >= this.#nextAllowedStep
          ? this.#startTask(range, checkpointBudget, summarizer)
          : undefined
    }
    if (task === undefined) return undefined

    const summary = await awaitWithTimeout(task.result, summarizer.timeoutMs, signal)
    if (task.isSettled) return summary
    task.controller.abort()
    // A timeout blocks the step for `timeoutMs`, so the backoff counts it as two failures.
    if (!signal?.aborted) this.#recordFailures(2)
    return undefined
  }

  stop(): void {
    this.#prefetched?.controller.abort()
    this.#prefetched = undefined
  }

  #recordFailures(count: number): void {
    this.#failureCount += count
    const backoffSteps = INITIAL_BACKOFF_STEPS * BACKOFF_FACTOR ** (this.#failureCount - 1)
    this.#nextAllowedStep = this.#stepCount + Math.min(MAX_BACKOFF_STEPS, backoffSteps)
  }

  /** Returns undefined if the summarizer has already received this input, or if no summary would fit. */
  #startTask(
    history: History,
    checkpointBudget: Load,
    summarizer: Summarizer<Response>,
  ): SummaryTask<Response> | undefined {
    const inputKey = JSON.stringify([history.messages.at(-1)?.id, sumLoads(history.messages)])
    const request =
      inputKey === this.#lastInputKey ? undefined : buildSummaryMessages(history, checkpointBudget, summarizer)
    if (request === undefined) return undefined
    this.#lastInputKey = inputKey
    this.#nextAllowedStep = this.#stepCount + COOLDOWN_STEPS
    const controller = new AbortController()
    const startStep = this.#stepCount
    const settle = (response?: Response): GeneratedSummary<Response> | undefined => {
      task.isSettled = true
      if (controller.signal.aborted) return undefined
      const text = response && extractValidSummary(response, request)
      if (response === undefined || text === undefined) return void this.#recordFailures(1)
      this.#failureCount = 0
      // If a fold had to wait for this summary, `elapsedSteps` understates how long it took.
      const elapsedSteps = this.#stepCount - startStep
      this.#prefetchSteps =
        this.#prefetched === task
          ? Math.ceil(PREFETCH_FACTOR * elapsedSteps) + COOLDOWN_STEPS
          : Math.max(this.#prefetchSteps, LATE_PREFETCH_FACTOR * elapsedSteps)
      return { text, response }
    }
    const result = summarizer.send(request, controller.signal).then(settle, () => settle())
    const task: SummaryTask<Response> = { messages: history.messages, controller, result, isSettled: false }
    return task
  }
}
