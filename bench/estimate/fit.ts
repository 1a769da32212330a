// Usage: node bench/estimate/fit.ts DIRECTORY
// Fits the token estimate to o200k on the texts in DIRECTORY with AdaGrad, and rewrites src/core/tokens/weights.ts.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import {
  buildCharacterTraits,
  buildTransitions,
  CLASS_COUNT,
  COST_SHIFT,
  GLYPH_COUNT,
  GLYPH_SHIFT,
  INITIAL_STATE,
  STATE_COUNT,
  UNITS_PER_TOKEN,
  WEIGHT_OFFSET,
} from '../../src/core/tokens/tables.ts'
import { countO200kTokens } from '../../test/kit/true-load.ts'

/** The target ratio of estimated to actual tokens. Underestimating is the worse error. */
const TARGET_RATIO = 1.06
const MAX_TARGET_RATIO = 1.4
const SAMPLE_LENGTH = 600
const EPOCH_COUNT = 60
const INITIAL_LEARNING_RATE = 0.12
/** High, because a weight that no sample uses keeps it. */
const INITIAL_WEIGHT = 0.3
/** The weights of transitions come first, then those of glyph pairs. */
const FIRST_PAIR_INDEX = STATE_COUNT * CLASS_COUNT
/** The largest weight that encodes as printable ASCII. */
const MAX_WEIGHT = (126 - WEIGHT_OFFSET) / UNITS_PER_TOKEN

const [textDirectory] = process.argv.slice(2)
if (textDirectory === undefined) {
  console.error('Usage: node bench/estimate/fit.ts DIRECTORY')
  process.exit(2)
}

const singleTokenCharacters = Array.from({ length: 0x10000 - 0x80 }, (_, index) => String.fromCharCode(index + 0x80))
  .filter((character) => character.isWellFormed() && countO200kTokens(character) === 1)
  .join('')
const characterTraits = buildCharacterTraits(singleTokenCharacters)
const transitions = buildTransitions()

const clamp = (value: number, minimum: number, maximum: number): number => Math.max(minimum, Math.min(maximum, value))
const toUnits = (weight: number): number => Math.round(weight * UNITS_PER_TOKEN)
const getGlyph = (code: number): number => (characterTraits[code]! >> GLYPH_SHIFT) & (GLYPH_COUNT - 1)

/** Returns the weights that `measureText` sums for `text`, the count of each, and the cost that is not fitted. */
function createSample(text: string) {
  const countsByIndex = new Map<number, number>()
  let fixedTokens = 0
  let state = INITIAL_STATE * CLASS_COUNT
  let previousGlyph = GLYPH_COUNT - 1
  for (let offset = 0; offset < text.length; offset++) {
    const code = text.charCodeAt(offset)
    const transitionIndex = state + (characterTraits[code]! & (CLASS_COUNT - 1))
    const glyph = getGlyph(code)
    for (const index of [transitionIndex, FIRST_PAIR_INDEX + previousGlyph * GLYPH_COUNT + glyph])
      countsByIndex.set(index, (countsByIndex.get(index) ?? 0) + 1)
    fixedTokens += (characterTraits[code]! >> COST_SHIFT) / UNITS_PER_TOKEN
    state = transitions[transitionIndex]!
    previousGlyph = glyph
  }
  const indices = Uint16Array.from(countsByIndex.keys())
  return {
    indices,
    counts: Uint16Array.from(countsByIndex.values()),
    fixedTokens,
    actualTokens: countO200kTokens(text),
  }
}

