import { filterRecords, isRecord, omitFields, type JsonObject } from '../../core/json.ts'
import type { RECALL_TOOL } from '../../core/recall/tool.ts'
import { asArray, asCount } from '../fields.ts'
import { openAiConventions } from '../openai.ts'
import { omitUnusableThinking } from '../thinking.ts'
import { hasServerTools, omitForcedToolChoice } from '../tool-parameters.ts'
import type { WireFormat } from '../wire-format.ts'
import { parseMessage } from './messages.ts'
import { applyResponseEvent } from './response.ts'

const OUTPUT_LIMIT_KEYS = ['max_tokens', 'max_completion_tokens']
/** Bounds the search for `reasoning_content`, which runs for each message of a probe. */
const REASONING_LOOKBACK_MESSAGES = 256
/** These models reject `max_tokens`, while many other servers accept no other key. */
const OPENAI_REASONING_MODEL_PATTERN = /^(?:o\d|gpt-(?:[5-9]|[1-9]\d(?!-turbo)))/

/** OpenAI Chat Completions, and compatible servers. */
export const chatFormat: WireFormat<{ type: 'function'; function: typeof RECALL_TOOL }> = {
  name: 'chat',
  title: 'OpenAI Chat',
  defineTool: (tool) => ({ type: 'function', function: { ...tool } }),
  ...openAiConventions,

  pathPatterns: [/\/chat\/completions$/],
  unsupportedPathPattern: /\/(?:completions|api\/chat|api\/generate)$/,
  getRequestPath: () => '/chat/completions',

  messagesKey: 'messages',
  getMessages: (body) => asArray(body.messages),
  isOwnMessage: ({ role, tool_calls: toolCalls }) =>
    role === 'tool' || role === 'function' || role === 'developer' || Array.isArray(toolCalls),
  getOutputLimit: (body) => asCount(body.max_completion_tokens) || asCount(body.max_tokens) || undefined,
  hasServerTools: (body) => hasServerTools(body) || isRecord(body.web_search_options),
  getSchemas: (body) => [body.tools, body.functions, body.response_format],
  getFunctions: (body) => filterRecords(body.tools).map((tool) => (isRecord(tool.function) ? tool.function : tool)),
  parseMessage,

  contentKey: 'content',
  withMessages: (body, messages) => ({ ...body, messages }),
  createTextBlock: (text) => ({ type: 'text', text }),
  createMessage(role, content, history) {
    // Once a conversation has `reasoning_content`, DeepSeek rejects an assistant message without it.
    const needsReasoning =
      role === 'assistant' &&
      history.slice(-REASONING_LOOKBACK_MESSAGES).some((message) => isRecord(message) && 'reasoning_content' in message)
    return needsReasoning ? { role, content, reasoning_content: '.' } : { role, content }
  },
  thinking: { removeThinking },

  createEmptyBody: (model) => ({ model, messages: [] }),
  leadingRole: 'system',
  toSyntheticBody(body, maxTokens, messages) {
    const keys = OUTPUT_LIMIT_KEYS.filter((key) => asCount(body[key]) !== undefined)
    if (keys.length === 0)
      keys.push(OPENAI_REASONING_MODEL_PATTERN.test(String(body.model)) ? 'max_completion_tokens' : 'max_tokens')
    const outputLimits = Object.fromEntries(keys.map((key) => [key, maxTokens]))
    return { ...omitUnusableThinking(body, maxTokens, messages), ...outputLimits }
  },
  toSummaryBody: (body) => omitForcedToolChoice(omitFields(body, ['response_format', 'n', 'stop', 'stop_sequences'])),

  applyResponseEvent,
  statusEventPattern: /"usage":\s*\{|"error"|"finish_reason":\s*"/,
}

/** LiteLLM carries Claude's thinking in `thinking_blocks`, and OpenRouter in `reasoning_details`. */
const SIGNED_THINKING_KEYS = ['thinking_blocks', 'reasoning_details']

function removeThinking(message: JsonObject): JsonObject {
  return SIGNED_THINKING_KEYS.some((key) => key in message) ? omitFields(message, SIGNED_THINKING_KEYS) : message
}
