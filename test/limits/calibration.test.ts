import { describe, expect, test } from 'vitest'
import { TruncationDetector, updateScale } from '../../src/limits/calibration.ts'
import {
  createCompletion,
  createError,
  createMessages,
  createProvider,
  listStoredLimits,
  MINUTE_MS,
  useFakeClock,
} from '../recovery/mock-provider.ts'

test.each([
  ['rises with higher usage', 15_000, 1.551],
  ['falls with clearly lower usage', 7000, 0.711],
  ['stays with slightly lower usage', 9000, 1],
  ['ignores usage that is probably partial', 3000, 1],
])('the scale %s', (_, reportedTokens, expectedScale) => {
  expect(updateScale({ estimatedTokens: 10_000, reportedTokens }, 1, 100_000)).toBe(expectedScale)
})

test('a provider that counts fewer tokens than estimated is sent requests that fill its window', async () => {
  const provider = createProvider(({ tokens }) => createCompletion(Math.round(tokens * 0.6)), { contextWindow: 20_000 })
  for (let count = 11; count <= 111; count += 10) await provider.send(createMessages(count, 200))
  expect(provider.getLastRequest().messages).toHaveLength(111)
  expect(provider.getLastRequest().tokens).toBeGreaterThan(20_000)
})

test('a max_tokens of more than half the window is reserved only once the provider counts it', async () => {
  const provider = createProvider(() => undefined, { contextWindow: 20_000 })
  const send = () => provider.send(createMessages(55, 200), { max_tokens: 12_000 })
  await send()
  expect(provider.getLastRequest().messages).toHaveLength(55)
  provider.respond = ({ tokens }) =>
    tokens > 8000
      ? createError(`input length and max_tokens exceed context limit: ${tokens} + 12000 > 20000`)
      : undefined
  expect([await send(), await send(), provider.listRejected().length]).toEqual([200, 200, 1])
})

describe('TruncationDetector', () => {
  /** Returns the window that 30 requests, each 400 tokens larger than the last, reveal. */
  function detectWindow(report, firstTokens = 1000) {
    const detector = new TruncationDetector()
    return Array.from({ length: 30 }, (_, index) => firstTokens + 400 * index)
      .map((estimatedTokens) =>
        detector.observe({ estimatedTokens, reportedTokens: report(estimatedTokens), pinnedTokens: 0 }),
      )
      .find(({ kind }) => kind === 'truncated')?.window
  }

  test.each([
    ['reaches the window', (tokens) => Math.min(tokens, 4096), 1000, 4096],
    [
      'stays below the window by whole messages',
      (tokens) => (tokens <= 4096 ? tokens : 4050 - (tokens % 700)),
      1000,
      4050,
    ],
    ['is truncated from the first request', () => 4000, 20_000, 4000],
  ])('finds the window if usage %s', (_, report, firstTokens, expectedWindow) => {
    const window = detectWindow(report, firstTokens)
    expect(window).toBeLessThanOrEqual(expectedWindow)
    expect(window).toBeGreaterThan(expectedWindow * 0.9)
  })

  test.each([
    ['is proportionally lower', (tokens) => tokens * 0.55],
    ['covers only uncached input', (tokens) => (tokens === 1000 ? 1000 : 450)],
    ['is a small constant', () => 100],
    ['falls once and then grows again', (tokens) => (tokens < 6000 ? tokens : tokens - 2500)],
  ])('finds none if usage %s', (_, report) => {
    expect(detectWindow(report)).toBeUndefined()
  })
})

test('silent truncation stores a window, which is dropped once the server stops truncating', async () => {
  const advanceClock = useFakeClock()
  const provider = createProvider(({ tokens }) => createCompletion(Math.min(tokens, 4096)))
  for (let count = 1; count <= 61; count += 2) await provider.send(createMessages(count, 150))
  expect(listStoredLimits()[0]).toMatchObject({ fact: 'window', value: 4096, source: 'usage' })
  expect(provider.requests.filter(({ tokens, isProbe }) => tokens > 4096 && !isProbe).length).toBeLessThanOrEqual(5)

  advanceClock(15 * MINUTE_MS)
  await provider.send(createMessages(63, 150))
  expect(provider.getLastRequest().tokens).toBeLessThan(4096)
  provider.respond = ({ tokens }) => createCompletion(tokens)
  advanceClock(60 * MINUTE_MS)
  await provider.send(createMessages(65, 150))
  expect(provider.getLastRequest().messages).toHaveLength(65)
})

test('usage that stalls because the server edits the conversation costs one probe and no edit', async () => {
  const provider = createProvider(({ tokens, isProbe }) => createCompletion(isProbe ? tokens : Math.min(tokens, 4096)))
  for (let count = 1; count <= 61; count += 2) {
    await provider.send(createMessages(count, 150))
    expect(provider.getLastRequest().messages).toHaveLength(count)
  }
  expect([provider.listProbes().length, listStoredLimits()]).toEqual([1, []])
})