function trainWeights(directory: string): Float64Array {
  const files = readdirSync(directory).map((fileName) => {
    const texts = readFileSync(join(directory, fileName), 'utf8').match(new RegExp(`[^]{1,${SAMPLE_LENGTH}}`, 'gu'))
    return { samples: (texts ?? []).map(createSample), targetRatio: TARGET_RATIO, estimatedTokens: 0, actualTokens: 0 }
  })
  const shuffledSamples = files
    .flatMap((file) =>
      file.samples.map((sample, index) => ({
        file,
        sample,
        sortKey: (((index + 0.5) / file.samples.length) * 997) % 1,
      })),
    )
    .sort((left, right) => left.sortKey - right.sortKey)

  const weights = new Float64Array(FIRST_PAIR_INDEX + GLYPH_COUNT * GLYPH_COUNT).fill(INITIAL_WEIGHT)
  const squaredGradientSums = new Float64Array(weights.length).fill(1e-3)
  // A transition from a state to itself can repeat without bound, so its weight must be positive.
  const minWeights = weights.map((_, index) =>
    transitions[index] === index - (index % CLASS_COUNT) ? 1 / UNITS_PER_TOKEN : 0,
  )
  for (let epoch = 0; epoch < EPOCH_COUNT; epoch++) {
    const learningRate = INITIAL_LEARNING_RATE * (1 - epoch / EPOCH_COUNT)
    for (const { file, sample } of shuffledSamples) {
      const { indices, counts, fixedTokens, actualTokens } = sample
      const estimate = indices.reduce(
        (total, index, position) => total + weights[index]! * counts[position]!,
        fixedTokens,
      )
      file.estimatedTokens += estimate
      file.actualTokens += actualTokens
      const error = clamp((estimate - actualTokens * file.targetRatio) / (actualTokens + 20), -0.4, 0.12)
      indices.forEach((index, position) => {
        const gradient = (error * counts[position]! * 10) / Math.sqrt(actualTokens + 20)
        squaredGradientSums[index]! += gradient * gradient
        const update = (learningRate * gradient) / Math.sqrt(squaredGradientSums[index]!)
        weights[index] = clamp(weights[index]! - update, minWeights[index]!, MAX_WEIGHT)
      })
    }
    // Raise the target of each file that is underestimated.
    for (const file of files) {
      const shortfall = TARGET_RATIO - 0.01 - file.estimatedTokens / file.actualTokens
      file.targetRatio = clamp(file.targetRatio + 0.5 * shortfall, TARGET_RATIO, MAX_TARGET_RATIO)
      file.estimatedTokens = file.actualTokens = 0
    }
  }
  return weights
}

/** A run of one character multiplies the error of a single weight, so each is raised until the run is not underestimated. */
function raiseRepetitionWeights(weights: Float64Array): void {
  for (let code = 0; code < 0x80; code++) {
    const { indices, counts, fixedTokens, actualTokens } = createSample(String.fromCharCode(code).repeat(SAMPLE_LENGTH))
    const pairIndex = FIRST_PAIR_INDEX + getGlyph(code) * (GLYPH_COUNT + 1)
    const sumUnits = (): number =>
      indices.reduce((total, index, position) => total + toUnits(weights[index]!) * counts[position]!, 0)
    while (fixedTokens + sumUnits() / UNITS_PER_TOKEN < actualTokens * 1.01) weights[pairIndex]! += 1 / UNITS_PER_TOKEN
  }
}

const encodeWeights = (weights: Float64Array): string =>
  JSON.stringify(String.fromCharCode(...weights.map((weight) => WEIGHT_OFFSET + toUnits(weight))))
const escapeCharacter = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`

const weights = trainWeights(textDirectory)
raiseRepetitionWeights(weights)
writeFileSync(
  new URL('../../src/core/tokens/weights.ts', import.meta.url),
  `// Written by bench/estimate/fit.ts.
import type { Weights } from './tables.ts'

export const WEIGHTS: Weights = {
  transitions: ${encodeWeights(weights.subarray(0, FIRST_PAIR_INDEX))},
  pairs: ${encodeWeights(weights.subarray(FIRST_PAIR_INDEX))},
  singleTokenCharacters: '${singleTokenCharacters.replace(/[^\p{Lo}\p{Ll}\p{Lu}]|[\u0590-\u08ff]/gu, escapeCharacter)}',
}
`,
)
