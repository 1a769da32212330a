type StopReason = 'finished' | 'output-limit' | 'other'

/** What a response has shown so far, in any format, streamed or whole. */
export interface ResponseState {
  /** The provider's error body. */
  error?: string
  /** The number of text, reasoning and tool call chunks. */
  outputChunkCount: number
  /** The model's prose. Undefined if it is not being collected. */
  text: string | undefined
  hasToolCall?: boolean
  stopReason?: StopReason
  /** The whole input, including cached tokens. */
  inputTokens?: number | undefined
  /** The cached part of `inputTokens`, in a format that reports it separately. */
  cachedInputTokens?: number
  outputTokens?: number | undefined
  /** No further event can change the state. */
  ended?: boolean
}

export const isSettled = ({ ended, error }: ResponseState): boolean => ended === true || error !== undefined

/** Whether the model ended its answer itself: not at the output limit, with a tool call or with a refusal. */
export const hasFinished = ({ stopReason, hasToolCall }: ResponseState): boolean =>
  stopReason === 'finished' && !hasToolCall

/** Counts one chunk of output. `text` is collected if it is a string. */
export function recordOutput(state: ResponseState, text?: unknown): void {
  state.outputChunkCount++
  if (state.text !== undefined && typeof text === 'string') state.text += text
}

/** Keeps only the error object: the rest of a failed response can repeat the request's instructions. */
export function recordError(state: ResponseState, error: unknown): void {
  if (error) state.error ??= JSON.stringify({ error })
}

// One list for all formats, because gateways pass on the stop reason of the API that they translate to.
const FINISHED_PATTERN = /^(?:stop|end_turn|stop_sequence|completed)$/i
const OUTPUT_LIMIT_PATTERN = /^(?:length|max_tokens|max_output_tokens|model_context_window_exceeded)$/i

export function recordStopReason(state: ResponseState, reason: unknown): void {
  if (typeof reason !== 'string' || reason === '') return
  if (FINISHED_PATTERN.test(reason)) state.stopReason = 'finished'
  else state.stopReason = OUTPUT_LIMIT_PATTERN.test(reason) ? 'output-limit' : 'other'
}

/** The last count wins: the first event of a stream may hold only the server's estimate. */
export function recordUsage(
  state: ResponseState,
  inputTokens: number | undefined,
  outputTokens: number | undefined,
): void {
  if (inputTokens) state.inputTokens = inputTokens
  state.outputTokens = outputTokens ?? state.outputTokens
}
