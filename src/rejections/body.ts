/** A host's error text may start with the status. In "400 000 tokens", 400 is part of a number. */
export const LEADING_STATUS = /^\s{0,8}([45]\d\d)(?! 000\b)(?::|\s|$)/

function serializeSafely(value: unknown): string {
  // The errors of HTTP clients have circular references.
  const visited = new Set<object>()
  return (
    JSON.stringify(value, (_, nestedValue: unknown) => {
      if (typeof nestedValue === 'bigint') return Number(nestedValue)
      if (typeof nestedValue !== 'object' || nestedValue === null) return nestedValue
      if (visited.has(nestedValue)) return undefined
      visited.add(nestedValue)
      return nestedValue instanceof Error
        ? { ...nestedValue, name: nestedValue.name, message: nestedValue.message }
        : nestedValue
    }) ?? ''
  )
}

/** Converts a caught value to text: bytes as UTF-8, an object as JSON, and null or undefined as an empty string. */
export function decodeErrorBody(body: unknown): string {
  if (typeof body === 'string') return body
  if (body === undefined || body === null) return ''
  try {
    if (body instanceof ArrayBuffer) return new TextDecoder().decode(body)
    if (ArrayBuffer.isView(body))
      return decodeErrorBody(new Uint8Array(body.buffer, body.byteOffset, body.byteLength).slice().buffer)
    if (!(body instanceof Error)) return serializeSafely(body)
    // The status may be the only sign of a rate limit.
    const status =
      'status' in body && typeof body.status === 'number' ? body.status : LEADING_STATUS.exec(body.message)?.[1]
    return `${status ?? ''} ${serializeSafely(body)}`
  } catch {
    // An unserializable body is classified by its status alone.
    return ''
  }
}
