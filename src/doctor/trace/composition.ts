import { STOCK_DEFAULTS } from '../stock.ts'
import type { Surface } from './surface.ts'

// These bound the nodes scanned for each compaction attempt, which keeps the total time linear.
const MAX_HEAD_NODES = 1000
const MAX_TAIL_NODES = 3000

export interface TokenMeter {
  /** The estimate of the request header: the tools, and in version 0 the system prompt. */
  readonly headerTokens: number
  /** The provider's last count minus DSH's estimate of the same request. */
  readonly usageOffset: number
}

interface TokensInTurn {
  readonly tokens: number
  readonly turn: number
}

/** The composition of the next request at the start of a compaction, by DSH's estimate. */
export interface RequestComposition {
  readonly window: number | undefined
  readonly estimatedTokens: number
  /** `estimatedTokens`, corrected by the provider's last count. */
  readonly providerTokens: number
  /** The system prompt and tools. */
  readonly fixedTokens: number
  /** The largest message, or call with its results, in the tail that the stock engine retains. */
  readonly largestRetained: TokensInTurn
  /** All messages from the first call that has no result. */
  readonly afterUnansweredCall: TokensInTurn | undefined
  readonly hasCheckpoint: boolean
}

export function measureComposition(
  surface: Surface,
  meter: TokenMeter,
  window: number | undefined,
): RequestComposition {
  const estimatedTokens = meter.headerTokens + surface.tokens
  const [firstNode] = surface
  return {
    window,
    estimatedTokens,
    providerTokens: estimatedTokens + meter.usageOffset,
    fixedTokens: meter.headerTokens + (firstNode?.event.type === 'system/message' ? firstNode.tokens : 0),
    largestRetained: findLargestRetained(surface, getRetainedTokens(window)),
    afterUnansweredCall: measureAfterUnansweredCall(surface),
    hasCheckpoint: surface.checkpointCount > 0,
  }
}

/** Returns the size of the tail that the stock engine retains by default. */
export const getRetainedTokens = (window: number | undefined): number =>
  (window ?? STOCK_DEFAULTS.contextWindow) * STOCK_DEFAULTS.retainRatio

function findLargestRetained(surface: Surface, retainedTokens: number): TokensInTurn {
  let largest = { tokens: 0, turn: 0 }
  let groupTokens = 0
  let tailTokens = 0
  let node = surface.lastNode
  for (let count = 0; node && tailTokens < retainedTokens && count < MAX_TAIL_NODES; count++, node = node.previous) {
    if (node.isCheckpoint || node.event.type === 'system/message') break
    groupTokens += node.tokens
    if (node.event.type === 'tool/result') continue
    if (groupTokens > largest.tokens) largest = { tokens: groupTokens, turn: node.turn }
    tailTokens += groupTokens
    groupTokens = 0
  }
  return largest
}

function measureAfterUnansweredCall(surface: Surface): TokensInTurn | undefined {
  if (surface.unansweredNodes.size === 0) return undefined
  let tokens = surface.tokens
  for (const node of surface[Symbol.iterator]().take(MAX_HEAD_NODES)) {
    if (node.unansweredCount > 0) return { tokens, turn: node.turn }
    tokens -= node.tokens
  }
  return undefined
}
