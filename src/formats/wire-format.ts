import type { HistoryMessage, Part } from '../core/history.ts'
import type { JsonObject } from '../core/json.ts'
import type { RECALL_TOOL } from '../core/recall/tool.ts'
import type { ResponseState } from './response-state.ts'
import type { ThinkingSyntax } from './thinking.ts'

/** Everything that differs between model APIs. To add one, implement this and list it in `registry.ts`. */
export interface WireFormat<Tool = unknown>
  extends FormatEndpoints, FormatReader, FormatWriter, FormatSyntheticRequests, FormatResponses {
  /** The value of `--api`, and the key in `recallTool`. */
  readonly name: string
  /** The API's name in error messages. */
  readonly title: string
  /** Returns `tool` as an element of the request's tool list. */
  defineTool(tool: typeof RECALL_TOOL): Tool
}

interface FormatEndpoints {
  /**
   * Each matches the API's own suffix of a URL path; what precedes the match is the route's base URL. The group
   * `model` captures the model where the URL names it.
   */
  readonly pathPatterns: readonly RegExp[]
  /** Matches the paths of the provider's other model APIs, whose requests cannot be fitted. */
  readonly unsupportedPathPattern?: RegExp
  /** A lower-case header name that only this API's clients send. */
  readonly clientHeader?: string
  /** Returns the path of a non-streaming request, relative to the base URL. */
  getRequestPath(model: string): string
  /** Returns the headers that authenticate a request, and any others that the API requires. */
  createHeaders(apiKey: string | undefined): Record<string, string>
}

export interface MessageContext {
  /** The message's index in the request. */
  readonly id: number
  readonly previous: HistoryMessage | undefined
  readonly body: JsonObject
  readonly messages: readonly unknown[]
}

/** A message without its id and load, which are computed in the same way for every format. */
export type ParsedMessage = Omit<HistoryMessage, 'id' | 'load'>

interface FormatReader {
  /** The field that holds the history. */
  readonly messagesKey: string
  /** Returns the history, or undefined if `body` has none in this format. */
  getMessages(body: JsonObject): readonly unknown[] | undefined
  /** Whether `message` has a shape that identifies this API. */
  isOwnMessage?(message: JsonObject): boolean
  /** Whether only this API has such parameters. Consulted if no message identifies the format. */
  hasOwnParameters?(body: JsonObject): boolean
  /** Throws an `InputError` if a body posted to a URL that names its model is for another API. */
  validateHostedBody?(body: JsonObject): void
  getOutputLimit(body: JsonObject): number | undefined
  /** Whether the server holds earlier history, which no edit can reach. */
  hasServerHistory?(body: JsonObject): boolean
  /** Whether the server can run tools, whose results its reported usage then includes. */
  hasServerTools(body: JsonObject): boolean
  /** Returns the system prompt, if it is a parameter and not a message. */
  getSystemPrompt?(body: JsonObject): unknown
  /** Returns the parameters that the model reads as JSON: loaded tool definitions and output schemas. */
  getSchemas(body: JsonObject): unknown[]
  /** Returns the object that holds `name` and `description` for each function tool. */
  getFunctions(body: JsonObject): JsonObject[]
  /** Throws an `InputError` for a message that the API does not define. */
  parseMessage(message: JsonObject, context: MessageContext): ParsedMessage
}

interface FormatWriter {
  /** The field of a message that holds its text or blocks. */
  readonly contentKey: string
  /** Returns a copy of `body` with `messages` as its history. */
  withMessages(body: JsonObject, messages: readonly unknown[]): JsonObject
  createTextBlock(text: string): JsonObject
  /** Creates a synthetic message. `history` is the client's. */
  createMessage(role: HistoryMessage['role'], content: string | unknown[], history: readonly unknown[]): JsonObject
  /** Returns the value that replaces an edited part whose original is not a string. Default: its text, parsed. */
  createEditedValue?(part: Part): unknown
  /** Restores validity after parts of `message` have been replaced. */
  normalizeEditedMessage?(message: JsonObject): JsonObject
  /** Present if messages can hold thinking blocks that an edit of earlier messages invalidates. */
  readonly thinking?: ThinkingSyntax
}

interface FormatSyntheticRequests {
  /** Returns a minimal body for `model`, with an empty history. */
  createEmptyBody(model: string): JsonObject
  /** The role of a message that may precede the first user message, for a probe with an even message count. */
  readonly leadingRole: 'system' | 'user'
  /** Sets the output limit, and removes the parameters that are valid only for the client's own request. */
  toSyntheticBody(body: JsonObject, maxTokens: number, messages: readonly HistoryMessage[]): JsonObject
  /** Removes the parameters that would prevent a single answer in prose. */
  toSummaryBody(body: JsonObject): JsonObject
}

interface FormatResponses {
  /** Updates `state` from one stream event, or from a whole response body. */
  applyResponseEvent(state: ResponseState, event: JsonObject): void
  /** Matches the JSON of each event that carries usage, a stop reason or an error. Others need no parsing mid-output. */
  readonly statusEventPattern: RegExp
  /** Returns an error body that the API's clients can read. `error` holds `message` and any fields of the provider's. */
  createErrorBody(status: number, error: JsonObject): JsonObject
}
