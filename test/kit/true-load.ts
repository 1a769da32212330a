import { countTokens } from 'gpt-tokenizer/encoding/o200k_base'
import { LRUCache } from 'lru-cache'
import { getSystemTexts, parseWireMessages, unwrapRequest, type Api, type Body } from './wire-messages.ts'

export interface TrueLoad {
  tokens: number
  messages: number
  bytes: number
  images: number
}

const TOKENS_PER_MESSAGE = 4
const TOKENS_PER_IMAGE = 1000
const SPECIAL_TOKENS_AS_TEXT = { disallowedSpecial: new Set<string>() }

const tokenCountCache = new LRUCache<string, number>({
  maxSize: 32_000_000,
  sizeCalculation: (_, text) => text.length + 64,
})

/** Counts the o200k tokens of `text`. */
export function countO200kTokens(text: string): number {
  const cachedCount = tokenCountCache.get(text)
  if (cachedCount !== undefined) return cachedCount
  // The tokenizer is quadratic in an unbroken run. Splitting one adds at most a token for each 1,000 characters.
  const pieces = text.split(/(\p{L}{1000}|[^\s\p{L}\p{N}]{1000}|\s{1000})/u)
  const count = pieces.reduce((sum, piece) => sum + countTokens(piece, SPECIAL_TOKENS_AS_TEXT), 0)
  tokenCountCache.set(text, count)
  return count
}

/** Measures a request as a provider does that tokenizes each text with `count`. */
export function countLoad(api: Api, body: Body, count: (text: string) => number): Omit<TrueLoad, 'bytes'> {
  const messages = parseWireMessages(api, body)
  const tools = unwrapRequest(body).tools?.filter((tool: any) => !tool.defer_loading)
  let tokens = tools?.length ? count(JSON.stringify(tools)) : 0
  let images = 0
  for (const text of getSystemTexts(body)) tokens += count(text)
  for (const message of messages) {
    for (const text of [...message.texts, ...message.reasoning]) tokens += count(text)
    for (const call of message.calls) tokens += count(call.name) + count(call.arguments)
    for (const result of message.results) tokens += count(result.text)
    images += message.images
  }
  tokens += TOKENS_PER_MESSAGE * messages.length + TOKENS_PER_IMAGE * images
  return { tokens: Math.ceil(tokens), messages: messages.length, images }
}

/** Measures a request with o200k, independently of the product's code. */
export const measureTrueLoad = (api: Api, body: Body): TrueLoad => ({
  ...countLoad(api, body, countO200kTokens),
  bytes: Buffer.byteLength(JSON.stringify(body)),
})
