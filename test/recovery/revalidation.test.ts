import { expect, test } from 'vitest'
import { getLimitsDirectory, writeStoredLimit } from '../../src/limits/store.ts'
import { createStoredLimit } from '../../src/limits/stored-limit.ts'
import {
  createError,
  createMessages,
  createOpaqueError,
  createProvider,
  listStoredLimits,
  MINUTE_MS,
  rejectAboveMessageCount,
  useFakeClock,
} from './mock-provider.ts'

async function learnMessageLimit() {
  const advanceClock = useFakeClock()
  const provider = createProvider(rejectAboveMessageCount(60))
  for (const count of [59, 61]) await provider.send(createMessages(count))
  provider.requests.length = 0
  return { provider, advanceClock }
}

/** Stores a limit as release 0.1.0 did: for the whole route, for 7 days. */
function storeUnscopedLimit(observation, ageMs) {
  const options = { route: '127.0.0.1/v1/model', now: Date.now() - ageMs, lifetimeMs: 7 * 24 * 60 * MINUTE_MS }
  writeStoredLimit(
    getLimitsDirectory(),
    createStoredLimit({ fact: 'messages', source: 'tested', ...observation }, options),
  )
}

test('an inferred limit is dropped after 15 minutes if a larger request is accepted', async () => {
  const { provider, advanceClock } = await learnMessageLimit()
  provider.respond = () => undefined
  advanceClock(15 * MINUTE_MS - 1)
  await provider.send(createMessages(101))
  expect(provider.getLastRequest().messages.length).toBeLessThan(60)
  advanceClock(1)
  await provider.send(createMessages(101))
  expect([provider.getLastRequest().messages.length, listStoredLimits()]).toEqual([101, []])
})

test('a real limit is renewed for four times as long each time, and the fitted request stays the same', async () => {
  const { provider, advanceClock } = await learnMessageLimit()
  const revalidationMinutes = []
  for (let minutes = 15; minutes <= 360; minutes += 15) {
    advanceClock(15 * MINUTE_MS)
    provider.restart()
    const probeCount = provider.listProbes().length
    await provider.send(createMessages(101))
    if (provider.listProbes().length > probeCount) revalidationMinutes.push(minutes)
  }
  expect(revalidationMinutes).toEqual([15, 75, 315])
  expect(new Set(provider.requests.filter(({ isProbe }) => !isProbe).map(({ text }) => text)).size).toBe(1)
})

test('a limit that causes no edit is not revalidated', async () => {
  const { provider, advanceClock } = await learnMessageLimit()
  advanceClock(60 * MINUTE_MS)
  await provider.send(createMessages(41))
  expect(provider.listProbes()).toEqual([])
})

test.each([
  ['a rate limit', () => createError('Too many requests', 429)],
  ['an outage', createOpaqueError],
])('%s during revalidation does not renew the limit', async (_, respond) => {
  const { provider, advanceClock } = await learnMessageLimit()
  provider.respond = respond
  advanceClock(15 * MINUTE_MS)
  await provider.send(createMessages(101))
  expect(listStoredLimits()).toEqual([])
})

test('revalidation raises a limit that is far below the real one', async () => {
  storeUnscopedLimit({ value: 20, failed: 400 }, 60 * MINUTE_MS)
  await createProvider(rejectAboveMessageCount(200)).send(createMessages(301))
  const { value } = listStoredLimits().find(({ scope }) => scope)
  expect(value).toBeGreaterThan(200 / 1.5)
  expect(value).toBeLessThanOrEqual(200)
})

test.each([
  ['before its first edit, if it is older than 15 minutes', 60 * MINUTE_MS, 0],
  ['after 16 edits, if it is new', 0, 16],
])('a false limit that release 0.1.0 stored is dropped %s', async (_, ageMs, editCount) => {
  storeUnscopedLimit({ value: 9, failed: 11 }, ageMs)
  const provider = createProvider(() => undefined)
  for (let index = 0; index < 20; index++) await provider.send(createMessages(41))
  expect(provider.requests.filter(({ isProbe, messages }) => !isProbe && messages.length < 41)).toHaveLength(editCount)
  expect(listStoredLimits()).toEqual([])
})

test.each(['stated', 'probed'])('a %s limit without a scope applies to every key, without probes', async (source) => {
  storeUnscopedLimit({ value: 20, source }, 60 * MINUTE_MS)
  const provider = createProvider(rejectAboveMessageCount(20))
  for (const key of ['one', 'two']) await provider.send(createMessages(41), { headers: { 'x-api-key': key } })
  expect(provider.requests.map(({ status }) => status)).toEqual([200, 200])
})

test.each([
  ['another key', { 'x-api-key': 'secret-two' }, true],
  ['another beta flag', { 'anthropic-beta': 'a, context-1m' }, true],
  ['another backend', { 'helicone-target-url': 'http://127.0.0.1/large' }, true],
  ['the same flags in another order', { 'anthropic-beta': 'b,a', 'x-request-id': '2' }, false],
])('a stated window and a request with %s', async (_, otherHeaders, isSeparate) => {
  const headers = { 'x-api-key': 'secret-one', 'anthropic-beta': 'a, b' }
  const provider = createProvider(({ tokens }) =>
    tokens > 6000 ? createError(`prompt is too long: ${tokens} tokens > 6000 maximum`) : undefined,
  )
  await provider.send(createMessages(41, 200), { headers })
  provider.respond = () => undefined
  await provider.send(createMessages(41, 200), { headers: { ...headers, ...otherHeaders } })
  expect(provider.getLastRequest().messages.length === 41).toBe(isSeparate)
  expect(JSON.stringify(listStoredLimits())).not.toContain('secret')
})

test('an invalid max_tokens is diagnosed as such while an estimated message limit is untested', async () => {
  storeUnscopedLimit({ value: 100, source: 'guessed' }, 0)
  const provider = createProvider(({ body }) => (body.max_tokens > 8192 ? createOpaqueError() : undefined))
  expect(await provider.send(createMessages(41, 500, 'secret'), { max_tokens: 128_000 })).toBe(400)
  expect(provider.listProbes().filter(({ text }) => text.includes('secret'))).toHaveLength(0)
})

test.each([
  ['another beta flag', { anthropic_beta: ['a', 'b', 'context-1m'] }, true],
  ['another provider', { provider: { only: ['large'], sort: 'price' } }, true],
  ['a fallback model', { models: ['large'] }, true],
  ['a nested window', { options: { num_ctx: 64_000 } }, true],
  ['another order', { anthropic_beta: ['b', 'a'], provider: { sort: 'price', only: ['small'] } }, false],
  ['other sampling parameters', { temperature: 0, metadata: { id: '2' }, options: { seed: 2 } }, false],
])('a stated window and a body with %s', async (_, otherFields, isSeparate) => {
  const fields = { anthropic_beta: ['a', 'b'], provider: { only: ['small'], sort: 'price' } }
  const provider = createProvider(({ tokens }) =>
    tokens > 6000 ? createError(`prompt is too long: ${tokens} tokens > 6000 maximum`) : undefined,
  )
  await provider.send(createMessages(41, 200), fields)
  provider.respond = () => undefined
  await provider.send(createMessages(41, 200), { ...fields, ...otherFields })
  expect(provider.getLastRequest().messages.length === 41).toBe(isSeparate)
})
