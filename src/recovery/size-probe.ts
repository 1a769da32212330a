import type { History, HistoryMessage } from '../core/history.ts'
import { sumLoads, type Load, type Measure } from '../core/load.ts'
import type { ParsedRejection } from '../rejections/parsed-rejection.ts'
import type { ProbeClient } from './probe-client.ts'
import {
  buildContentProbe,
  buildControlProbe,
  buildFillerProbe,
  buildMessageCountProbe,
  collectMedia,
} from './probe-requests.ts'
import { getRejectedMeasure } from './response-outcome.ts'

/** A first rejection is only just above the limit, so filler that is slightly too small would be accepted. */
const FILLER_MARGIN = 1.15
/** A probe above the known window would be rejected whatever the cause of the first rejection. */
const MAX_WINDOW_RATIO = 0.95

/** A rejected probe. */
export interface ProbeFailure {
  /** The measure that the error names, or else the measure that the probe tested. */
  readonly measure: Measure
  readonly rejection: ParsedRejection
  readonly probeLoad: Load
}

/** No adapter can synthesize an image, so an image probe repeats the smallest image of the history. */
function buildImageProbe(history: History, count: number): HistoryMessage[] | undefined {
  const [smallestImage] = collectMedia(history.messages)
    .filter(({ kind }) => kind === 'image')
    .sort((left, right) => left.load.bytes - right.load.bytes)
  return smallestImage && buildContentProbe(history, '', Array(count).fill(smallestImage))
}

/** Returns a probe that is like a size probe on `measure`, but minimal. */
export const buildControlFor = (history: History, measure: Measure): HistoryMessage[] =>
  (measure === 'images' && buildImageProbe(history, 1)) || buildControlProbe(history)

function buildSizeProbe(client: ProbeClient, size: Partial<Load>): HistoryMessage[] | undefined {
  const { history, limits } = client.options
  const { tokens = 0, bytes = 0, messages, images } = size
  if (messages !== undefined) return buildMessageCountProbe(history, messages)
  if (images !== undefined) return buildImageProbe(history, images)
  const fillerTokens = FILLER_MARGIN * Math.max(1, limits.getScale()) * tokens
  return buildFillerProbe(history, { tokens: Math.min(fillerTokens, MAX_WINDOW_RATIO * limits.getWindow()), bytes })
}

/**
 * Sends a probe of `size`, which has one measure, or `tokens` followed by `bytes`. Resolves to undefined if the probe is
 * accepted.
 */
export async function sendSizeProbe(
  client: ProbeClient,
  size: Partial<Load>,
  attemptCount: number,
): Promise<ProbeFailure | undefined> {
  const probe = buildSizeProbe(client, size)
  // The provider may count the output against its window. The filler's margin covers a small output.
  const keepsOutputTokens =
    client.options.limits.getExpectedOutputTokens() > (size.tokens ?? Infinity) * (FILLER_MARGIN - 1)
  const rejection = probe && (await client.send(probe, { attemptCount, keepsOutputTokens }))
  if (probe === undefined || rejection === undefined) return undefined
  const measure = getRejectedMeasure(rejection) ?? (Object.keys(size)[0] as Measure)
  return { measure, rejection, probeLoad: sumLoads(probe, client.options.history.base) }
}
