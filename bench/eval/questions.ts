import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import type { Body } from '../../test/kit/wire-messages.ts'

export interface Question {
  readonly id: string
  readonly transcript: string
  /** The request to fit has at least this many messages. */
  readonly messageCount: number
  /** The answer is in this many first messages. */
  readonly sourceMessageCount: number
  readonly question: string
  readonly answer: string
  /** A request has the evidence if it contains one phrase from every group. */
  readonly evidence: readonly (readonly string[])[]
}

/** A recorded session and the questions about it. */
export interface QuestionSet {
  readonly name: string
  readonly body: Body
  readonly questions: readonly Question[]
}

const readText = (path: string): string => new TextDecoder().decode(readFileSync(path))

export function readQuestionSets(questionsPath: string, transcriptDirectory: string): QuestionSet[] {
  const lines = readText(questionsPath)
    .split('\n')
    .filter((line) => line.trim() !== '')
  const questions = lines.map((line) => JSON.parse(line) as Question)
  return [...Map.groupBy(questions, ({ transcript }) => transcript)].map(([transcript, questions]) => ({
    name: transcript.replaceAll('/', '-'),
    body: JSON.parse(readText(join(transcriptDirectory, `${transcript}.json`))),
    questions,
  }))
}
