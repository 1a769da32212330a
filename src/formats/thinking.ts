// Claude's signed thinking blocks, which the Messages API and Chat gateways both carry.
import { hasToolResults, type HistoryMessage } from '../core/history.ts'
import { asRecord, isRecord, omitFields, type JsonObject } from '../core/json.ts'
import { asCount } from './fields.ts'

/** How a format carries thinking blocks. */
export interface ThinkingSyntax {
  /** Returns `message` without its thinking blocks. */
  removeThinking(message: JsonObject): JsonObject
}

export const isThinkingBlock = (block: unknown): boolean =>
  isRecord(block) && (block.type === 'thinking' || block.type === 'redacted_thinking')

/**
 * Turns manual thinking off in a synthetic request that cannot use it: `budget_tokens` must be below `maxTokens`, and
 * the last turn must open with a thinking block.
 */
export function omitUnusableThinking(
  body: JsonObject,
  maxTokens: number,
  messages: readonly HistoryMessage[],
): JsonObject {
  const budgetTokens = asCount(asRecord(body.thinking).budget_tokens)
  if (budgetTokens === undefined) return body
  const promptIndex = messages
    .slice(0, -1)
    .findLastIndex((message) => message.role === 'user' && !hasToolResults(message))
  const turnStart = messages[promptIndex + 1]
  const isUsable = budgetTokens < maxTokens && (turnStart?.role !== 'assistant' || turnStart.opensTurn)
  return isUsable ? body : omitFields(body, ['thinking', 'context_management'])
}
