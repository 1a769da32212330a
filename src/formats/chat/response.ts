import { asRecord, filterRecords, type JsonObject } from '../../core/json.ts'
import { asCount } from '../fields.ts'
import { recordError, recordOutput, recordStopReason, recordUsage, type ResponseState } from '../response-state.ts'

const isNonEmpty = (value: unknown): boolean => (Array.isArray(value) ? value.length > 0 : Boolean(value))

export function applyResponseEvent(state: ResponseState, event: JsonObject): void {
  const usage = asRecord(event.usage)
  recordUsage(
    state,
    asCount(usage.prompt_tokens ?? usage.input_tokens),
    asCount(usage.completion_tokens ?? usage.output_tokens),
  )
  for (const choice of filterRecords(event.choices)) {
    recordError(state, choice.error)
    const { role: _role, ...output } = asRecord(choice.delta ?? choice.message)
    if (Object.values(output).some(isNonEmpty)) recordOutput(state, output.content)
    if (isNonEmpty(output.tool_calls) || output.function_call) state.hasToolCall = true
    recordStopReason(state, choice.finish_reason)
  }
}
