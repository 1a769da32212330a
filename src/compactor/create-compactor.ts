import { computeBudget } from '../config/budget.ts'
import { resolvePolicy, usesModelSummary, type RoutePolicy } from '../config/policy.ts'
import { parseSettings } from '../config/schema.ts'
import type { Settings } from '../config/settings.ts'
import { InputError, IrreducibleError } from '../core/errors.ts'
import type { PrefillOptions } from '../core/history.ts'
import { asString, isRecord } from '../core/json.ts'
import { recallText } from '../core/recall/recall.ts'
import { getOutputLimit, hasServerHistory, type WireRequest } from '../formats/read-body.ts'
import { readRequest } from '../formats/registry.ts'
import { buildSummaryRequest } from '../formats/synthetic-request.ts'
import { resolveSummaryOptions } from '../summary/options.ts'
import type { Summarizer } from '../summary/scheduler.ts'
import type { SummaryResponse } from '../summary/validation.ts'
import { ConversationStore } from './conversation-store.ts'
import { markInputRejected } from './rejected-input.ts'
import { fitRequest } from './fit-request.ts'
import { createReport, type Report } from './report.ts'

/**
 * Sends `request`, a body for the conversation's own API, and resolves to the text of the response. The request is typed
 * loosely, so that it goes to any SDK without a cast.
 */
// oxlint-disable-next-line typescript/no-explicit-any
export type Summarize = (request: any, options: { signal: AbortSignal }) => Promise<string | null | undefined>

export interface CompactorOptions extends Settings {
  /** Requests the summaries. Required if `summary` is `model`. */
  readonly summarize?: Summarize | undefined
}

export interface RecallArguments {
  /** A handle such as `m123`, or words to search for. */
  readonly query: string
  readonly page?: number | null | undefined
}

export interface Compactor {
  /**
   * Fits a Chat Completions, Messages, Responses or Gemini body to the limits. Pass the whole history every time.
   * `request` is never modified, and is returned as `body` if it needs no edit.
   * @throws {IrreducibleError} If no edit brings the request within the limits.
   * @throws {InputError} If `request` is not a body of one of these APIs.
   */
  fit<Body extends object>(request: Body, options?: PrefillOptions): Promise<{ body: Body; report: Report }>
  /** Returns the result for a call of `recallTool`. `request` must hold the whole, unfitted history. */
  recall(request: object, call: RecallArguments | string): string
}

/** @throws {InputError} If a setting is unknown or invalid. */
export function createCompactor(options: CompactorOptions = {}): Compactor {
  const { summarize, ...settingOptions } = options ?? {}
  const settings = parseSettings(isRecord(options) ? settingOptions : options)
  if (typeof summarize !== 'function' && usesModelSummary(settings)) {
    throw new InputError(
      'summary "model" needs a way to reach the model: give a summarize function, or use createFetch or the proxy',
    )
  }
  const store = new ConversationStore()

  return {
    async fit<Body extends object>(body: Body, { isStored }: PrefillOptions = {}) {
      const request = readRequest(body)
      const conversation = store.read(request)
      const policy = resolvePolicy(settings, undefined, request.model)
      const budget = computeBudget(policy, { output: getOutputLimit(request) })
      if (hasServerHistory(request))
        return { body, report: createReport(conversation, conversation.messages, budget.limit) }

      const summarizer =
        policy.summary === 'model' ? () => createSummarizer(request, settings, policy, summarize!) : undefined
      const fitted = await fitRequest(request, conversation, { budget, summarizer, isStored })
      if (fitted.irreducible) {
        markInputRejected(conversation)
        throw new IrreducibleError(fitted.irreducible)
      }
      return { body: fitted.body as Body, report: fitted.report }
    },
    recall(body, call) {
      const { query, page } = typeof call === 'string' ? { query: call, page: 1 } : call
      const source = { originals: store.read(readRequest(body)).messages }
      return recallText(source, asString(query) ?? '', page ?? 1).text
    },
  }
}

function createSummarizer(
  request: WireRequest,
  settings: Settings,
  policy: RoutePolicy,
  summarize: Summarize,
): Summarizer<SummaryResponse> {
  const model = policy.summarizationModel || undefined
  const options = resolveSummaryOptions(
    policy,
    model ? resolvePolicy(settings, undefined, model) : policy,
    (output) => ({
      output,
    }),
  )
  return {
    ...options,
    async send(messages, signal) {
      const body = buildSummaryRequest(request, messages, { maxTokens: options.maxTokens, model, stream: false })
      // The body shares messages with the caller's history, and `summarize` may modify its argument.
      const text = await summarize(JSON.parse(JSON.stringify(body)), { signal })
      return { text: asString(text) ?? '', complete: true }
    },
  }
}
