// Sends Plimsoll's own requests, summaries and probes, through DSH's LLM service.
import type { HistoryMessage } from '../../core/history.ts'
import type { ProbeSender } from '../../recovery/probe-client.ts'
import { resolveSummaryOptions } from '../../summary/options.ts'
import type { Summarizer } from '../../summary/scheduler.ts'
import type { SummaryResponse } from '../../summary/validation.ts'
import { joinTextBlocks } from '../log/checkpoints.ts'
import type { Block, Usage } from '../log/events.ts'
import type { CallConfig, StreamChunk } from '../versions/host.ts'
import { toResponseOutcome } from './failures.ts'
import { isDeepSeekProvider } from './providers.ts'
import { createLimitResolver, resolveRoute } from './route.ts'
import type { PluginServices } from './services.ts'
import type { SessionLog } from './session-log.ts'
import type { Step } from './step.ts'
import { toHostMessages } from './write-messages.ts'

export interface ModelResponse extends SummaryResponse {
  readonly config: CallConfig
  readonly blocks: readonly Block[]
  readonly usage: Usage | undefined
}

interface ModelRequest {
  readonly config: CallConfig
  readonly messages: readonly HistoryMessage[]
  readonly signal: AbortSignal
  /** With the session's id, the DeepSeek provider adds `dsh_session_log`, whose size no limit resolver accounts for. */
  readonly includeSessionLog?: boolean | undefined
}

export const isOutputChunk = ({ type }: StreamChunk): boolean => type.endsWith('-delta')

export class ModelClient {
  readonly #services: PluginServices
  readonly #log: SessionLog

  constructor(services: PluginServices, log: SessionLog) {
    this.#services = services
    this.#log = log
  }

  createProbeSender({ route }: Step, { includeSessionLog = false } = {}): ProbeSender {
    return async ({ messages, outputTokens }, signal) => {
      const config = { ...route.config, ...(outputTokens !== undefined && { maxTokens: outputTokens }) }
      let usage: Usage | undefined
      let outputChunkCount = 0
      for await (const chunk of this.#stream({ config, messages, signal, includeSessionLog })) {
        if (chunk.type === 'usage') usage = chunk.usage
        if (isOutputChunk(chunk)) outputChunkCount++
        // With the request's own output limit, the whole response could be long and costly.
        if (outputTokens === undefined && outputChunkCount > 0) return { outputChunkCount }
        if (chunk.type !== 'finish') continue
        const outcome = toResponseOutcome(chunk.reason, usage, outputChunkCount)
        if (outcome) return outcome
      }
      throw new Error(`the probe got no response from ${config.provider}/${config.model}`)
    }
  }

  /** Looks up the summarization model's window, and returns a factory that reads its current limits. */
  async resolveSummarizer({ route, limits }: Step, signal?: AbortSignal): Promise<() => Summarizer<ModelResponse>> {
    const { policy } = limits.options
    const provider = policy.summarizationProvider || route.config.provider
    const model = policy.summarizationModel
    const summaryRoute = model ? await resolveRoute(this.#services, { provider, model }, signal) : route
    return () => {
      const summaryLimits = summaryRoute === route ? limits : createLimitResolver(this.#services, summaryRoute)
      const options = resolveSummaryOptions(policy, summaryLimits.options.policy, (outputTokens) =>
        summaryLimits.getBudgetInputs(outputTokens),
      )
      const config = { ...summaryRoute.config, maxTokens: options.maxTokens }
      return { ...options, send: (messages, abortSignal) => this.#generate({ config, messages, signal: abortSignal }) }
    }
  }

  async #generate(request: ModelRequest): Promise<ModelResponse> {
    const assembler = new this.#services.host.BlockAssembler()
    for await (const chunk of this.#stream(request)) assembler.push(chunk)
    const blocks = assembler.blocks()
    const complete = assembler.finish.kind === 'stop' && !blocks.some(({ type }) => type === 'tool-call')
    return { config: request.config, blocks, text: joinTextBlocks(blocks), complete, usage: assembler.usage }
  }

  /** Sends the session's own system prompt and tools, so that the provider's prefix cache applies. */
  #stream({ config, messages, signal, includeSessionLog }: ModelRequest): AsyncIterable<StreamChunk> {
    const { ctx, host, errors } = this.#services
    const { session, messageAt } = this.#log
    const { system, tools } = session.requestHeader() ?? {}
    const toolHistory = errors.callOptional('prefix caching of summary requests', () => session.toolHistory?.())
    return ctx.llm.stream({
      ...config,
      ...(system && { system }),
      ...(tools && { tools }),
      ...(toolHistory !== undefined && { toolHistory }),
      ...((includeSessionLog || !isDeepSeekProvider(config.provider)) && { sessionId: session.id }),
      messages: toHostMessages(host, messages, messageAt, config),
      purpose: 'compaction',
      signal,
    })
  }
}
