/** The settings that can be overridden per model. docs/settings.md describes each key. */
export interface Policy {
  /** The model's input plus output tokens. */
  readonly contextWindow?: number | undefined
  /** The maximum number of messages in a request. Default 1600; 0 disables. */
  readonly maxMessages?: number | undefined
  readonly maxBytes?: number | undefined
  readonly maxImages?: number | undefined
  readonly thresholdRatio?: number | undefined
  readonly headroomTokens?: number | undefined
  readonly retainRatio?: number | undefined
  readonly retainTokens?: number | undefined
  readonly minShadowedTokens?: number | undefined
  readonly summary?: 'model' | 'none' | undefined
  readonly summaryTimeoutMs?: number | undefined
  readonly summarizationProvider?: string | undefined
  readonly summarizationModel?: string | undefined
  readonly maxTokens?: number | undefined
  readonly compactionRetries?: number | undefined
  readonly maxOverflowRetries?: number | undefined
  readonly auto?: boolean | undefined
  readonly learnLimits?: boolean | undefined
}

export interface ModelPolicy extends Policy {
  /** DSH's provider name; over HTTP, the upstream's host. If omitted, the policy applies to any provider. */
  readonly provider?: string | undefined
  readonly model: string
}

export interface Settings extends Policy {
  readonly modelPolicies?: readonly ModelPolicy[] | undefined
}

export type ValueKind = 'nonNegativeInteger' | 'positiveInteger' | 'ratio' | 'string' | 'boolean' | 'summaryMode'

/** The source of both the validation schema and the command-line flags. */
export const SETTING_DEFINITIONS = {
  contextWindow: { kind: 'positiveInteger', help: "the model's input plus output tokens" },
  maxMessages: {
    kind: 'nonNegativeInteger',
    help: 'the maximum number of messages in a request (default 1600; 0 disables)',
  },
  maxBytes: { kind: 'nonNegativeInteger', help: 'the maximum size of a request body (default 0: off)' },
  maxImages: { kind: 'nonNegativeInteger', help: 'the maximum number of images in a request (default 0: off)' },
  thresholdRatio: { kind: 'ratio', help: 'the fraction of the window at which compaction starts (default 0.8)' },
  headroomTokens: { kind: 'nonNegativeInteger', help: 'the minimum gap between the threshold and the token limit' },
  retainRatio: { kind: 'ratio', help: 'the fraction of the window retained as recent history' },
  retainTokens: { kind: 'nonNegativeInteger', help: 'the tokens retained as recent history' },
  minShadowedTokens: { kind: 'nonNegativeInteger', help: 'the minimum size of a fold at the token threshold' },
  summary: { kind: 'summaryMode', help: '"model" adds a summary to each checkpoint; "none" calls no model' },
  summaryTimeoutMs: { kind: 'nonNegativeInteger', help: 'the timeout for a summary (default 60000)' },
  summarizationProvider: { kind: 'string', help: 'the DSH provider that writes summaries' },
  summarizationModel: { kind: 'string', help: 'the model that writes summaries' },
  maxTokens: { kind: 'positiveInteger', help: 'the output limit of a summary (default 8192)' },
  compactionRetries: { kind: 'nonNegativeInteger', help: 'additional compactions in one DSH step (default 1)' },
  maxOverflowRetries: {
    kind: 'nonNegativeInteger',
    help: 'retries after an overflow; 0 turns recovery off (default 1)',
  },
  auto: { kind: 'boolean', help: 'compact automatically (default true)' },
  learnLimits: { kind: 'boolean', help: 'learn limits from rejections (default true)' },
} as const satisfies Record<keyof Policy, { kind: ValueKind; help: string }>
