import { unwrapRequest, type Body } from './wire-messages.ts'

const BODY_FIELDS = new Set(
  'contents systemInstruction tools toolConfig generationConfig safetySettings cachedContent labels model session_id'.split(
    ' ',
  ),
)
const DATA_FIELDS = new Set(
  'text inlineData fileData functionCall functionResponse executableCode codeExecutionResult toolCall toolResponse audioTranscription'.split(
    ' ',
  ),
)
const METADATA_FIELD_PATTERN = /^(?:thought|thoughtSignature|mediaResolution|mediaProcessing|\w+Metadata)$/

const isObject = (value: unknown): boolean => typeof value === 'object' && value !== null && !Array.isArray(value)
const getNames = (content: any, key: string): string[] =>
  content?.parts?.flatMap((part: any) => part[key]?.name ?? []) ?? []

function* findPartViolations(part: any, index: number): Generator<string> {
  const fields = Object.keys(part).filter((key) => !METADATA_FIELD_PATTERN.test(key))
  if (fields.length > 1 || fields.some((key) => !DATA_FIELDS.has(key)))
    yield `unknown-field: a part of content ${index} has the fields ${fields}`
  if (part.functionCall && !isObject(part.functionCall.args ?? {}))
    yield `arguments: content ${index} has non-object args`
  if (!part.functionResponse) return
  const { response, parts: mediaParts = [] } = part.functionResponse
  if (!isObject(response)) yield `response: content ${index} has a response that is not an object`
  if (mediaParts.some((media: any) => !media.inlineData && !media.fileData))
    yield `response: content ${index} has a response part that is not media`
}

/** The SDK's chat sends each streamed chunk as a content of its own. */
function mergeModelContents(contents: any[]): any[] {
  const merged: any[] = []
  for (const content of contents) {
    const previous = content.role === 'model' && merged.at(-1)?.role === 'model' ? merged.pop() : undefined
    merged.push(previous ? { ...content, parts: [...previous.parts, ...content.parts] } : content)
  }
  return merged
}

export function* findGeminiViolations(body: Body): Generator<string> {
  const request = unwrapRequest(body)
  const contents = mergeModelContents(request.contents ?? [])
  for (const key of Object.keys(request))
    if (!BODY_FIELDS.has(key)) yield `unknown-field: the body has the field ${key}`
  if (request.cachedContent && (request.systemInstruction || request.tools || request.toolConfig))
    yield 'cache: cachedContent is set with systemInstruction, tools or toolConfig'

  const turnStartIndex = contents.findLastIndex(
    (content) =>
      content.role !== 'model' &&
      content.parts?.some((part: any) => part.text) &&
      !getNames(content, 'functionResponse').length,
  )
  for (const [index, content] of contents.entries()) {
    const { role = 'user', parts = [], ...otherFields } = content
    if (role !== 'user' && role !== 'model') yield `role: content ${index} has the role ${role}`
    if (Object.keys(otherFields).length > 0) yield `unknown-field: content ${index} has ${Object.keys(otherFields)}`
    if (parts.length === 0) yield `empty: content ${index} has no parts`
    for (const part of parts) yield* findPartViolations(part, index)
    if (String(getNames(contents[index - 1], 'functionCall')) !== String(getNames(content, 'functionResponse')))
      yield `pairing: the responses of content ${index} do not match the calls before it`
    const firstCall = parts.find((part: any) => part.functionCall)
    if (firstCall && index > turnStartIndex && !firstCall.thoughtSignature)
      yield `signature: the first call of content ${index} has no thoughtSignature`
  }
  if (contents[0]?.role === 'model' || contents.at(-1)?.role === 'model')
    yield 'order: the contents do not start and end with the user'
}
