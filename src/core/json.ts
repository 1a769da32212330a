export type JsonObject = Readonly<Record<string, unknown>>

export const isRecord = (value: unknown): value is JsonObject =>
  typeof value === 'object' && value !== null && !Array.isArray(value)

export const asRecord = (value: unknown): JsonObject => (isRecord(value) ? value : {})

export const asString = (value: unknown): string | undefined => (typeof value === 'string' ? value : undefined)

export const filterRecords = (value: unknown): JsonObject[] => (Array.isArray(value) ? value.filter(isRecord) : [])

export const omitFields = (object: JsonObject, keys: readonly string[]): JsonObject =>
  Object.fromEntries(Object.entries(object).filter(([key]) => !keys.includes(key)))

/** Returns undefined if `text` is not valid JSON. */
export function tryParseJson(text: string): unknown {
  try {
    return JSON.parse(text)
  } catch {
    return undefined
  }
}

const ESCAPE_SEQUENCE = /\\(?:u[\da-f]{4}|["\\/nrt])/gi

/** Replaces JSON's escape sequences with the characters that they stand for. */
export const decodeEscapes = (text: string): string =>
  text.replace(ESCAPE_SEQUENCE, (escape) => (tryParseJson(`"${escape}"`) as string | undefined) ?? escape)
