// Compares the token estimate with o200k's count on the sessions in ../shared.
import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { measureText } from '../../src/core/tokens/estimate.ts'
import { findSharedData } from '../../test/kit/shared-data.ts'
import { countO200kTokens } from '../../test/kit/true-load.ts'
import { mean } from '../harness/statistics.ts'
import { startTable } from '../harness/table.ts'

const SAMPLE_TOKENS = 8000
/** Matches the sessions to which the weights were fitted. */
const TRAINING_SESSION_PATTERN =
  /notifications|session-warning|tree-view|issue-review|stale-issues|pi-refactor|marshmallow/
const TEXT_FIELDS = new Set(['content', 'text', 'reasoning_content', 'arguments'])

function readTexts(path: string): string[] {
  const texts: string[] = []
  JSON.parse(readFileSync(path, 'utf8'), (key, value: unknown) => {
    if (typeof value === 'string' && TEXT_FIELDS.has(key)) texts.push(value)
    return value
  })
  return texts
}

/** Returns the ratio of estimated to actual tokens for each consecutive sample of `texts`. */
function computeSampleRatios(texts: readonly string[]): number[] {
  const ratios: number[] = []
  let estimatedTokens = 0
  let actualTokens = 0
  for (const text of texts) {
    estimatedTokens += measureText(text).tokens
    actualTokens += countO200kTokens(text)
    if (actualTokens < SAMPLE_TOKENS) continue
    ratios.push(estimatedTokens / actualTokens)
    estimatedTokens = actualTokens = 0
  }
  return ratios
}

export function measureEstimateAccuracy(): void {
  const directory = findSharedData('transcripts/openai')
  if (directory === undefined) return
  const ratios = readdirSync(directory)
    .filter((fileName) => !TRAINING_SESSION_PATTERN.test(fileName))
    .flatMap((fileName) => computeSampleRatios(readTexts(join(directory, fileName))))
  const printRow = startTable('Token estimate against o200k', ['Samples', 'Minimum', 'Mean', 'Maximum'])
  printRow(ratios.length, Math.min(...ratios), mean(ratios), Math.max(...ratios))
}
