// npm run eval -- [--questions FILE --transcripts DIRECTORY] [--endpoint URL --model NAME | --answers DIRECTORY] [--misses]
// Measures what a reader can still answer after a compaction. The endpoint's key is read from PLIMSOLL_API_KEY.
import { parseArgs } from 'node:util'
import { formatInteger } from '../../src/core/text.ts'
import { findSharedData } from '../../test/kit/shared-data.ts'
import { mean } from '../harness/statistics.ts'
import { JUDGED_WINDOW } from './checkpoints.ts'
import { scoreEvidence, type EvidenceOptions } from './evidence.ts'
import { scoreJudged } from './judged.ts'
import { createEndpointModel, createFileModel } from './model.ts'
import { readQuestionSets } from './questions.ts'

const CONFIGURATIONS: Record<string, EvidenceOptions> = {
  'Window 80,000': { contextWindow: 80_000 },
  'Window 32,000': { contextWindow: 32_000 },
  'Window 80,000, recall offered (DSH)': { contextWindow: 80_000, offersRecall: true },
  'Window 32,000, recall offered (DSH)': { contextWindow: 32_000, offersRecall: true },
  'Window 80,000, after five folds': { contextWindow: 80_000, foldCount: 5 },
  'Window 32,000, after five folds': { contextWindow: 32_000, foldCount: 5 },
}

function exitWithUsageError(message: string): never {
  console.error(message)
  process.exit(2)
}

const STRING_OPTION = { type: 'string' } as const
const { values } = parseArgs({
  options: {
    questions: STRING_OPTION,
    transcripts: STRING_OPTION,
    endpoint: STRING_OPTION,
    model: STRING_OPTION,
    answers: STRING_OPTION,
    misses: { type: 'boolean' },
  },
})
const questionsPath = values.questions ?? findSharedData('evaluation/questions.jsonl')
const transcriptDirectory = values.transcripts ?? findSharedData('transcripts')
if (!questionsPath || !transcriptDirectory) exitWithUsageError('Give --questions FILE and --transcripts DIRECTORY.')
if (Boolean(values.endpoint) !== Boolean(values.model))
  exitWithUsageError('--endpoint and --model must be given together.')
if (values.endpoint && values.answers) exitWithUsageError('Give --endpoint or --answers, not both.')
const sets = readQuestionSets(questionsPath, transcriptDirectory)

const formatScore = (ratio: number): string => `${(100 * ratio).toFixed(1)}%`
const formatMean = (numbers: readonly number[]): string => formatInteger(mean(numbers))

console.log('| Configuration | Questions | Evidence | Mean request, tokens |\n| --- | ---: | ---: | ---: |')
for (const [name, configuration] of Object.entries(CONFIGURATIONS)) {
  const { questionCount, missed, requestTokens } = await scoreEvidence(sets, configuration)
  const cells =
    questionCount === 0
      ? ['no run is long enough', '']
      : [formatScore(1 - missed.length / questionCount), formatMean(requestTokens)]
  console.log(`| ${name} | ${questionCount} | ${cells.join(' | ')} |`)
  if (values.misses) console.error(`Missed: ${missed.map(({ id }) => id).join(' ')}`)
}

const pendingPaths: string[] = []
const askModel = values.endpoint
  ? createEndpointModel(values.endpoint, values.model!, process.env.PLIMSOLL_API_KEY ?? 'none')
  : values.answers && createFileModel(values.answers, pendingPaths)
const scores = askModel ? await scoreJudged(sets, askModel) : undefined
if (scores) {
  console.log(`\n| Window ${formatInteger(JUDGED_WINDOW)} | Judged | Mean checkpoint, tokens |\n| --- | ---: | ---: |`)
  for (const { method, score, checkpointTokens } of scores)
    console.log(`| ${method} | ${formatScore(score)} | ${formatMean(checkpointTokens)} |`)
} else if (askModel) {
  console.log(
    '\nAnswer each NAME.prompt.txt in a fresh context, save the answers as these files, and run this command again:',
  )
  console.log(pendingPaths.join('\n'))
} else console.log('\nFor the judged score, add --endpoint URL --model NAME, or --answers DIRECTORY.')
