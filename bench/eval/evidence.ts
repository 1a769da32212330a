// The evidence score: the fraction of questions whose evidence phrases are in the fitted request. It needs no model.
import { createCompactor, IrreducibleError, recallTool, type Report } from '../../src/index.ts'
import { measureTrueLoad } from '../../test/kit/true-load.ts'
import type { Body } from '../../test/kit/wire-messages.ts'
import { detectApi } from '../inputs/recorded.ts'
import type { Question, QuestionSet } from './questions.ts'

export interface EvidenceOptions {
  readonly contextWindow: number
  /** Whether the request offers the recall tool, as it does in DSH. */
  readonly offersRecall?: boolean
  /** The request that is scored is the first with at least this many folds behind it. Default: 1. */
  readonly foldCount?: number
}

export interface FoldedRequest {
  readonly request: Body
  readonly body: Body
  readonly report: Report
}

/** Replays the session, and returns the first request from the questions' `messageCount` on that has been folded. */
export async function findFoldedRequest(
  { body, questions }: QuestionSet,
  { contextWindow, offersRecall, foldCount = 1 }: EvidenceOptions,
): Promise<FoldedRequest | undefined> {
  const compactor = createCompactor({ contextWindow })
  const tools = offersRecall ? [...(body.tools ?? []), recallTool[detectApi(body)]] : body.tools
  const { messageCount } = questions[0]!
  const foldedCounts = new Set<number>()
  for (let end = foldCount > 1 ? 2 : messageCount; end <= body.messages.length; end++) {
    if (end !== messageCount && end < body.messages.length && body.messages[end].role !== 'assistant') continue
    const request = { ...body, tools, messages: body.messages.slice(0, end) }
    try {
      const { body: fitted, report } = await compactor.fit(request)
      if (report.folded > 0) foldedCounts.add(report.folded)
      // With recall, masking can replace a fold.
      const isCompacted = foldedCounts.size >= foldCount || (offersRecall && report.changed)
      if (end >= messageCount && isCompacted) return { request, body: fitted, report }
    } catch (error) {
      if (!(error instanceof IrreducibleError)) throw error
    }
  }
  return undefined
}

const normalize = (text: string): string => text.toLowerCase().replace(/[*>`]/g, '').replace(/\s+/g, ' ')

/** Concatenates the strings in `value`. Tool arguments count both as JSON and decoded. */
function extractText(value: unknown, key?: string): string {
  if (typeof value === 'object' && value !== null)
    return Object.entries(value)
      .map(([name, item]) => extractText(item, name))
      .join('\n')
  if (typeof value !== 'string') return ''
  try {
    return key === 'arguments' ? `${value}\n${extractText(JSON.parse(value))}` : value
  } catch {
    return value
  }
}

/** Returns the questions whose evidence is not in `body`. */
export function findMissedQuestions(questions: readonly Question[], body: Body): Question[] {
  const text = normalize(extractText(body))
  const hasEvidence = ({ evidence }: Question): boolean =>
    evidence.every((phrases) => phrases.some((phrase) => text.includes(normalize(phrase))))
  return questions.filter((question) => !hasEvidence(question))
}

export interface EvidenceScore {
  readonly questionCount: number
  readonly missed: readonly Question[]
  readonly requestTokens: readonly number[]
}

/** Scores the sessions that are long enough for the configuration. */
export async function scoreEvidence(
  sets: readonly QuestionSet[],
  configuration: EvidenceOptions,
): Promise<EvidenceScore> {
  const missed: Question[] = []
  const requestTokens: number[] = []
  let questionCount = 0
  for (const set of sets) {
    const folded = await findFoldedRequest(set, configuration)
    if (folded === undefined) continue
    questionCount += set.questions.length
    missed.push(...findMissedQuestions(set.questions, folded.body))
    requestTokens.push(measureTrueLoad(detectApi(set.body), folded.body).tokens)
  }
  return { questionCount, missed, requestTokens }
}
