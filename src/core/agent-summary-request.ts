// Recognizes the request in which an agent sends its whole session, as one user message, to have it summarized.
import { SUMMARY_REQUESTS, TRANSCRIPT_END, TRANSCRIPT_RECORD_START, TRANSCRIPT_START } from './agent-markers.ts'
import { scoreError, splitSegments } from './excerpt.ts'
import type { MixedText } from './history.ts'

/** The score of a record's text, by its label. `scoreError` returns 0 to 2. */
const SCORE_BY_LABEL = [
  ['[User]: ', 4],
  ['[Assistant]: ', 3],
] as const

/** Returns the spans of an agent's summary request, whose transcript counts as history, or undefined for other text. */
export function splitAgentSummaryRequest(text: string): MixedText['spans'] | undefined {
  for (const { prefix, suffixes } of SUMMARY_REQUESTS) {
    if (!text.startsWith(prefix + TRANSCRIPT_START)) continue
    const endIndex = Math.max(...suffixes.map((suffix) => text.lastIndexOf(`${TRANSCRIPT_END}\n\n${suffix}`)))
    const startIndex = prefix.length + TRANSCRIPT_START.length
    if (endIndex < startIndex) continue
    return [
      { text: text.slice(0, startIndex), isInjected: false },
      { text: text.slice(startIndex, endIndex), isInjected: true, isTranscript: true },
      { text: text.slice(endIndex), isInjected: false },
    ]
  }
  return undefined
}

/** Returns a scoring function for the segments of `transcript`: user text first, then assistant text, then errors. */
export function createTranscriptScorer(transcript: string): (segment: string) => number {
  const scores = new Map<string, number>()
  for (const record of transcript.split(TRANSCRIPT_RECORD_START)) {
    const score = SCORE_BY_LABEL.find(([label]) => record.startsWith(label))?.[1]
    if (score === undefined) continue
    for (const segment of splitSegments(record))
      if (/[\p{L}\p{N}]/u.test(segment)) scores.set(segment, Math.max(score, scores.get(segment) ?? 0))
  }
  return (segment) => scores.get(segment) ?? scoreError(segment)
}
