// Parsing and measuring of content blocks, for all formats.
import { InputError } from '../core/errors.ts'
import type { Part } from '../core/history.ts'
import { asRecord, asString, isRecord, type JsonObject } from '../core/json.ts'
import { createPart, createUserPart, createUserParts, IMAGE_TOKENS, type PartLocation } from '../core/parts.ts'
import { measureText } from '../core/tokens/estimate.ts'
import { checkRequestLimit } from './request-limits.ts'
import { countJsonBytes } from './snapshot.ts'

/** The part kind of text blocks. `user` text is classified as user text, injected text or a checkpoint. */
type BlockTextKind = 'user' | 'injectedText' | 'assistantText' | 'result'

/** Returns the parts of a block that is specific to one API, or undefined for the default handling. */
export type BlockParser = (block: JsonObject, location: PartLocation) => Part[] | undefined

/** A file's size says little about its tokens, so the estimate is capped and a rejection corrects it. */
const MAX_FILE_TOKENS = 4000
const FILE_CHARS_PER_TOKEN = 40
const ENCRYPTED_CHARS_PER_TOKEN = 6
/** Each clipped part keeps a marker, so a longer run of text blocks in a tool result is clipped as one text. */
const MAX_SEPARATE_TEXT_BLOCKS = 16

const IMAGE_BLOCK_TYPES = new Set<unknown>(['image', 'image_url', 'input_image', 'computer_screenshot'])

// Spelled out, because spreading objects of varying shapes is slow and this runs for every block.
export const extendLocation = (location: PartLocation, ...keys: (string | number)[]): PartLocation => ({
  origin: location.origin,
  path: location.path.concat(keys),
  callId: location.callId,
  tool: location.tool,
  failed: location.failed,
  open: location.open,
  locked: location.locked,
})

/** Parses content that is a string or a list of blocks. */
export function parseContent(
  content: unknown,
  kind: BlockTextKind,
  location: PartLocation,
  parseBlock?: BlockParser,
): Part[] {
  if (typeof content === 'string') return parseText(content, kind, location)
  if (content === undefined || content === null) return []
  if (!Array.isArray(content)) return [createOpaquePart(content, { ...location, locked: true })]
  checkRequestLimit('parts in one message', content.length)
  const parts: Part[] = []
  for (let index = 0; index < content.length; index++) {
    const block: unknown = content[index]
    const blockLocation = extendLocation(location, index)
    if (!isRecord(block)) parts.push(createOpaquePart(block, { ...blockLocation, locked: true }))
    else
      for (const part of parseBlock?.(block, blockLocation) ?? parseCommonBlock(block, kind, blockLocation))
        parts.push(part)
  }
  return parts
}

/** Like `parseContent` for a tool result, but joins each long run of text blocks, such as an MCP server's list items. */
export function parseToolResult(content: unknown, location: PartLocation, parseBlock?: BlockParser): Part[] {
  if (!Array.isArray(content) || content.length <= MAX_SEPARATE_TEXT_BLOCKS)
    return parseContent(content, 'result', location, parseBlock)
  let runEndIndex = 0
  return parseContent(content, 'result', location, (block, blockLocation) => {
    const index = blockLocation.path.at(-1) as number
    if (index < runEndIndex) return []
    let endIndex = index
    while (typeof asRecord(content[endIndex]).text === 'string') endIndex++
    if (endIndex - index <= MAX_SEPARATE_TEXT_BLOCKS) return parseBlock?.(block, blockLocation)
    runEndIndex = endIndex
    return [createTextRunPart(content.slice(index, endIndex), extendLocation(blockLocation, endIndex))]
  })
}

/** The path of a run ends with its start and end index. Its bytes are all that an edit to one empty block would free. */
function createTextRunPart(blocks: readonly JsonObject[], location: PartLocation): Part {
  const text = blocks.map((block) => block.text).join('\n')
  const bytes = countJsonBytes(blocks) - countJsonBytes([{ ...blocks[0], text: '' }])
  return createPart('result', text, location, { ...measureText(text), bytes })
}

export const isTextRun = ({ kind, path }: Part): boolean => kind === 'result' && typeof path.at(-1) === 'number'

function parseCommonBlock(block: JsonObject, kind: BlockTextKind, location: PartLocation): Part[] {
  if (typeof block.text === 'string') return parseText(block.text, kind, extendLocation(location, 'text'))
  // An assistant's block may be signed, or bound to its neighbours.
  return [createOpaquePart(block, { ...location, locked: location.locked || kind === 'assistantText' })]
}

function parseText(text: string, kind: BlockTextKind, location: PartLocation): Part[] {
  if (kind !== 'user') return [createPart(kind, text, location)]
  const isFirstBlock = location.path.length === 1 || location.path[1] === 0
  return isFirstBlock ? createUserParts(text, location) : [createUserPart(text, location)]
}

export const createImagePart = (block: unknown, location: PartLocation): Part =>
  createPart('image', '', location, { tokens: IMAGE_TOKENS, messages: 0, bytes: countJsonBytes(block), images: 1 })

/** Creates the part of an image, a document or any other block that is not text. `text` is what can be recalled. */
export function createOpaquePart(block: unknown, location: PartLocation, text: string = ''): Part {
  if (isRecord(block) && IMAGE_BLOCK_TYPES.has(block.type)) return createImagePart(block, location)
  const load = { tokens: estimateValueTokens(block), messages: 0, bytes: countJsonBytes(block), images: 0 }
  return createPart('attachment', text, location, load)
}

/** Creates the part of a value that is sent as JSON, and not as a string that holds JSON. */
export function createJsonPart(kind: 'call' | 'result', value: unknown, location: PartLocation): Part {
  const text = JSON.stringify(value)
  return createPart(kind, text, location, { ...measureText(text), bytes: Buffer.byteLength(text) })
}

export const addPartTokens = (part: Part, tokens: number): Part =>
  tokens === 0 ? part : { ...part, load: { ...part.load, tokens: part.load.tokens + tokens } }

export const estimateEncryptedTokens = (data: unknown): number =>
  Math.ceil((asString(data)?.length ?? 0) / ENCRYPTED_CHARS_PER_TOKEN)

/** Estimates the tokens of the strings in `value`. Encoded data counts as what it encodes, not as its characters. */
export function estimateValueTokens(value: unknown, key: string = ''): number {
  if (typeof value === 'string') {
    if (/signature$/i.test(key)) return 0
    if (key.startsWith('encrypted_')) return estimateEncryptedTokens(value)
    const isFile =
      (key === 'data' || key === 'file_data' || value.startsWith('data:')) && !value.slice(0, 256).includes(' ')
    return isFile
      ? Math.min(MAX_FILE_TOKENS, Math.ceil(value.length / FILE_CHARS_PER_TOKEN))
      : measureText(value).tokens
  }
  if (typeof value !== 'object' || value === null) return 1
  return Object.entries(value).reduce(
    (sum, [name, item]) => (name === 'cache_control' ? sum : sum + estimateValueTokens(item, name) + 1),
    0,
  )
}

/** Estimates the tokens of a value that the model reads as JSON, such as a tool definition. */
export const estimateSchemaTokens = (schema: unknown): number =>
  measureText(JSON.stringify(schema, (key, value: unknown) => (key === 'cache_control' ? undefined : value))).tokens

export function createUnknownRoleError(messagesKey: string, id: number, role: unknown): InputError {
  const description = typeof role === 'string' ? `the unknown role ${JSON.stringify(role.slice(0, 24))}` : 'no role'
  return new InputError(`${messagesKey}[${id}] has ${description}`)
}
