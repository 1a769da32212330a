import { expect, test } from 'vitest'
import { computeBudget } from '../../src/config/budget.ts'
import { resolvePolicy } from '../../src/config/policy.ts'
import { parseSettings } from '../../src/config/schema.ts'

test.each([
  [{ maxMesages: 5 }, 'unknown setting "maxMesages"; did you mean "maxMessages"?'],
  [{ 'context-window': 5 }, 'did you mean "contextWindow"?'],
  [{ MAX_BYTES: 5 }, 'did you mean "maxBytes"?'],
  [{ colour: 5 }, /^unknown setting "colour"$/],
  [{ modelPolicies: [{ modle: 'm' }] }, 'unknown setting "modelPolicies[0].modle"; did you mean "model"?'],
  [{ modelPolicies: [{ provider: 'p' }] }, 'modelPolicies[0].model is missing'],
  [{ modelPolicies: [{ model: 'm' }, { model: 'm' }] }, 'a duplicate policy for "m"'],
  [{ modelPolicies: {} }, 'modelPolicies must be a list'],
  [{ maxMessages: -1 }, 'maxMessages must be a non-negative integer, not -1'],
  [{ maxMessages: '150' }, 'not "150"'],
  [{ maxMessages: null }, 'not null'],
  [{ contextWindow: Infinity }, 'contextWindow must be a positive integer'],
  [{ thresholdRatio: 80 }, 'thresholdRatio must be a number above 0 and at most 1'],
  [{ thresholdRatio: NaN }, 'thresholdRatio must be'],
  [
    { retainRatio: 0.5, modelPolicies: [{ model: 'm', thresholdRatio: 0.4 }] },
    'modelPolicies[0]: retainRatio (0.5) must be less',
  ],
  [[], 'must be a mapping'],
])('%j is rejected by key', (settings, message) => {
  expect(() => parseSettings(settings)).toThrow(message)
})

test('a model policy overrides its own keys, and retainTokens replaces retainRatio', () => {
  const settings = parseSettings({
    maxMessages: 100,
    retainRatio: 0.2,
    modelPolicies: [
      { model: 'm', maxBytes: 1 },
      { provider: 'p', model: 'm', maxBytes: 2, retainTokens: 5 },
    ],
  })
  expect(resolvePolicy(settings, 'p', 'm')).toMatchObject({
    maxMessages: 100,
    maxBytes: 2,
    retainTokens: 5,
    retainRatio: undefined,
  })
  expect(resolvePolicy(settings, 'q', 'm')).toMatchObject({ maxBytes: 1, retainRatio: 0.2 })
  expect(resolvePolicy(settings, 'p', 'other')).toMatchObject({ maxBytes: 0 })
})

test.each([
  ['the ratio', { contextWindow: 100_000 }, {}, 80_000, 100_000],
  ['the output and the headroom', { contextWindow: 128_000 }, { output: 32_000 }, 88_000, 96_000],
  ['a quarter of the window for an oversized output', { contextWindow: 32_000 }, { output: 30_000 }, 22_000, 24_000],
  [
    'all of an output that was seen to count',
    { contextWindow: 32_000 },
    { output: 24_000, countedOutput: 24_000 },
    7000,
    8000,
  ],
  ["the provider's count", { contextWindow: 100_000 }, { scale: 2 }, 40_000, 50_000],
  ['a smaller window that was learned', { contextWindow: 100_000 }, { learnedWindow: 10_000 }, 8000, 10_000],
  ['no window', {}, { output: 1000 }, Infinity, Infinity],
])('the token threshold and limit follow %s', (_, settings, inputs, threshold, limit) => {
  const budget = computeBudget(resolvePolicy(settings, undefined, 'm'), inputs)
  expect([budget.threshold.tokens, budget.limit.tokens]).toEqual([threshold, limit])
})
