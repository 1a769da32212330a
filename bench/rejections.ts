// Scores `classifyRejection` on the recorded provider errors in ../shared.
import { readFileSync } from 'node:fs'
import { classifyRejection, type Classification } from '../src/index.ts'
import { findSharedData } from '../test/kit/shared-data.ts'
import { startTable } from './harness/table.ts'

interface LabelledRejection {
  readonly id: string
  readonly status: number | null
  readonly body: string
  readonly kind: string
  readonly limit: number | null
  readonly used: number | null
}

const SIZE_KINDS = new Set(['tokens', 'messages', 'bytes', 'images'])

const ERROR_PREDICATES: Record<string, (expected: LabelledRejection, actual: Classification) => boolean> = {
  'Wrong kind': (expected, actual) => actual.kind !== expected.kind,
  'False size error': (expected, actual) => SIZE_KINDS.has(actual.kind) && !SIZE_KINDS.has(expected.kind),
  'Wrong limit': (expected, actual) => (actual.limit ?? null) !== expected.limit,
  'Wrong size': (expected, actual) => (actual.used ?? null) !== expected.used,
}

export function scoreClassifier(): void {
  const path = findSharedData('rejections/rejections.jsonl')
  if (path === undefined) return
  const lines = readFileSync(path, 'utf8').trim().split('\n')
  const rejections = lines.map((line): LabelledRejection => JSON.parse(line))
  const errorCounts = Object.values(ERROR_PREDICATES).map(
    (isError) => rejections.filter((rejection) => isError(rejection, classifyRejection(rejection))).length,
  )
  startTable('Rejections', ['Recorded errors', ...Object.keys(ERROR_PREDICATES)])(rejections.length, ...errorCounts)
}
