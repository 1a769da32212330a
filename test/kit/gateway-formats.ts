// Serializes one model output in each API, as a whole body and as stream events.
import { createHash } from 'node:crypto'
import type { Api, WireCall } from './wire-messages.ts'

export interface ModelOutput {
  id: string
  model: string
  text: string
  reasoning: string
  calls: WireCall[]
  reachesOutputLimit: boolean
  usage: { input: number; cached: number; output: number }
  /** Chat streams report usage only when asked. */
  streamsUsage: boolean
  /** Code Assist nests each Gemini response. */
  isWrapped: boolean
}

type Serializer = (output: ModelOutput) => { whole: object; events: (Record<string, unknown> | string)[] }

/** Returns the gateway's signature for `reasoning`, by which a test detects an edit. */
export const signReasoning = (reasoning: string): string => createHash('sha256').update(reasoning).digest('base64')

const chat: Serializer = ({
  id,
  model,
  text,
  reasoning,
  calls,
  reachesOutputLimit,
  usage: { input, cached, output },
  streamsUsage,
}) => {
  const metadata = { id: `chatcmpl-${id}`, created: 1, model }
  const finish_reason = reachesOutputLimit ? 'length' : calls.length ? 'tool_calls' : 'stop'
  const toolCalls = calls.map(({ id, ...callFields }) => ({ id, type: 'function', function: callFields }))
  const usage = {
    prompt_tokens: input,
    completion_tokens: output,
    total_tokens: input + output,
    prompt_tokens_details: { cached_tokens: cached },
  }
  const message = {
    role: 'assistant',
    content: text || (calls.length ? null : ''),
    reasoning_content: reasoning || undefined,
    tool_calls: calls.length ? toolCalls : undefined,
  }
  const createChunk = (rest: object) => ({ ...metadata, object: 'chat.completion.chunk', ...rest })
  const createDelta = (delta: object, finish_reason: string | null = null) =>
    createChunk({ choices: [{ index: 0, delta, finish_reason }] })
  return {
    whole: { ...metadata, object: 'chat.completion', choices: [{ index: 0, message, finish_reason }], usage },
    events: [
      createDelta({ role: 'assistant' }),
      ...(reasoning ? [createDelta({ reasoning_content: reasoning })] : []),
      ...(text ? [createDelta({ content: text })] : []),
      ...toolCalls.map((call, index) => createDelta({ tool_calls: [{ index, ...call }] })),
      createDelta({}, finish_reason),
      ...(streamsUsage ? [createChunk({ choices: [], usage })] : []),
      '[DONE]',
    ],
  }
}

const anthropic: Serializer = ({
  id,
  model,
  text,
  reasoning,
  calls,
  reachesOutputLimit,
  usage: { input, cached, output },
}) => {
  const signature = signReasoning(reasoning)
  const thinkingBlock = {
    block: { type: 'thinking', thinking: reasoning, signature },
    initialFields: { thinking: '', signature: '' },
    deltas: [
      { type: 'thinking_delta', thinking: reasoning },
      { type: 'signature_delta', signature },
    ],
  }
  const textBlock = {
    block: { type: 'text', text },
    initialFields: { text: '' },
    deltas: [{ type: 'text_delta', text }],
  }
  const blocks = [
    ...(reasoning ? [thinkingBlock] : []),
    ...(text ? [textBlock] : []),
    ...calls.map(({ id, name, arguments: json }) => ({
      block: { type: 'tool_use', id, name, input: JSON.parse(json) },
      initialFields: { input: {} },
      deltas: [{ type: 'input_json_delta', partial_json: json }],
    })),
  ]
  const usage = {
    input_tokens: input - cached,
    cache_read_input_tokens: cached,
    cache_creation_input_tokens: 0,
    output_tokens: output,
  }
  const metadata = { id: `msg_${id}`, type: 'message', role: 'assistant', model, stop_sequence: null, usage }
  const stop_reason = reachesOutputLimit ? 'max_tokens' : calls.length ? 'tool_use' : 'end_turn'
  return {
    whole: { ...metadata, content: blocks.map(({ block }) => block), stop_reason },
    events: [
      { type: 'message_start', message: { ...metadata, content: [], stop_reason: null } },
      ...blocks.flatMap(({ block, initialFields, deltas }, index) => [
        { type: 'content_block_start', index, content_block: { ...block, ...initialFields } },
        ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
        { type: 'content_block_stop', index },
      ]),
      { type: 'message_delta', delta: { stop_reason, stop_sequence: null }, usage: { output_tokens: output } },
      { type: 'message_stop' },
    ],
  }
}

