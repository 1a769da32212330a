import { asRecord, asString, filterRecords, isRecord, type JsonObject } from '../../core/json.ts'
import { asCount } from '../fields.ts'
import { recordError, recordOutput, recordStopReason, recordUsage, type ResponseState } from '../response-state.ts'

const FINAL_EVENT_PATTERN = /^response\.(?:completed|incomplete|failed)$/

export function applyResponseEvent(state: ResponseState, event: JsonObject): void {
  const type = asString(event.type) ?? ''
  const response = isRecord(event.response) ? event.response : event
  const usage = asRecord(response.usage)
  recordError(state, response.error)
  recordUsage(state, asCount(usage.input_tokens), asCount(usage.output_tokens))

  if (type.endsWith('.delta')) recordOutput(state, type === 'response.output_text.delta' && event.delta)
  else if (type === 'response.output_item.added') recordItems(state, [event.item])
  // The final event of a stream repeats the output of its deltas.
  else if (state.outputChunkCount === 0) recordItems(state, response.output)

  recordStopReason(
    state,
    asRecord(response.incomplete_details).reason ?? (response.status === 'completed' && 'completed'),
  )
  if (FINAL_EVENT_PATTERN.test(type)) state.ended = true
}

function recordItems(state: ResponseState, items: unknown): void {
  for (const block of filterRecords(items).flatMap((item) =>
    item.type === 'message' ? filterRecords(item.content) : [item],
  )) {
    const type = asString(block.type) ?? ''
    if (block.text !== '') recordOutput(state, type.endsWith('text') && block.text)
    if (type.endsWith('_call')) state.hasToolCall = true
  }
}
