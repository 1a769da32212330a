export const APIS = ['chat', 'anthropic', 'responses', 'gemini'] as const
export type Api = (typeof APIS)[number]

/** The field of a request body that holds its messages. */
export const MESSAGES_KEYS = { chat: 'messages', anthropic: 'messages', responses: 'input', gemini: 'contents' }

/** A request body as parsed from JSON. */
export type Body = any

export interface WireCall {
  id: string
  name: string
  /** As sent: JSON text, unless the tool takes free text. */
  arguments: string
}

/** One message or item of any API, reduced to what a model reads. */
export interface WireMessage {
  role: 'system' | 'user' | 'assistant' | 'tool'
  texts: string[]
  reasoning: string[]
  calls: WireCall[]
  results: { id: string; text: string }[]
  images: number
}

const IMAGE_TYPES = new Set(['image', 'image_url', 'input_image', 'computer_screenshot'])
const BINARY_TYPES = new Set(['file', 'input_file', 'input_audio'])

export const asText = (value: unknown): string => (typeof value === 'string' ? value : JSON.stringify(value ?? ''))

const createEmptyMessage = (role: string): WireMessage => ({
  role: (role === 'developer' ? 'system' : role) as WireMessage['role'],
  texts: [],
  reasoning: [],
  calls: [],
  results: [],
  images: 0,
})

function addResult(message: WireMessage, id: string, content: unknown): WireMessage {
  const inner = addContent(createEmptyMessage('tool'), content)
  message.results.push({ id, text: inner.texts.join('\n') })
  message.images += inner.images
  return message
}

function addContent(message: WireMessage, content: any): WireMessage {
  for (const block of [content ?? []].flat()) {
    if (typeof block === 'string') message.texts.push(block)
    else if (IMAGE_TYPES.has(block.type)) message.images++
    else if (typeof block.text === 'string') message.texts.push(block.text)
    else if (block.type === 'thinking') message.reasoning.push(block.thinking)
    else if (block.type === 'redacted_thinking') message.reasoning.push(block.data)
    else if (block.type === 'tool_result') addResult(message, block.tool_use_id, block.content)
    else if (block.type === 'tool_use')
      message.calls.push({ id: block.id, name: block.name, arguments: JSON.stringify(block.input) })
    else if (!BINARY_TYPES.has(block.type) && block.source?.type !== 'base64') message.texts.push(asText(block))
  }
  return message
}

function parseMessage(source: any): WireMessage {
  const message = createEmptyMessage(source.role)
  if (source.role === 'tool') return addResult(message, source.tool_call_id, source.content)
  const reasoning = source.reasoning_content ?? source.reasoning
  if (typeof reasoning === 'string') message.reasoning.push(reasoning)
  for (const call of source.tool_calls ?? []) {
    const { name, arguments: json, input } = call.function ?? call.custom
    message.calls.push({ id: call.id, name, arguments: asText(json ?? input) })
  }
  return addContent(message, source.content)
}

function parseResponsesItem(item: any): WireMessage {
  if (item.role) return parseMessage(item)
  if (item.type?.endsWith('_output')) return addResult(createEmptyMessage('tool'), item.call_id, item.output)
  const message = createEmptyMessage('assistant')
  if (item.type === 'reasoning')
    message.reasoning = [...(item.summary ?? []), ...(item.content ?? [])].map((part) => part.text)
  else if (item.call_id) {
    const input = asText(item.arguments ?? item.input ?? item.action ?? item.operation)
    message.calls.push({ id: item.call_id, name: item.name ?? item.type, arguments: input })
  } else message.texts.push(asText({ ...item, encrypted_content: undefined }))
  return message
}

function parseGeminiContent({ role = 'user', parts = [] }: any): WireMessage {
  const message = createEmptyMessage(role === 'model' ? 'assistant' : role)
  for (const part of parts) {
    const { text, functionCall: call, functionResponse: result } = part
    const media = part.inlineData ?? part.fileData
    if (typeof text === 'string') (part.thought ? message.reasoning : message.texts).push(text)
    else if (call) message.calls.push({ id: call.id ?? call.name, name: call.name, arguments: asText(call.args ?? {}) })
    else if (result) {
      message.results.push({ id: result.id ?? result.name, text: asText(result.response?.output ?? result.response) })
      message.images += parseGeminiContent(result).images
    } else if (media) message.images += Number(media.mimeType.startsWith('image/'))
    else message.texts.push(asText({ ...part, thoughtSignature: undefined }))
  }
  return message
}

const PARSERS = {
  chat: parseMessage,
  anthropic: parseMessage,
  responses: parseResponsesItem,
  gemini: parseGeminiContent,
}

/** Removes Code Assist's wrapper, if `body` has one. */
export const unwrapRequest = (body: Body): Body => body.request ?? body

/** Returns the body's list of messages or items, as sent. */
export function getSentList(api: Api, body: Body): any[] {
  if (api === 'gemini') return unwrapRequest(body).contents ?? []
  if (api !== 'responses') return body.messages ?? []
  return typeof body.input === 'string' ? [{ role: 'user', content: body.input }] : (body.input ?? [])
}

/** Returns one message for each element of `getSentList`. */
export const parseWireMessages = (api: Api, body: Body): WireMessage[] => getSentList(api, body).map(PARSERS[api])

/** Returns the system prompt, if it is a field of the body and not a message. */
export const getSystemTexts = (body: Body): string[] =>
  addContent(
    createEmptyMessage('system'),
    body.system ?? body.instructions ?? unwrapRequest(body).systemInstruction?.parts,
  ).texts

export const getMessageText = (message: WireMessage): string =>
  [...message.results.map((result) => result.text), ...message.texts].join('\n')