const responses: Serializer = ({
  id,
  model,
  text,
  reasoning,
  calls,
  reachesOutputLimit,
  usage: { input, cached, output },
}) => {
  const summaryPart = { type: 'summary_text', text: reasoning }
  const textPart = { type: 'output_text', text, annotations: [] }
  const reasoningItem = {
    item: { type: 'reasoning', id: `rs_${id}`, summary: [summaryPart], encrypted_content: signReasoning(reasoning) },
    initialFields: { summary: [] },
    progressEvents: [
      { type: 'response.reasoning_summary_part.added', summary_index: 0, part: { ...summaryPart, text: '' } },
      { type: 'response.reasoning_summary_text.delta', summary_index: 0, delta: reasoning },
      { type: 'response.reasoning_summary_part.done', summary_index: 0, part: summaryPart },
    ],
  }
  const messageItem = {
    item: { type: 'message', id: `msg_${id}`, role: 'assistant', status: 'completed', content: [textPart] },
    initialFields: { content: [] },
    progressEvents: [
      { type: 'response.content_part.added', content_index: 0, part: { ...textPart, text: '' } },
      { type: 'response.output_text.delta', content_index: 0, delta: text },
      { type: 'response.output_text.done', content_index: 0, text },
      { type: 'response.content_part.done', content_index: 0, part: textPart },
    ],
  }
  const items = [
    ...(reasoning ? [reasoningItem] : []),
    ...(text ? [messageItem] : []),
    ...calls.map(({ id, ...callFields }) => ({
      item: { type: 'function_call', id: `fc_${id}`, call_id: id, status: 'completed', ...callFields },
      initialFields: { arguments: '' },
      progressEvents: [
        { type: 'response.function_call_arguments.delta', delta: callFields.arguments },
        { type: 'response.function_call_arguments.done', ...callFields },
      ],
    })),
  ]
  const metadata = { id: `resp_${id}`, object: 'response', created_at: 1, model, error: null }
  const whole = {
    ...metadata,
    status: reachesOutputLimit ? 'incomplete' : 'completed',
    incomplete_details: reachesOutputLimit ? { reason: 'max_output_tokens' } : null,
    output: items.map(({ item }) => item),
    usage: {
      input_tokens: input,
      input_tokens_details: { cached_tokens: cached },
      output_tokens: output,
      output_tokens_details: { reasoning_tokens: 0 },
      total_tokens: input + output,
    },
  }
  const events = [
    { type: 'response.created', response: { ...metadata, status: 'in_progress', output: [] } },
    ...items.flatMap(({ item, initialFields, progressEvents }, output_index) => [
      { type: 'response.output_item.added', output_index, item: { ...item, ...initialFields } },
      ...progressEvents.map((step) => ({ ...step, item_id: item.id, output_index })),
      { type: 'response.output_item.done', output_index, item },
    ]),
    { type: `response.${whole.status}`, response: whole },
  ]
  return { whole, events: events.map((event, sequence_number) => ({ ...event, sequence_number })) }
}

const gemini: Serializer = ({ id, model, text, reasoning, calls, reachesOutputLimit, usage, isWrapped }) => {
  const parts = [
    ...(reasoning ? [{ text: reasoning, thought: true }] : []),
    ...(text ? [{ text }] : []),
    ...calls.map(({ id, name, arguments: json }, index) => ({
      functionCall: { id, name, args: JSON.parse(json) },
      // Only the first of parallel calls is signed.
      ...(index === 0 && { thoughtSignature: signReasoning(reasoning) }),
    })),
  ]
  function createResponse(parts: object[], finishReason?: string) {
    const outputTokens = finishReason ? usage.output : 0
    const response = {
      candidates: [{ index: 0, content: { role: 'model', parts }, finishReason }],
      usageMetadata: {
        promptTokenCount: usage.input,
        cachedContentTokenCount: usage.cached || undefined,
        candidatesTokenCount: outputTokens || undefined,
        totalTokenCount: usage.input + outputTokens,
      },
      modelVersion: model,
      responseId: id,
    }
    return isWrapped ? { response, traceId: id } : response
  }
  const finishReason = reachesOutputLimit ? 'MAX_TOKENS' : 'STOP'
  const emptyText = [{ text: '' }]
  return {
    whole: createResponse(parts, finishReason),
    events: [
      createResponse(emptyText),
      ...parts.map((part) => createResponse([part])),
      createResponse(emptyText, finishReason),
    ],
  }
}

export const SERIALIZERS: Record<Api, Serializer> = { chat, anthropic, responses, gemini }
