// Samples seeded sessions and fits each of their requests, so that several properties can share one run.
import * as fc from 'fast-check'
import { createCompactor, IrreducibleError } from '../../src/index.ts'
import { APIS } from '../kit/wire-messages.ts'
import { conversationArbitrary, createRequests, MAX_OUTPUT_TOKENS, settingsArbitrary } from './conversations.ts'

const SEED = Number(process.env.SEED ?? 1)
export const SESSION_COUNT = Number(process.env.RUNS ?? 8)

/** Every wire format, with and without the recall tool. Each gets its own seed. */
export const CONFIGURATIONS = APIS.flatMap((api) => [false, true].map((offersRecall) => ({ api, offersRecall }))).map(
  (configuration, index) => ({ ...configuration, seed: SEED * 100 + index }),
)

function deepFreeze(value) {
  if (typeof value === 'object' && value !== null && !Object.isFrozen(value))
    Object.values(Object.freeze(value)).forEach(deepFreeze)
  return value
}

const sessionArbitrary = fc.record({
  conversation: fc.noBias(conversationArbitrary),
  settings: fc.noBias(settingsArbitrary),
})

export const sampleSessions = async ({ api, offersRecall, seed }, count = SESSION_COUNT) =>
  (await fc.sample(sessionArbitrary, { seed, numRuns: count })).map(({ conversation, settings }, sessionIndex) => ({
    settings,
    requests: createRequests(api, conversation, { offersRecall }).map((request, index) => ({
      ...request,
      body: deepFreeze(request.body),
      label: `seed ${seed}, session ${sessionIndex}, request ${index}, ${JSON.stringify(settings)}`,
    })),
  }))

export const getLimits = ({
  contextWindow = Infinity,
  maxMessages = 1600,
  maxBytes = Infinity,
  maxImages = Infinity,
}) => ({
  tokens: contextWindow - MAX_OUTPUT_TOKENS,
  messages: maxMessages,
  bytes: maxBytes,
  images: maxImages,
})

/** Resolves to `{ body, report }`, or to `{ error }` if the request is irreducible. */
export const tryFit = (compactor, body) =>
  compactor.fit(body).catch((error) => (error instanceof IrreducibleError ? { error } : Promise.reject(error)))

/** Fits the requests of one session in order. Each step has the request's expectations, `original`, and the outcome. */
export async function fitSession({ settings, requests }, options = {}) {
  const compactor = createCompactor({ ...settings, ...options })
  const steps = []
  for (const { body: original, ...expectations } of requests)
    steps.push({ ...expectations, original, settings, compactor, ...(await tryFit(compactor, original)) })
  return steps
}
