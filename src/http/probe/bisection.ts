import type { ParsedRejection } from '../../rejections/parsed-rejection.ts'

export const MAX_PROBED_MESSAGES = 8192
/** A search of tokens or bytes stops after this many accepted requests. */
export const MAX_ACCEPTED_PROBES = 8

/** Two more than bisection needs. They are spent on counts above the midpoint, since only accepted requests are billed. */
const MESSAGE_SEARCH_STEP_COUNT = 15
const UPPER_SPLIT_RATIO = 0.7
const PRECISION_RATIO = 1.01
const MIN_PROBED_SIZE = 512

/** Sends a request of `size`. Resolves to undefined if it is accepted; rejects if the error is not about size. */
export type SizeProbe = (size: number) => Promise<ParsedRejection | undefined>

export interface SearchBounds {
  /** The largest accepted size. */
  readonly passed: number
  /** The smallest size that was rejected for this measure, if any. */
  readonly failed?: { readonly size: number; readonly rejection: ParsedRejection } | undefined
}

/** Finds a message limit exactly. One message must be known to be accepted. */
export async function bisectMessageLimit(sendProbe: SizeProbe): Promise<SearchBounds> {
  let passed = 1
  let maxCount = MAX_PROBED_MESSAGES
  let failed: SearchBounds['failed']
  for (let count = maxCount, remainingSteps = MESSAGE_SEARCH_STEP_COUNT; count > passed; remainingSteps--) {
    const rejection = await sendProbe(count)
    if (rejection === undefined) passed = count
    else if (rejection.kind === 'messages' || rejection.kind === 'opaque') failed = { size: count, rejection }
    else {
      // Another limit was reached first, so only a message limit below that count can matter.
      const { limit, used } = rejection
      maxCount = Math.floor(count * (limit && used && limit < used ? (0.95 * limit) / used : UPPER_SPLIT_RATIO))
      failed = undefined
    }
    count = failed ? selectNextCount(passed, failed.size, failed.rejection.limit, remainingSteps) : maxCount
  }
  return { passed, failed }
}

function selectNextCount(low: number, high: number, statedLimit: number | undefined, remainingSteps: number): number {
  if (high - low <= 1) return low
  // A stated limit is verified from both sides, since the provider may count messages differently.
  const statedCounts = statedLimit === undefined ? [] : [statedLimit, statedLimit + 1]
  const maxIncrement = Math.max(2 ** (remainingSteps - 1), (high - low) / 2)
  return (
    statedCounts.find((count) => count > low && count < high) ??
    low + Math.max(1, Math.floor(Math.min((high - low) * UPPER_SPLIT_RATIO, maxIncrement)))
  )
}

/** Bounds a limit on tokens or bytes to 1%, starting at `maxSize`. Stops early at a rejection that `isConclusive`. */
export async function bisectSizeLimit(
  sendProbe: SizeProbe,
  maxSize: number,
  isConclusive: (rejection: ParsedRejection) => boolean,
): Promise<SearchBounds> {
  let passed = 0
  let acceptedCount = 0
  let failed: SearchBounds['failed']
  for (let size = maxSize; ; size = Math.floor((passed + failed.size) / 2)) {
    const rejection = await sendProbe(size)
    if (rejection) failed = { size, rejection }
    else {
      passed = size
      acceptedCount++
    }
    const isDone = acceptedCount === MAX_ACCEPTED_PROBES || (rejection !== undefined && isConclusive(rejection))
    if (failed === undefined || isDone || failed.size <= Math.max(passed * PRECISION_RATIO, MIN_PROBED_SIZE))
      return { passed, failed }
  }
}
