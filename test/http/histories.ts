import type { Api } from '../kit/wire-messages.ts'
import { generateSourceLines } from '../kit/workload.ts'

const ROUND_BUILDERS = {
  chat: (id: string, input: object, result: string) => [
    {
      role: 'assistant',
      content: null,
      tool_calls: [{ id, type: 'function', function: { name: 'read', arguments: JSON.stringify(input) } }],
    },
    { role: 'tool', tool_call_id: id, content: result },
  ],
  anthropic: (id: string, input: object, result: string) => [
    { role: 'assistant', content: [{ type: 'tool_use', id, name: 'read', input }] },
    { role: 'user', content: [{ type: 'tool_result', tool_use_id: id, content: result }] },
  ],
  responses: (id: string, input: object, result: string) => [
    { type: 'function_call', call_id: id, name: 'read', arguments: JSON.stringify(input) },
    { type: 'function_call_output', call_id: id, output: result },
  ],
  gemini: (id: string, input: object, result: string) => [
    { role: 'model', parts: [{ functionCall: { id, name: 'read', args: input }, thoughtSignature: btoa(id) }] },
    { role: 'user', parts: [{ functionResponse: { id, name: 'read', response: { output: result } } }] },
  ],
}

interface SessionOptions {
  /** The number of lines in each result. A line is about 15 tokens. */
  lines?: number
  task?: string
  [parameter: string]: unknown
}

/** Creates a request with one task and `rounds` tool rounds. A request with more rounds extends it. */
export function createSessionBody(
  api: Api,
  rounds: number,
  { lines = 1, task = 'Tidy the store.', ...rest }: SessionOptions = {},
): any {
  const toolRounds = Array.from({ length: rounds }, (_, round) =>
    ROUND_BUILDERS[api](
      `call_${round}`,
      { path: `src/file-${round}.ts` },
      generateSourceLines(lines, round * lines + 1),
    ),
  )
  if (api === 'gemini') {
    // The URL names the model and selects streaming.
    const { model: _model, stream: _stream, ...parameters } = rest
    const contents = [{ role: 'user', parts: [{ text: task }] }, ...toolRounds.flat()]
    return { generationConfig: { maxOutputTokens: 500 }, ...parameters, contents }
  }
  return {
    model: 'mock-1',
    [api === 'responses' ? 'max_output_tokens' : 'max_tokens']: 500,
    ...(api === 'chat' && rest.stream === true && { stream_options: { include_usage: true } }),
    ...rest,
    [api === 'responses' ? 'input' : 'messages']: [{ role: 'user', content: task }, ...toolRounds.flat()],
  }
}

/** Returns the path, after `gateway.url`, at which `api` takes a request. */
export function getRequestPath(api: Api, { model = 'mock-1', stream = false } = {}): string {
  const gemini = `/models/${model}:${stream ? 'streamGenerateContent?alt=sse' : 'generateContent'}`
  return { chat: '/chat/completions', anthropic: '/messages', responses: '/responses', gemini }[api]
}
