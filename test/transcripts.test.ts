import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { createCompactor, IrreducibleError } from '../src/index.ts'
import { findSharedData } from './kit/shared-data.ts'
import { countLoad, countO200kTokens } from './kit/true-load.ts'
import { findViolations } from './kit/wire-rules.ts'

const transcriptDirectory = findSharedData('transcripts')

const TRANSCRIPTS = Object.entries({ openai: 'chat', anthropic: 'anthropic' }).flatMap(([subdirectory, api]) =>
  transcriptDirectory
    ? readdirSync(join(transcriptDirectory, subdirectory)).map((name) => [`${subdirectory}/${name}`, api])
    : [],
)

const LIMITS = [
  ['tokens', 16_000, { contextWindow: 16_000 }],
  ['messages', 40, { maxMessages: 40 }],
  ['bytes', 60_000, { maxBytes: 60_000 }],
]

/** Returns the request with only the system prompt, the tools and the newest user text. */
function getPinnedContent(request) {
  const hasUserText = ({ role, content }) =>
    role === 'user' && (typeof content === 'string' || content.some((part) => part.type === 'text'))
  return {
    ...request,
    messages: [...request.messages.filter(({ role }) => role === 'system'), request.messages.findLast(hasUserText)],
  }
}

/** Computes only the measure under test, since each takes a pass over the body. */
const measureBody = (api, body, measure) =>
  measure === 'bytes'
    ? Buffer.byteLength(JSON.stringify(body))
    : countLoad(api, body, measure === 'tokens' ? countO200kTokens : () => 0)[measure]

describe.skipIf(!transcriptDirectory).each(LIMITS)('under a limit on %s', (measure, limit, settings) => {
  test.each(TRANSCRIPTS)('every request of %s is valid and fits, or is irreducible', async (file, api) => {
    const recorded = JSON.parse(readFileSync(join(transcriptDirectory, file), 'utf8'))
    // `max_tokens` counts against the window, and the recorded value exceeds this one.
    const session = recorded.max_tokens ? { ...recorded, max_tokens: 1000 } : recorded
    const maxLoad = measure === 'tokens' ? limit - (session.max_tokens ?? 0) : limit
    const compactor = createCompactor(settings)
    for (const [endIndex, { role }] of session.messages.entries()) {
      if (role !== 'assistant') continue
      const request = { ...session, messages: session.messages.slice(0, endIndex) }
      const fitted = await compactor.fit(request).catch((error) => error)
      if (fitted instanceof IrreducibleError) {
        // The estimate is conservative, so a pinned load just under the limit may be rejected too.
        expect(
          measureBody(api, getPinnedContent(request), measure),
          `pinned load of request ${endIndex}`,
        ).toBeGreaterThan(maxLoad * 0.85)
        continue
      }
      if (fitted instanceof Error) throw fitted
      expect(findViolations(api, fitted.body), `request ${endIndex}`).toEqual([])
      expect(measureBody(api, fitted.body, measure), `request ${endIndex}`).toBeLessThanOrEqual(maxLoad)
    }
  })
})
