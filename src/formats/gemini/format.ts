import { asRecord, filterRecords, isRecord, omitFields, type JsonObject } from '../../core/json.ts'
import type { RECALL_TOOL } from '../../core/recall/tool.ts'
import { asCount } from '../fields.ts'
import type { WireFormat } from '../wire-format.ts'
import { createEditedValue, moveMediaStubs, parseContentMessage } from './contents.ts'
import { findKey, getField, toSnakeCase } from './fields.ts'
import { applyResponseEvent } from './response.ts'

const NON_PROSE_KEYS = [
  'responseMimeType',
  'responseSchema',
  'responseJsonSchema',
  'responseFormat',
  'candidateCount',
  'stopSequences',
].flatMap((key) => [key, toSnakeCase(key)])
const CLIENT_TOOL_KEY_PATTERN = /^(?:function_?declarations|computer_?use)$/i
const ERROR_STATUSES: Record<number, string> = { 401: 'UNAUTHENTICATED', 403: 'PERMISSION_DENIED', 500: 'INTERNAL' }

type GeminiTool = {
  functionDeclarations: { name: string; description: string; parametersJsonSchema: typeof RECALL_TOOL.parameters }[]
}

/**
 * Gemini `generateContent`, in three envelopes: the REST body, Code Assist's wrapper with that body in `request`, and
 * the parameters of `@google/genai`, which has everything but `model` and `contents` in `config`.
 */
export const geminiFormat: WireFormat<GeminiTool> = {
  name: 'gemini',
  title: 'Gemini',
  defineTool: ({ name, description, parameters }) => ({
    functionDeclarations: [{ name, description, parametersJsonSchema: parameters }],
  }),

  pathPatterns: [
    /\/(?:models|tunedModels|endpoints)\/(?<model>[^/]+):(?:generateContent|streamGenerateContent)$/,
    /(?<=\/v1internal):(?:generateContent|streamGenerateContent)$/,
  ],
  unsupportedPathPattern: /\/interactions$/,
  clientHeader: 'x-goog-api-client',
  getRequestPath: (model) => `/models/${encodeURIComponent(model.replace(/^models\//, ''))}:generateContent`,
  createHeaders: (apiKey): Record<string, string> => (apiKey ? { 'x-goog-api-key': apiKey } : {}),

  messagesKey: 'contents',
  getMessages(body) {
    const { contents } = getRequest(body)
    if (typeof contents !== 'string' && (typeof contents !== 'object' || contents === null)) return undefined
    const list: unknown[] = Array.isArray(contents) ? contents : [contents]
    if (list.length === 0 || list.some((item) => isRecord(item) && ('parts' in item || 'role' in item))) return list
    // The SDK also takes the parts of one user message.
    return [{ role: 'user', parts: list.map((part) => (typeof part === 'string' ? { text: part } : part)) }]
  },
  isOwnMessage: ({ parts }) => Array.isArray(parts),
  getOutputLimit: (body) => asCount(getField(getGenerationConfig(body), 'maxOutputTokens')) || undefined,
  hasServerHistory: (body) => Boolean(getField(getParameters(body), 'cachedContent')),
  hasServerTools: (body) =>
    getTools(body).some((tool) => Object.keys(tool).some((key) => !CLIENT_TOOL_KEY_PATTERN.test(key))),
  getSystemPrompt: (body) => getField(getParameters(body), 'systemInstruction'),
  getSchemas: (body) => [
    getParameters(body).tools,
    ...['responseSchema', 'responseJsonSchema'].map((key) => getField(getGenerationConfig(body), key)),
  ],
  getFunctions: (body) => getTools(body).flatMap((tool) => filterRecords(getField(tool, 'functionDeclarations'))),
  parseMessage: parseContentMessage,

  contentKey: 'parts',
  withMessages: (body, contents) => updateRequest(body, (request) => ({ ...request, contents })),
  createTextBlock: (text) => ({ text }),
  createMessage: (role, content) => ({
    role: role === 'assistant' ? 'model' : 'user',
    parts: typeof content === 'string' ? [{ text: content }] : content,
  }),
  createEditedValue,
  normalizeEditedMessage: moveMediaStubs,

  createEmptyBody: () => ({ contents: [] }),
  leadingRole: 'user',
  toSyntheticBody: (body, maxTokens) =>
    updateGenerationConfig(body, (config) => ({ ...config, [findKey(config, 'maxOutputTokens')]: maxTokens })),
  toSummaryBody: (body) =>
    updateParameters(
      updateGenerationConfig(body, (config) => omitFields(config, NON_PROSE_KEYS)),
      omitForcedToolConfig,
    ),

  applyResponseEvent,
  // Every chunk has `usageMetadata`, and the one with `finishReason` has the final counts.
  statusEventPattern: /"finishReason"|"error"|"promptFeedback"/,
  createErrorBody: (status, error) => ({
    error: {
      code: status,
      status: ERROR_STATUSES[status] ?? (status > 500 ? 'UNAVAILABLE' : 'INVALID_ARGUMENT'),
      ...error,
    },
  }),
}

type Update = (object: JsonObject) => JsonObject

const getRequest = (body: JsonObject): JsonObject => (isRecord(body.request) ? body.request : body)

const updateRequest = (body: JsonObject, update: Update): JsonObject =>
  isRecord(body.request) ? { ...body, request: update(body.request) } : update(body)

/** Returns the object that holds `systemInstruction`, `tools` and `cachedContent`. */
const getParameters = (body: JsonObject): JsonObject => (isRecord(body.config) ? body.config : getRequest(body))

const updateParameters = (body: JsonObject, update: Update): JsonObject =>
  isRecord(body.config) ? { ...body, config: update(body.config) } : updateRequest(body, update)

const getGenerationConfig = (body: JsonObject): JsonObject =>
  asRecord(body.config ?? getField(getRequest(body), 'generationConfig'))

function updateGenerationConfig(body: JsonObject, update: Update): JsonObject {
  const config = update(getGenerationConfig(body))
  return updateParameters(body, (parameters) =>
    isRecord(body.config) ? config : { ...parameters, [findKey(parameters, 'generationConfig')]: config },
  )
}

const getTools = (body: JsonObject): JsonObject[] => filterRecords([getParameters(body).tools].flat())

function omitForcedToolConfig(parameters: JsonObject): JsonObject {
  const key = findKey(parameters, 'toolConfig')
  const { mode } = asRecord(getField(asRecord(parameters[key]), 'functionCallingConfig'))
  return String(mode).toUpperCase() === 'ANY' ? omitFields(parameters, [key]) : parameters
}
