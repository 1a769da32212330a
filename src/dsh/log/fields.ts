// A stored log may be damaged or edited, so a field of the wrong type is read as absent.

export const asText = (value: unknown): string => (typeof value === 'string' ? value : '')

/** Returns `value` if it is a non-negative integer. */
export const asCount = (value: unknown): number | undefined =>
  Number.isSafeInteger(value) && (value as number) >= 0 ? (value as number) : undefined
