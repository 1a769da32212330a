// The judged score: a reader answers from a checkpoint alone, and a grader scores the answers without knowing the methods.
import { hash } from 'node:crypto'
import { countO200kTokens } from '../../test/kit/true-load.ts'
import { mean } from '../harness/statistics.ts'
import { createCheckpoints, METHOD_NAMES } from './checkpoints.ts'
import type { AskModel } from './model.ts'
import type { Question, QuestionSet } from './questions.ts'

export interface JudgedScore {
  readonly method: string
  /** From 0 to 1. */
  readonly score: number
  readonly checkpointTokens: readonly number[]
}

const formatReaderPrompt = (checkpoint: string, questions: readonly Question[]): string =>
  `This is all that remains of an agent's earlier conversation:\n\n<record>\n${checkpoint}\n</record>\n\n` +
  'Answer each question from the record alone, briefly and specifically. If the record does not say, answer "unknown". ' +
  'Reply with one JSON array of strings, one for each question, in order.\n\n' +
  questions.map(({ question }, index) => `${index + 1}. ${question}`).join('\n')

const formatGraderPrompt = (questions: readonly Question[], answerLists: readonly (readonly string[])[]): string =>
  'Grade each candidate answer against the reference: 1 if it has the substance of the reference, 0.5 if it has part of ' +
  'it, and 0 if it is wrong or unknown. Reply with one JSON array that has, for each question in order, an array of the ' +
  "candidates' grades in order.\n\n" +
  questions
    .map(({ question, answer }, index) =>
      [
        `${index + 1}. ${question}`,
        `Reference: ${answer}`,
        ...answerLists[index]!.map((text) => `Candidate: ${text}`),
      ].join('\n'),
    )
    .join('\n\n')

function parseArray<Item>(name: string, text: string, expectedLength: number): Item[] {
  const items: Item[] = JSON.parse(text.slice(text.indexOf('['), text.lastIndexOf(']') + 1))
  if (items.length !== expectedLength)
    throw new Error(`the answer to ${name} has ${items.length} items, not ${expectedLength}`)
  return items
}

/** A reproducible order of the methods that differs from question to question. */
const shuffleMethods = (seed: string): number[] =>
  [...METHOD_NAMES.keys()].sort((a, b) => (hash('sha256', seed + a) < hash('sha256', seed + b) ? -1 : 1))

/** Returns the grades by method, or undefined while an answer of the model is missing. */
async function gradeQuestionSet(
  set: QuestionSet,
  checkpoints: readonly (string | undefined)[],
  askModel: AskModel,
): Promise<number[][] | undefined> {
  const { name, questions } = set
  const answers: string[][] = []
  for (const [index, checkpoint] of checkpoints.entries()) {
    const promptName = `read-${name}-${index}`
    const text =
      checkpoint === undefined ? undefined : await askModel(promptName, formatReaderPrompt(checkpoint, questions))
    if (text !== undefined) answers.push(parseArray(promptName, text, questions.length))
  }
  if (answers.length < METHOD_NAMES.length) return undefined
  const orders = questions.map(({ id }) => shuffleMethods(id))
  const answerLists = orders.map((order, index) => order.map((method) => answers[method]![index]!))
  const text = await askModel(`grade-${name}`, formatGraderPrompt(questions, answerLists))
  if (text === undefined) return undefined
  const grades = parseArray<number[]>(`grade-${name}`, text, questions.length)
  if (grades.some((row) => row.length !== METHOD_NAMES.length || row.some((grade) => ![0, 0.5, 1].includes(grade))))
    throw new Error(
      `the answer to grade-${name} must have ${METHOD_NAMES.length} grades of 0, 0.5 or 1 for each question`,
    )
  return METHOD_NAMES.map((_, method) => orders.map((order, index) => grades[index]![order.indexOf(method)]!))
}

/** Returns undefined while an answer of the model is missing. */
export async function scoreJudged(
  sets: readonly QuestionSet[],
  askModel: AskModel,
): Promise<JudgedScore[] | undefined> {
  const results = []
  for (const set of sets) {
    const checkpoints = await createCheckpoints(set, askModel)
    results.push({ checkpoints, grades: await gradeQuestionSet(set, checkpoints, askModel) })
  }
  if (results.some(({ grades }) => grades === undefined)) return undefined
  return METHOD_NAMES.map((method, index) => {
    const grades = results.flatMap(({ grades }) => grades![index]!)
    const checkpointTokens = results.map(({ checkpoints }) => countO200kTokens(checkpoints[index]!))
    return { method, score: mean(grades), checkpointTokens }
  })
}
