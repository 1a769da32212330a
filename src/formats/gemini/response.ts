import { asRecord, filterRecords, isRecord, type JsonObject } from '../../core/json.ts'
import { asCount } from '../fields.ts'
import { recordOutput, recordStopReason, recordUsage, type ResponseState } from '../response-state.ts'

export function applyResponseEvent(state: ResponseState, event: JsonObject): void {
  // Code Assist nests the response.
  const { candidates, usageMetadata: usage, promptFeedback } = isRecord(event.response) ? event.response : event
  if (isRecord(usage)) {
    // A count of zero is omitted.
    const outputTokens = (asCount(usage.candidatesTokenCount) ?? 0) + (asCount(usage.thoughtsTokenCount) ?? 0)
    recordUsage(state, asCount(usage.promptTokenCount), outputTokens)
  }
  for (const candidate of filterRecords(candidates)) {
    for (const part of filterRecords(asRecord(candidate.content).parts)) {
      if (part.text !== '') recordOutput(state, !part.thought && part.text)
      if (part.functionCall) state.hasToolCall = true
    }
    recordStopReason(state, candidate.finishReason)
  }
  recordStopReason(state, asRecord(promptFeedback).blockReason)
  // The stream has no final event: the chunk with the stop reason is the last.
  if (state.stopReason !== undefined && isRecord(usage)) state.ended = true
}
