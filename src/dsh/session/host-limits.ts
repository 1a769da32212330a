// How DSH's provider adapter `llm-pi-ai` limits a request. The plugin and doctor both plan within these limits.
import type { RoutePolicy } from '../../config/policy.ts'

/** The window that DSH, up to 0.2.1-rc.2, assumes for a model that declares none. */
export const DEFAULT_WINDOW: number = 262_144
/** The window that later versions assume. */
export const LATER_DEFAULT_WINDOW = 1_000_000

const DEFAULT_OUTPUT_TOKENS = 32_768
const MAX_RESERVED_OUTPUT_TOKENS = 8192
/** The adapter lowers a request's output limit until this much of the window stays free. */
const WINDOW_MARGIN_TOKENS = 4096
const MIN_OUTPUT_TOKENS = 1024

export interface HostLimits {
  readonly hostWindow: number | undefined
  /** The input tokens above which the adapter leaves less than `MIN_OUTPUT_TOKENS` for output. */
  readonly ceiling: number | undefined
  readonly outputTokens: number | undefined
  /** Applies if `outputTokens` is undefined: what the adapter probably requests, and what to reserve for it. */
  readonly defaultOutput: { readonly expected: number; readonly reserved: number }
}

export function computeHostLimits(
  policy: RoutePolicy,
  { window, maxTokens }: { readonly window: number | undefined; readonly maxTokens: number | undefined },
): HostLimits {
  const minOutputTokens = Math.min(maxTokens ?? Infinity, MIN_OUTPUT_TOKENS)
  return {
    hostWindow: window,
    ceiling: window && Math.max(window / 4, window - WINDOW_MARGIN_TOKENS - minOutputTokens),
    outputTokens: maxTokens,
    defaultOutput: {
      expected: Math.min(DEFAULT_OUTPUT_TOKENS, window ?? Infinity),
      reserved: Math.min(MAX_RESERVED_OUTPUT_TOKENS, (policy.contextWindow ?? window ?? Infinity) / 8),
    },
  }
}
