import { InputError } from '../core/errors.ts'
import { filterRecords, isRecord, tryParseJson, type JsonObject } from '../core/json.ts'
import { MAX_BODY_BYTES, parseBody } from '../formats/json.ts'
import { detectMessagesKey } from '../formats/registry.ts'
import { describeInputPath, readText } from './io.ts'

/** The input of `compact` and `recall`. For JSON Lines, `body` is a request that holds only the file's messages. */
export type RequestFile =
  | { readonly kind: 'body'; readonly body: unknown }
  | { readonly kind: 'messages'; readonly body: JsonObject; readonly messagesKey: string }
  | { readonly kind: 'session'; readonly body: JsonObject; readonly agent: string }

/** Agents' session files, in which some of the records wrap a message. */
const SESSION_FORMATS = [
  { agent: 'Claude Code', messageKey: 'message', recordTypes: ['user', 'assistant'] },
  { agent: 'Codex', messageKey: 'payload', recordTypes: ['response_item'] },
]

/**
 * Reads a request body, or JSON Lines that hold messages or an agent's session.
 * @throws {InputError} If it is none of these. The message quotes none of the content.
 */
export async function readRequestFile(path: string): Promise<RequestFile> {
  const text = await readText(path, MAX_BODY_BYTES)
  const name = describeInputPath(path)
  // The first line of a JSON document that spans several lines is not a complete value.
  const firstLine = /^\s*(\{[^\r\n]*\})[ \t]*[\r\n]\s*\S/.exec(text)?.[1]
  if (firstLine !== undefined && isRecord(tryParseJson(firstLine))) return readRecords(parseJsonLines(text, name), name)
  const body = parseBody(text)
  if (Array.isArray(body))
    throw new InputError(
      `${name} is a JSON array; pass a request body such as {"messages": [...]}, or one message per line`,
    )
  return isRecord(body) && 'role' in body ? readRecords([body], name) : { kind: 'body', body }
}

function parseJsonLines(text: string, name: string): JsonObject[] {
  const lines = text.split(/\r\n?|\n/)
  const invalidIndex = lines.findIndex((line) => line.trim() !== '' && !isRecord(tryParseJson(line)))
  if (invalidIndex >= 0)
    throw new InputError(`${name} is JSON Lines, but line ${invalidIndex + 1} is not a JSON object`)
  // Unlike `JSON.parse`, `parseBody` preserves large integers and enforces the limits on nesting.
  return parseBody(`[${lines.filter((line) => line.trim() !== '').join(',')}]`) as JsonObject[]
}

function readRecords(records: readonly JsonObject[], name: string): RequestFile {
  if (records[0]!.type === 'session')
    throw new InputError(`${name} is a session log in JSON Lines. A DSH log can be passed by path to recall or doctor`)
  for (const { agent, messageKey, recordTypes } of SESSION_FORMATS) {
    const wrappers = records.filter(({ type }) => recordTypes.includes(type as string))
    const messages = filterRecords(wrappers.map((record) => record[messageKey]))
    if (messages.length > 0) return { kind: 'session', agent, body: { [detectMessagesKey(messages)]: messages } }
  }
  if (!records.some((record) => 'role' in record) || !records.every((record) => 'role' in record || 'type' in record))
    throw new InputError(
      `${name} is JSON Lines, but its lines are not messages; pass one request body, or one message per line`,
    )
  const messagesKey = detectMessagesKey(records)
  return { kind: 'messages', messagesKey, body: { [messagesKey]: records } }
}
