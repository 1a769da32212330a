// Accessors for the fields of bodies, whose types are the client's or the provider's choice.

export const asArray = (value: unknown): readonly unknown[] | undefined => (Array.isArray(value) ? value : undefined)

/** Returns a non-negative number, also one that `parseBody` kept as raw JSON (such as `1000.0`). */
export function asCount(value: unknown): number | undefined {
  const number = JSON.isRawJSON(value) ? Number(value.rawJSON) : value
  return typeof number === 'number' && number >= 0 ? number : undefined
}
