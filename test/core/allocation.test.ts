import { expect, test } from 'vitest'
import { ZERO_LOAD } from '../../src/core/load.ts'
import { allocateBudget } from '../../src/core/planner/allocation.ts'

const PINNED_TOKENS = 1000

function allocate(window, retainTokens = undefined) {
  const limit = { tokens: window, messages: Infinity, bytes: Infinity, images: Infinity }
  const budget = { limit, threshold: { ...limit, tokens: window * 0.8 }, minShadowedTokens: 0, retainTokens }
  const { threshold, target, tail, checkpoint } = allocateBudget({ ...ZERO_LOAD, tokens: PINNED_TOKENS }, budget)
  const freedRatio = (threshold.tokens - target.tokens) / (threshold.tokens - PINNED_TOKENS)
  return { freedRatio, tailTokens: tail.tokens, checkpointTokens: checkpoint.tokens }
}

test.each([
  [4000, 0.4],
  [32_000, 0.28],
  [128_000, 0.6],
  [1_000_000, 0.8],
])('a compaction in a window of %i frees at least %d of the available budget', (window, ratio) => {
  expect(allocate(window).freedRatio).toBeGreaterThanOrEqual(ratio)
})

test('retainTokens sets the tail, and the checkpoint gives way so that a compaction still frees tokens', () => {
  expect(allocate(128_000, 30_000).tailTokens).toBe(30_000)
  expect(allocate(32_000, 25_000).freedRatio).toBeGreaterThan(0.1)
})

test('without a token limit, the checkpoint is still bounded', () => {
  expect(allocate(Infinity).checkpointTokens).toBe(40_000)
})
