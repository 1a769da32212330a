// The part of DSH that the plugin relies on. Its packages are the host's own, so no type is imported from them.
import type { JsonObject } from '../../core/json.ts'
import type { Block, Message, SessionEvent, Usage } from '../log/events.ts'

export interface CallConfig {
  readonly provider: string
  readonly model: string
  readonly maxTokens?: number | undefined
}

export interface RequestHeader {
  readonly config: CallConfig
  readonly system?: string
  readonly tools?: readonly { readonly name: string; readonly description?: string }[]
}

export interface Session {
  readonly id: string
  /** The seq of the next event. */
  readonly seq: number
  readonly header?: { readonly parentSession?: string }
  readonly surface: {
    readonly nodes: readonly number[]
    readonly replaceGeneration: number
    /** Also counts changes that replace no node, such as `image/offload`. */
    readonly contentGeneration?: number
  }
  append(
    type: string,
    data: object,
    surface?: { surfaceOp: unknown; sourceEventSeqs?: readonly number[] },
  ): SessionEvent
  /** Returns the message as it is sent, or null if it is empty. */
  deriveEventMessage?(event: SessionEvent): Message | null
  toolHistory?(): unknown
  requestHeader(): RequestHeader | undefined
  requestContext(): { readonly contextWindow?: number } | undefined
}

export interface Agent {
  readonly session: Session
  readonly options: Partial<CallConfig>
  readonly ctx?: Context
  runMaintenance<Result>(work: (signal: AbortSignal) => Promise<Result>): Promise<Result>
}

export interface Failure {
  readonly code: string
  readonly message: string
  readonly status?: number
}

export interface FinishReason {
  readonly kind: string
  readonly failure?: Failure
}

export type StreamChunk =
  | { readonly type: 'usage'; readonly usage: Usage }
  | { readonly type: 'finish'; readonly reason: FinishReason }
  | { readonly type: 'block-start' | 'block-end' | 'text-delta' | 'reasoning-delta' | 'tool-call-delta' }

export interface CommandCall {
  readonly agent: Agent
}

export interface Command {
  readonly name: string
  readonly description: string
  handler(call: CommandCall): CommandResult | Promise<CommandResult>
}

export interface CommandResult {
  readonly kind: 'success' | 'error'
  readonly text?: string
}

export interface Commands {
  register(command: Command): () => void
  find(agent: Agent, name: string): Command | undefined
}

export interface CompactionResult {
  readonly compactionId: string
  readonly sourceCommandId?: string
  readonly startSeq: number
  readonly summarySeq: number
  readonly endSeq: number
  readonly summary: readonly Block[]
  readonly shadowedRange: { readonly start: number; readonly end: number }
  readonly shadowedSeqs: readonly number[]
  readonly shadowedTokenCount: number
}

/** The three methods of `ctx.compaction`. */
export interface CompactionService {
  compactIfNeeded(
    agent: Agent,
    trigger: 'pressure' | 'context-overflow',
    signal: AbortSignal,
  ): Promise<CompactionResult | null>
  compactRegion(start: number, end: number, agent: Agent, signal?: AbortSignal): Promise<CompactionResult>
  compactNow(agent: Agent, signal: AbortSignal, sourceCommandId?: string): Promise<CompactionResult | null>
}

interface Services {
  readonly commands: Commands
  readonly compaction: CompactionService
  readonly agents: { list(): readonly Agent[] }
  readonly settings: object
  readonly deepseekLlmApiExtensions: {
    prepare(request: { sessionId: string; body: object; signal: AbortSignal }): Promise<{ fields: JsonObject }>
  }
  readonly agentPresets: { serviceFor(agent: Agent, name: 'compaction'): CompactionService | undefined }
  readonly loader: {
    entries(): Iterable<{
      readonly disabled?: boolean
      readonly options: { readonly id?: string; readonly config?: unknown }
    }>
  }
}

export interface Context {
  readonly llm: {
    stream(options: object): AsyncIterable<StreamChunk>
    resolveModelInfo(
      provider: string,
      model: string,
      signal?: AbortSignal,
    ): Promise<{ context?: { contextWindow?: number } }>
    listConfigurableProviders(): readonly { provider: string; settingsNs: string; settingsPath: readonly string[] }[]
  }
  readonly sessions: { get(id: string): Session | undefined; flush(session: Session): Promise<unknown> }
  readonly tokenMeter: { estimateMessage(message: Message): number }
  readonly tools: { register(tool: object): unknown; get(name: string): unknown }
  readonly commands: Commands
  get<Name extends keyof Services>(name: Name): Services[Name] | undefined
  on(event: string, listener: (...args: never[]) => unknown, options?: { prepend?: boolean; global?: boolean }): unknown
  inject(services: readonly string[], apply: (ctx: Context) => void): unknown
  effect(start: () => () => void): unknown
  plugin(plugin: unknown, config?: unknown): PromiseLike<unknown> & { dispose(): Promise<void> }
}

/** The exports of `dsh-llm`, `dsh-session` and `dsh-compaction` that the plugin uses. */
export interface HostPackages {
  createUserMessage(message: Omit<Message, 'role'>): Message
  createAssistantMessage(message: { content: readonly Block[]; source: { provider: string; model: string } }): Message
  createToolResultMessage(result: { callId: string; content: readonly Block[]; isError: boolean }): Message
  isAgentLoopRequest(options: object): boolean
  compactCheckpointSource(compactionId: string, sourceCommandId?: string): Message['source']
  readonly BlockAssembler: new () => {
    push(chunk: StreamChunk): void
    blocks(): Block[]
    readonly finish: FinishReason
    readonly usage?: Usage
  }
  readonly LlmError: new (message: string, code: string) => Error
  readonly ManualCompactionError: new (code: string, message: string, options?: ErrorOptions) => Error
  readonly CompactionEngine: new (ctx: Context) => object
  readonly Session: { create(id: string): Session }
}

/** What differs between DSH's APIs. Each is named after the first tested version that has it. */
export interface VersionAdapter {
  getEvent(session: Session, seq: number): SessionEvent | undefined
  /** Returns the `surfaceOp` that replaces the nodes from `startSeq` to `endSeq`. */
  createReplaceOperation(startSeq: number, endSeq: number): object
  /** Returns one plugin's configuration from the `settings` service. */
  readSettings(service: object, namespace: string): unknown
  /** Where a user declares providers and models. */
  readonly modelConfigLocation: string
  /** Whether DSH exits if a plugin's `apply` throws. Otherwise it runs without the plugin. */
  readonly exitsOnPluginError: boolean
  /** Whether the log has the event type `image/offload`. A log with an unknown type does not load. */
  readonly canOffloadImages: boolean
}

export type HostApi = HostPackages & VersionAdapter
