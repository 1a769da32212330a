import { InputError } from '../../core/errors.ts'
import { asRecord, filterRecords, isRecord, omitFields, type JsonObject } from '../../core/json.ts'
import type { RECALL_TOOL } from '../../core/recall/tool.ts'
import { asArray, asCount } from '../fields.ts'
import { isThinkingBlock, omitUnusableThinking } from '../thinking.ts'
import { hasServerTools, omitForcedToolChoice } from '../tool-parameters.ts'
import type { WireFormat } from '../wire-format.ts'
import { parseMessage } from './messages.ts'
import { applyResponseEvent } from './response.ts'

const OWN_BLOCK_TYPES = new Set<unknown>([
  'tool_use',
  'tool_result',
  'server_tool_use',
  'redacted_thinking',
  'compaction',
])
const OWN_PARAMETER_KEYS = ['system', 'anthropic_version', 'output_config']
/** These start server-side work, or are valid only with the exact body that the client wrote. */
const CLIENT_ONLY_KEYS = ['thread', 'compaction', 'resumption', 'fallback_credit_token']
const ERROR_TYPES: Record<number, string> = {
  401: 'authentication_error',
  403: 'permission_error',
  413: 'request_too_large',
}

type AnthropicTool = {
  name: string
  description: string
  input_schema: typeof RECALL_TOOL.parameters
}

/** Anthropic Messages, also on Vertex AI and Amazon Bedrock. */
export const anthropicFormat: WireFormat<AnthropicTool> = {
  name: 'anthropic',
  title: 'Anthropic Messages',
  defineTool: ({ name, description, parameters }) => ({ name, description, input_schema: parameters }),

  pathPatterns: [
    /\/messages$/,
    /(?<=\/publishers\/anthropic)\/models\/(?!count-tokens:)(?<model>[^/]+):(?:rawPredict|streamRawPredict)$/,
    /\/model\/(?<model>.+)\/invoke(?:-with-response-stream)?$/,
  ],
  unsupportedPathPattern:
    /\/(?:complete|converse|converse-stream)$|(?<!\/count-tokens):(?:rawPredict|streamRawPredict)$/,
  clientHeader: 'anthropic-version',
  getRequestPath: () => '/messages',
  createHeaders: (apiKey) => ({ 'anthropic-version': '2023-06-01', ...(apiKey && { 'x-api-key': apiKey }) }),

  messagesKey: 'messages',
  getMessages: (body) => asArray(body.messages),
  isOwnMessage: ({ content }) =>
    filterRecords(content).some((block) => OWN_BLOCK_TYPES.has(block.type) || 'signature' in block),
  hasOwnParameters: (body) =>
    OWN_PARAMETER_KEYS.some((key) => body[key] !== undefined) ||
    filterRecords(body.tools).some((tool) => 'input_schema' in tool),
  validateHostedBody(body) {
    // Bedrock serves every vendor's own API at the same path.
    if (body.anthropic_version === undefined)
      throw new InputError('unknown request shape: "anthropic_version" is missing')
  },
  getOutputLimit: (body) => asCount(body.max_tokens),
  hasServerHistory: (body) => asRecord(body.thread).type === 'continue',
  hasServerTools,
  getSystemPrompt: (body) => body.system,
  getSchemas: ({ tools, output_config: outputConfig, output_format: outputFormat }) => [
    // A deferred tool counts with the message that loads it.
    asArray(tools)?.filter((tool) => !asRecord(tool).defer_loading),
    outputConfig,
    outputFormat,
  ],
  getFunctions: (body) => filterRecords(body.tools),
  parseMessage,

  contentKey: 'content',
  withMessages: (body, messages) => ({ ...body, messages }),
  createTextBlock: (text) => ({ type: 'text', text }),
  createMessage: (role, content) => ({ role, content }),
  thinking: { removeThinking },

  createEmptyBody: (model) => ({ model, messages: [] }),
  // A system message cannot be first, but two user messages may be adjacent.
  leadingRole: 'user',
  toSyntheticBody: (body, maxTokens, messages) => ({
    ...omitUnusableThinking(omitFields(body, CLIENT_ONLY_KEYS), maxTokens, messages),
    max_tokens: maxTokens,
  }),
  toSummaryBody: (body) => ({
    ...omitForcedToolChoice(omitFields(body, ['stop_sequences', 'output_format'])),
    ...(isRecord(body.output_config) && { output_config: omitFields(body.output_config, ['format']) }),
  }),

  applyResponseEvent,
  statusEventPattern: /"usage":\s*\{|"error"|"stop_reason":\s*"|"message_stop"/,
  createErrorBody: (status, error) => ({
    type: 'error',
    error: { type: status >= 500 ? 'api_error' : (ERROR_TYPES[status] ?? 'invalid_request_error'), ...error },
  }),
}

function removeThinking(message: JsonObject): JsonObject {
  if (!Array.isArray(message.content) || !message.content.some(isThinkingBlock)) return message
  const content = message.content.filter((block) => !isThinkingBlock(block))
  // The API rejects an empty message.
  return { ...message, content: content.length > 0 ? content : [{ type: 'text', text: '(thinking left out)' }] }
}
