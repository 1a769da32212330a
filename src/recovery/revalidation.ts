import type { Measure } from '../core/load.ts'
import { getRenewedLifetimeMs, type LimitObservation, type StoredLimit } from '../limits/stored-limit.ts'
import { PRECISE_BOUNDS_RATIO } from './diagnosis.ts'
import type { ProbeClient } from './probe-client.ts'
import { buildFillerProbe } from './probe-requests.ts'
import { buildControlFor, sendSizeProbe } from './size-probe.ts'

/** The consecutive rejections that confirm a limit. At a random rejection rate of 20%, six occur once in 15,000 tests. */
const ATTEMPT_COUNT = 2
const UNRELIABLE_ATTEMPT_COUNT = 6
const MAX_SEARCH_PROBE_COUNT = 5
/** Once the bounds are within this ratio, the search ends at the next rejection. */
const COARSE_BOUNDS_RATIO = 1.5
/** A server truncates if a probe of 1.5 windows is reported as at most 1.25 windows. */
const TRUNCATION_PROBE_RATIO = 1.5
const TRUNCATED_USAGE_RATIO = 1.25

/**
 * Tests an expired inferred limit from above. Drops it if a larger request is accepted, and otherwise renews it for a
 * longer time. If the experiment is inconclusive, the limit remains expired and does not apply.
 *
 * @throws InconclusiveProbeError
 */
export async function revalidateLimit(client: ProbeClient, limit: StoredLimit): Promise<void> {
  const { scope } = client.options.limits.options
  const { fact } = limit
  const result =
    fact === 'window' || fact === 'scale' ? await testTruncation(client, limit) : await testLimit(client, fact, limit)
  if (result === 'disproved') scope.dropLimit(limit)
  else if (result !== 'inconclusive') scope.storeLimit(result, getRenewedLifetimeMs(limit))
}

type RevalidationResult = LimitObservation | 'disproved' | 'inconclusive'

async function testTruncation(client: ProbeClient, { fact, value, source }: StoredLimit): Promise<RevalidationResult> {
  const rejection = await client.send(
    buildFillerProbe(client.options.history, { tokens: value * TRUNCATION_PROBE_RATIO }),
  )
  if (rejection || client.lastInputTokens === undefined) return 'inconclusive'
  if (client.lastInputTokens <= value * TRUNCATED_USAGE_RATIO) return { fact, value, source }
  client.options.limits.options.scope.recordUntruncatedTokens(client.lastInputTokens)
  return 'disproved'
}

async function testLimit(client: ProbeClient, measure: Measure, limit: StoredLimit): Promise<RevalidationResult> {
  const { history, limits } = client.options
  const attemptCount = limits.options.scope.isUnreliable ? UNRELIABLE_ATTEMPT_COUNT : ATTEMPT_COUNT
  const isRejected = async (size: number): Promise<boolean> =>
    (await sendSizeProbe(client, { [measure]: size }, attemptCount))?.measure === measure

  let { value, source, passed } = limit
  let failed = limit.failed ?? Math.ceil(value * PRECISE_BOUNDS_RATIO)
  const failure = await sendSizeProbe(client, { [measure]: failed }, attemptCount)
  if (failure === undefined) return 'disproved'
  if (await client.send(buildControlFor(history, measure), { attemptCount, isControl: true })) return 'inconclusive'
  if (failure.measure !== measure) return 'disproved'

  // A diagnosis that ran out of rejections left the value far below the real limit.
  for (let count = 0; count < MAX_SEARCH_PROBE_COUNT && failed > value * PRECISE_BOUNDS_RATIO + 1; count++) {
    const midpoint = Math.round(Math.sqrt(value * failed))
    if (await isRejected(midpoint)) {
      failed = midpoint
      if (failed <= value * COARSE_BOUNDS_RATIO) break
    } else {
      value = passed = midpoint
      source = 'tested'
    }
  }
  return { fact: measure, value, source, passed, failed }
}
