import { asRecord, filterRecords, isRecord, omitFields } from '../../core/json.ts'
import type { RECALL_TOOL } from '../../core/recall/tool.ts'
import { asArray, asCount } from '../fields.ts'
import { openAiConventions } from '../openai.ts'
import { hasServerTools, omitForcedToolChoice } from '../tool-parameters.ts'
import type { WireFormat } from '../wire-format.ts'
import { parseItem } from './items.ts'
import { applyResponseEvent } from './response.ts'

const OWN_BLOCK_TYPE_PATTERN = /^(?:in|out)put_(?:text|image|file)$/

/** OpenAI Responses, with the history in `input`. */
export const responsesFormat: WireFormat<typeof RECALL_TOOL & { type: 'function'; strict: boolean }> = {
  name: 'responses',
  title: 'OpenAI Responses',
  defineTool: (tool) => ({ type: 'function', ...tool, strict: false }),
  ...openAiConventions,

  pathPatterns: [/\/responses$/],
  unsupportedPathPattern: /\/responses\/compact$/,
  getRequestPath: () => '/responses',

  messagesKey: 'input',
  getMessages: ({ input }) => (typeof input === 'string' ? [{ role: 'user', content: input }] : asArray(input)),
  isOwnMessage: ({ role, content }) =>
    role === undefined || filterRecords(content).some(({ type }) => OWN_BLOCK_TYPE_PATTERN.test(String(type))),
  getOutputLimit: (body) => asCount(body.max_output_tokens) || undefined,
  hasServerHistory: (body) => Boolean(body.previous_response_id ?? body.conversation),
  hasServerTools,
  getSystemPrompt: (body) => body.instructions,
  getSchemas: (body) => [asArray(body.tools)?.map(omitDeferredDefinitions), body.text],
  getFunctions: (body) => filterRecords(body.tools),
  parseMessage: parseItem,

  contentKey: 'content',
  withMessages: (body, input) => ({ ...body, input }),
  createTextBlock: (text) => ({ type: 'input_text', text }),
  // llama.cpp rejects an assistant message without `type`.
  createMessage: (role, content) => (role === 'assistant' ? { type: 'message', role, content } : { role, content }),

  createEmptyBody: (model) => ({ model, input: [], store: false }),
  leadingRole: 'system',
  toSyntheticBody: (body, maxTokens) => ({ ...omitFields(body, ['background']), max_output_tokens: maxTokens }),
  toSummaryBody: (body) => omitForcedToolChoice(omitFields(body, ['text'])),

  applyResponseEvent,
  statusEventPattern: /"error"|"response\.(?:completed|incomplete|failed)"/,
}

/** Returns what the model sees of a tool before tool search loads it. The search's output holds the definition. */
function omitDeferredDefinitions(tool: unknown): unknown {
  if (!isRecord(tool)) return tool
  if (tool.defer_loading) return { name: tool.name, description: tool.description }
  if (tool.type !== 'namespace') return tool
  return { ...tool, tools: asArray(tool.tools)?.filter((member) => !asRecord(member).defer_loading) }
}
