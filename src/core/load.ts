/** The dimensions in which a provider limits a request. */
export const MEASURES = ['tokens', 'messages', 'bytes', 'images'] as const
export type Measure = (typeof MEASURES)[number]

/** The size of a request, or of a part of one, as sent. In a limit or threshold, `Infinity` means unlimited. */
export type Load = Readonly<Record<Measure, number>>

export const ZERO_LOAD: Load = { tokens: 0, messages: 0, bytes: 0, images: 0 }

export const createLoad = (getValue: (measure: Measure) => number): Load => ({
  tokens: getValue('tokens'),
  messages: getValue('messages'),
  bytes: getValue('bytes'),
  images: getValue('images'),
})

// Unrolled, because these functions run for every message of every request.
export const addLoads = (a: Load, b: Load, factor: number = 1): Load => ({
  tokens: a.tokens + factor * b.tokens,
  messages: a.messages + factor * b.messages,
  bytes: a.bytes + factor * b.bytes,
  images: a.images + factor * b.images,
})

export const subtractLoads = (a: Load, b: Load): Load => addLoads(a, b, -1)

export function sumLoads(items: readonly { readonly load: Load }[], initial: Load = ZERO_LOAD): Load {
  let { tokens, messages, bytes, images } = initial
  for (let index = 0; index < items.length; index++) {
    const { load } = items[index]!
    tokens += load.tokens
    messages += load.messages
    bytes += load.bytes
    images += load.images
  }
  return { tokens, messages, bytes, images }
}

/** Returns the measures in which `load` is at or above `threshold`. */
export const findReachedMeasures = (load: Load, threshold: Load): Measure[] =>
  MEASURES.filter((measure) => load[measure] >= threshold[measure])

export const isWithinLimit = (load: Load, limit: Load): boolean =>
  load.tokens <= limit.tokens &&
  load.messages <= limit.messages &&
  load.bytes <= limit.bytes &&
  load.images <= limit.images

export const isBelowThreshold = (load: Load, threshold: Load): boolean =>
  load.tokens < threshold.tokens &&
  load.messages < threshold.messages &&
  load.bytes < threshold.bytes &&
  load.images < threshold.images

/** Returns the measures in which `load` is above `limit`. */
export const findExceededMeasures = (load: Load, limit: Load): Measure[] =>
  MEASURES.filter((measure) => load[measure] > limit[measure])

/** The planner's constraints. Token values are in estimated tokens. */
export interface Budget {
  readonly limit: Load
  /** The load at which compaction starts. */
  readonly threshold: Load
  /** The recent history to retain verbatim, if the limits allow. Default: a fraction of the available budget. */
  readonly retainTokens?: number | undefined
  /** A smaller range is not folded if tokens are the only measure at its threshold. */
  readonly minShadowedTokens: number
}
