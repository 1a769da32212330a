// Deterministic coding sessions in each of the four formats.
import { MESSAGES_KEYS, type Api, type Body } from '../../test/kit/wire-messages.ts'
import { generateSourceLines } from '../../test/kit/workload.ts'

export const API_TITLES = { chat: 'Chat', anthropic: 'Messages', responses: 'Responses', gemini: 'Gemini' }

/** With the default result length, a session of this many messages has 3 MB. */
export const LARGE_MESSAGE_COUNT = 2057
export const SMALL_MESSAGE_COUNT = 101

const CHARACTERS_PER_LINE = 51
const ROUNDS_PER_TURN = 30
const MODULE_NAMES = 'auth billing cache export gateway invoice ledger mailer orders search'.split(' ')

/** One tool call, with the assistant's text before it and its result. */
export interface ToolRound {
  readonly id: string
  readonly text: string
  readonly name: string
  readonly input: object
  readonly result: string
}

const ROUND_SERIALIZERS: Record<Api, (round: ToolRound) => Body[]> = {
  chat: ({ id, text, name, input, result }) => [
    {
      role: 'assistant',
      content: text,
      tool_calls: [{ id, type: 'function', function: { name, arguments: JSON.stringify(input) } }],
    },
    { role: 'tool', tool_call_id: id, content: result },
  ],
  anthropic: ({ id, text, name, input, result }) => [
    {
      role: 'assistant',
      content: [
        { type: 'text', text },
        { type: 'tool_use', id, name, input },
      ],
    },
    { role: 'user', content: [{ type: 'tool_result', tool_use_id: id, content: result }] },
  ],
  responses: ({ id, name, input, result }) => [
    { type: 'function_call', call_id: id, name, arguments: JSON.stringify(input) },
    { type: 'function_call_output', call_id: id, output: result },
  ],
  gemini: ({ id, text, name, input, result }) => [
    { role: 'model', parts: [{ text }, { functionCall: { id, name, args: input } }] },
    { role: 'user', parts: [{ functionResponse: { id, name, response: { output: result } } }] },
  ],
}

/** Generates a read, a test run or an edit, whose result has 0.1 to 1.9 times `meanResultLength` characters. */
export function generateToolRound(index: number, meanResultLength: number): ToolRound {
  const moduleName = MODULE_NAMES[(index * 7) % MODULE_NAMES.length]!
  const path = `src/${moduleName}/${moduleName}-step-${(index * 31) % 211}.ts`
  const lineCount = Math.ceil(((meanResultLength / CHARACTERS_PER_LINE) * (1 + ((index * 37) % 19))) / 10)
  const call = [
    { name: 'read', input: { file_path: path, offset: index } },
    { name: 'bash', input: { command: `npm test -- ${path} --seed ${1000 + index}` } },
    {
      name: 'edit',
      input: { file_path: path, old_string: `retryCount${index}`, new_string: `attempt_limit_${index}` },
    },
  ][index % 3]!
  const errorLines = index % 12 === 1 ? `\nError: expected ${index} rows in ${path}\nexit code 1` : ''
  return {
    id: `call_${index}`,
    text: `Next I check how ${moduleName} handles case ${index}.`,
    ...call,
    result: generateSourceLines(lineCount, index * 13) + errorLines,
  }
}

function createTextMessage(api: Api, role: 'user' | 'assistant', text: string): Body {
  return api === 'gemini' ? { role: role === 'user' ? role : 'model', parts: [{ text }] } : { role, content: text }
}

export interface SessionOptions {
  readonly api?: Api
  /** Rounded up to an odd number. */
  readonly messageCount: number
  /** In characters. */
  readonly meanResultLength?: number
}

/** Generates a request. Each of its prefixes with an odd number of messages is a valid request too. */
export function generateSession({ api = 'chat', messageCount, meanResultLength = 2700 }: SessionOptions): Body {
  const messages = [createTextMessage(api, 'user', 'Make the failing tests pass. Never change a public name.')]
  for (let index = 1; messages.length < messageCount; index++) {
    if (index % ROUNDS_PER_TURN > 0)
      messages.push(...ROUND_SERIALIZERS[api](generateToolRound(index, meanResultLength)))
    else
      messages.push(
        createTextMessage(
          api,
          'assistant',
          `The tests pass up to message ${messages.length}; the cause was a stale index.`,
        ),
        createTextMessage(api, 'user', `Now do the same for ticket PAY-${index}, and keep the log quiet.`),
      )
  }
  return { ...(api !== 'gemini' && { model: 'mock-1' }), [MESSAGES_KEYS[api]]: messages }
}

export const formatBodySize = (body: Body): string =>
  `${(Buffer.byteLength(JSON.stringify(body)) / 1e6).toLocaleString('en-US', { maximumSignificantDigits: 2 })} MB`
