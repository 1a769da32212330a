// The defaults and the token estimate of DSH's stock compaction engine. They, and not Plimsoll's, explain a stock log.
import { filterRecords, type JsonObject } from '../core/json.ts'
import { asText } from '../dsh/log/fields.ts'
import { DEFAULT_WINDOW } from '../dsh/session/host-limits.ts'

const CHARACTERS_PER_TOKEN = 4
/** Added for each message and each block. */
const OVERHEAD_TOKENS = 4

/** A log does not record the engine's settings. */
export const STOCK_DEFAULTS = { thresholdRatio: 0.8, retainRatio: 0.16, contextWindow: DEFAULT_WINDOW }

/** The log version of DSH 0.2, which migrates older logs, has `headroomTokens`, and has no settings.yaml. */
export const DSH_0_2_LOG_VERSION = 4
const HEADROOM_TOKENS = 65_536

/** Returns the tokens at which the stock engine compacts by default, or 0 if it never does so before an overflow. */
export function computeStockThreshold(logVersion: number, window: number, outputTokens: number = 0): number {
  const maxTokens = logVersion < DSH_0_2_LOG_VERSION ? Infinity : window - outputTokens - HEADROOM_TOKENS
  return Math.max(0, Math.min(Math.floor(window * STOCK_DEFAULTS.thresholdRatio), maxTokens))
}

const estimateText = (text: unknown): number => Math.ceil(asText(text).length / CHARACTERS_PER_TOKEN)

const estimateBlocks = (blocks: unknown): number =>
  filterRecords(blocks).reduce((sum, block) => sum + OVERHEAD_TOKENS + estimateBlock(block), 0)

function estimateBlock(block: JsonObject): number {
  if (block.type === 'text' || block.type === 'reasoning') return estimateText(block.text)
  if (block.type === 'tool-call') return estimateText(block.name) + estimateText(block.arguments)
  return block.type === 'tool-result' ? estimateBlocks(block.content) : estimateText(JSON.stringify(block))
}

export function estimateMessageTokens({ role, content }: JsonObject): number {
  if (role !== 'system') return OVERHEAD_TOKENS + estimateBlocks(content)
  const texts = filterRecords(content).map(({ text }) => asText(text))
  return OVERHEAD_TOKENS + estimateText(texts.join(''))
}

export const estimateHeaderTokens = ({ system, tools }: JsonObject): number =>
  (system === undefined ? 0 : OVERHEAD_TOKENS + estimateText(system)) +
  (filterRecords(tools).length === 0 ? 0 : OVERHEAD_TOKENS + estimateText(JSON.stringify(tools)))
