import { asRecord, filterRecords, isRecord, type JsonObject } from '../../core/json.ts'
import { asCount } from '../fields.ts'
import { recordOutput, recordStopReason, recordUsage, type ResponseState } from '../response-state.ts'

export function applyResponseEvent(state: ResponseState, event: JsonObject): void {
  const message = event.type === 'message_start' ? asRecord(event.message) : event
  const delta = asRecord(event.delta)
  if (isRecord(message.usage)) applyUsage(state, message.usage)

  if (event.type === 'content_block_delta') recordOutput(state, delta.text)
  for (const block of filterRecords(event.content_block ? [event.content_block] : message.content)) {
    if (block.text !== '') recordOutput(state, block.type === 'text' && block.text)
    if (String(block.type).endsWith('tool_use')) state.hasToolCall = true
  }
  recordStopReason(state, delta.stop_reason ?? message.stop_reason)
  if (event.type === 'message_stop') state.ended = true
}

/** `input_tokens` excludes cached tokens, whose counts a later event may omit. */
function applyUsage(state: ResponseState, usage: JsonObject): void {
  const cachedTokens = (asCount(usage.cache_read_input_tokens) ?? 0) + (asCount(usage.cache_creation_input_tokens) ?? 0)
  state.cachedInputTokens = cachedTokens || (state.cachedInputTokens ?? 0)
  const uncachedTokens = asCount(usage.input_tokens)
  const inputTokens = uncachedTokens || cachedTokens ? (uncachedTokens ?? 0) + state.cachedInputTokens : undefined
  // Some gateways add Chat's count, and then include cached tokens in `input_tokens`.
  recordUsage(state, asCount(usage.prompt_tokens) ?? inputTokens, asCount(usage.output_tokens))
}
