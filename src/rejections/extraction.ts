import { tryParseJson } from '../core/json.ts'

/** The error message is at the start of a body or at the end of a stream, so the middle of a longer body is skipped. */
const MAX_PARSED_LENGTH = 1 << 20
const MAX_EXTRACTED_LENGTH = 8192
const MAX_DEPTH = 16

/** Fields that repeat the request or the model's output, and identifiers. */
const IGNORED_FIELD =
  /^(input|messages|prompt|content|delta|body_?sent|request|request_?body\w*|output|tools|instructions|failed_generation|flagged_input|headers|stack|model|usage|created|(\w*[_-])?id|\w+Id)$/
const ECHOED_REQUEST = /['"](?:input|messages|prompt)['"]: ?[[{'"]|\binput_value=/
/** The name of an exception is a client's guess at the cause, so it is truncated apart from the message. */
const EXCEPTION = /\b[A-Z][A-Za-z]{2,40}(?:Error|Exception)\b/g

/** Clients append the response headers, which mention rate limits whatever the error is. */
const HEADER = /['"][a-z]{1,20}(?:-[a-z]{1,20}){1,5}['"]: ?['"][^'"]{0,200}['"]/gi

const LOOSE_KEY = /[{,]\s{0,4}['"](\w{1,40}) ?(?:['"] ?: ?|$)/
const ENTITIES: Readonly<Record<string, string>> = { gt: '>', lt: '<', quot: '"', amp: '&' }

const truncateMiddle = (text: string, maxLength: number): string =>
  text.length > maxLength ? `${text.slice(0, maxLength / 2)}\n${text.slice(-maxLength / 2)}` : text

/** `param` holds a field name, which would be mistaken for the cause. Some gateways put the message there instead. */
const isFieldName = (key: string, value: string): boolean => key === 'param' && value.split(' ', 4).length < 4

function toPlainText(text: string): string {
  const truncated = truncateMiddle(text, MAX_EXTRACTED_LENGTH * 8)
  return (truncated.split(ECHOED_REQUEST, 1)[0] ?? '')
    .replace(HEADER, ' ')
    .replace(/<(style|script)\b[^]*?(?:<\/\1>|$)|<[/!]?[a-z][^<>]{0,300}>/gi, ' ')
    .replace(/&(#?\w{2,5});/g, (_, name: string) => ENTITIES[name] ?? ' ')
    .replace(/\\{1,64}(?:u([\da-f]{4})|[nrt])?/gi, (_, code?: string) =>
      code ? String.fromCharCode(Number.parseInt(code, 16)) : ' ',
    )
    .replace(/[^\S\n]+/g, ' ')
}

/** Extracts one string for each message, code or number from an error body in JSON, HTML, SSE or plain text. */
export function extractStatements(body: string): string[] {
  const statements = new Set<string>()
  let remainingLength = MAX_EXTRACTED_LENGTH

  function addStatement(statement: string): void {
    const truncated = truncateMiddle(statement, MAX_EXTRACTED_LENGTH / 2)
    for (const part of [truncated.replace(EXCEPTION, ' ').trim(), ...(truncated.match(EXCEPTION) ?? [])]) {
      if (!part || statements.has(part)) continue
      statements.add(part)
      remainingLength -= part.length
    }
  }

  function readValue(value: unknown, key: string, depth: number): void {
    if (remainingLength <= 0 || depth > MAX_DEPTH || IGNORED_FIELD.test(key.slice(0, 64))) return
    if (typeof value === 'string') return isFieldName(key, value) ? undefined : readText(value, depth + 1)
    if (typeof value === 'number') return addStatement(`${key}: ${value}`)
    if (typeof value !== 'object' || value === null) return
    // Pydantic reports the invalid field separately from the message.
    if ('loc' in value && Array.isArray(value.loc) && 'msg' in value && typeof value.msg === 'string')
      return addStatement(
        `${value.loc.filter((part) => typeof part !== 'object').join('.')}: ${toPlainText(value.msg)}`,
      )
    for (const [name, nestedValue] of Object.entries(value)) readValue(nestedValue, name, depth + 1)
  }

  /** Reads truncated JSON, or a printed Python dictionary. */
  function readMalformedJson(text: string): void {
    const [head = '', ...fields] = text.split(LOOSE_KEY)
    addStatement(head)
    for (let index = 0; index < fields.length && remainingLength > 0; index += 2) {
      const [key = '', value = ''] = fields.slice(index, index + 2)
      if (isFieldName(key, value) || IGNORED_FIELD.test(key)) continue
      addStatement(/^\d/.test(value) ? `${key}: ${value}` : value.replace(/^[ '"]+|['"][ }\]]{0,16}$/g, ''))
    }
  }

  function readText(text: string, depth: number): void {
    const startIndex = text.indexOf('{')
    const endIndex = text.lastIndexOf('}') + 1
    const value =
      startIndex < 0 || endIndex <= startIndex ? undefined : tryParseJson(`[${text.slice(startIndex, endIndex)}]`)
    if (value === undefined) return readMalformedJson(toPlainText(text))
    addStatement(toPlainText(`${text.slice(0, startIndex)} ${text.slice(endIndex)}`))
    readValue(value, '', depth)
  }

  const text = truncateMiddle(body, MAX_PARSED_LENGTH)
  const events = text.match(/^data:.*/gm)
  if (!events) readText(text, 0)
  else
    for (const event of events.filter((each) => isErrorEvent(each, events.length)).slice(-4))
      readText(event.slice('data:'.length), 0)
  return [...statements]
}

/** In a stream of several events, those without an error hold the model's output. */
const isErrorEvent = (event: string, eventCount: number): boolean =>
  (eventCount <= 2 && !/"(?:choices|delta)"/.test(event)) ||
  /"(?:error\w{0,9}|response\.failed)"(?! ?: ?null)/.test(event)
