// The soak test's random inputs: routes, steps and provider faults.
import type { Cap } from '../../test/kit/gateway-caps.ts'
import {
  briefSummarizer,
  createErrorReply,
  echoingSummarizer,
  type Reply,
  type Script,
} from '../../test/kit/gateway-script.ts'
import { createReadReply, generateSourceLines } from '../../test/kit/workload.ts'
import type { Random } from './random.ts'

export interface SoakRoute {
  model: { id: string; contextWindow: number; maxTokens: number }
  /** The declared window, and one undeclared limit. */
  caps: Cap[]
}

export function generateRoute({ nextInteger, pickItem }: Random, index: number): SoakRoute {
  const contextWindow = nextInteger(32_000, 160_000)
  const undeclaredCap = pickItem<Cap>([
    { measure: 'messages', limit: nextInteger(50, 300), reply: pickItem(['opaque', 'stated'] as const) },
    { measure: 'bytes', limit: nextInteger(100_000, 300_000), reply: pickItem(['opaque', 'html-413'] as const) },
    {
      measure: 'tokens',
      limit: nextInteger(24_000, contextWindow),
      reply: pickItem(['opaque', 'stated', 'stream-error'] as const),
    },
  ])
  return {
    model: { id: `mock-${index + 1}`, contextWindow, maxTokens: nextInteger(1000, 8000) },
    caps: [undeclaredCap, { measure: 'tokens', limit: contextWindow, countsOutput: true }],
  }
}

export function generateStep({ nextInteger, isOneIn }: Random): Reply {
  if (isOneIn(40)) return createReadReply(nextInteger(300, 900), nextInteger(1, 3))
  if (isOneIn(6)) return createReadReply(nextInteger(1, 5), nextInteger(4, 20))
  return {
    ...createReadReply(nextInteger(1, 60)),
    text: generateSourceLines(nextInteger(0, 40), nextInteger(1, 9000)),
  }
}

export const STEP_FAULTS: Reply[] = [
  createErrorReply(500, 'Internal error'),
  createErrorReply(429, 'Rate limit reached for tokens per minute. Try again in 2s.'),
  createErrorReply(400, 'The request could not be processed.'),
  { text: 'Half of a reply', fault: 'break' },
  {},
]

const SUMMARY_FAULTS: Reply[] = [
  ...STEP_FAULTS,
  { fault: 'hang' },
  { text: 'Half of a summary', reachesOutputLimit: true },
]

export const createUnreliableSummarizer =
  ({ isOneIn, pickItem }: Random): Script =>
  (request) =>
    isOneIn(3) ? pickItem(SUMMARY_FAULTS) : pickItem([briefSummarizer, echoingSummarizer])(request)
