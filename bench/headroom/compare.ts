// Replays recorded sessions through Plimsoll's proxy, through Headroom's, and directly, in front of one mock provider.
import { getRequestPath } from '../../test/http/histories.ts'
import { findSharedData } from '../../test/kit/shared-data.ts'
import { countLoad, countO200kTokens } from '../../test/kit/true-load.ts'
import { getSystemTexts, parseWireMessages, type Api, type Body } from '../../test/kit/wire-messages.ts'
import { findFoldedRequest, findMissedQuestions } from '../eval/evidence.ts'
import { readQuestionSets, type QuestionSet } from '../eval/questions.ts'
import type { BenchmarkContext } from '../harness/context.ts'
import { startMockProvider, startProxy, type Server, type Usage } from '../harness/servers.ts'
import { mean, median, quantile, sum } from '../harness/statistics.ts'
import { formatAgainstGoal, formatPercent, startTable } from '../harness/table.ts'
import { API_TITLES, generateSession, LARGE_MESSAGE_COUNT } from '../inputs/generated.ts'
import { detectApi, findRequestLengths } from '../inputs/recorded.ts'
import { postRequest } from '../programs/post.js'
import { computeInputCost } from '../quality/score.ts'
import { installHeadroom, PYTHON_COMMAND, startHeadroom } from './server.ts'

const CONTEXT_WINDOW = 80_000
const SESSIONS_PER_FORMAT = 2
const MAX_STEPS_PER_SESSION = 200
const LATENCY_RATIO_GOAL = 0.02
const ANTHROPIC_HEADERS = { 'anthropic-version': '2023-06-01', 'x-api-key': 'none' }

/** A request as the provider received it. */
interface ReceivedRequest {
  readonly body: Body
  readonly usage: Usage
  /** The system prompt and each message, without fields that the model does not read, such as `cache_control`. */
  readonly cacheKeys: readonly string[]
  readonly changesPrefix: boolean
  /** The provider's own time, which is not charged to a proxy. */
  readonly processingMs: number
}

interface Sample {
  readonly api: Api
  readonly addedMs: number
  readonly usage: Usage
  readonly changesPrefix: boolean
  /** Only the request on which the session's questions are scored has any. */
  readonly answerableCount: number
}

function inspectRequest(api: Api, json: Buffer, previous: ReceivedRequest | undefined): ReceivedRequest {
  const startTime = performance.now()
  const body = JSON.parse(String(json))
  const cacheKeys = [getSystemTexts(body), ...parseWireMessages(api, body)].map((item) => JSON.stringify(item))
  const previousKeys = previous?.cacheKeys ?? []
  const changedIndex = previousKeys.findIndex((key, index) => key !== cacheKeys[index])
  const sharedKeyCount = changedIndex < 0 ? previousKeys.length : changedIndex
  const countTokens = (messages: Body[]): number => countLoad(api, { ...body, messages }, countO200kTokens).tokens
  const cached = sharedKeyCount === 0 ? 0 : countTokens(body.messages.slice(0, sharedKeyCount - 1))
  const usage = { input: countTokens(body.messages), cached }
  return { body, usage, cacheKeys, changesPrefix: changedIndex >= 0, processingMs: performance.now() - startTime }
}

/** Starts a provider that reports cached tokens, from which Headroom chooses the prefix that it leaves unchanged. */
async function startCachingProvider() {
  let latest: ReceivedRequest | undefined
  const server = await startMockProvider((api, json) => (latest = inspectRequest(api, json, latest)).usage)

  /** Returns a function that sends the requests of one session to `target`, with a cache of its own. */
  function openSession(target: Server, api: Api) {
    let received: ReceivedRequest | undefined
    const url = `${target.origin}/v1${getRequestPath(api)}`
    return async (json: Buffer) => {
      latest = received
      const { elapsedMs } = await postRequest(url, json, api === 'anthropic' ? ANTHROPIC_HEADERS : {})
      if (latest === received) throw new Error(`${url} answered without calling the provider`)
      received = latest!
      return { ...received, latencyMs: elapsedMs - received.processingMs }
    }
  }
  return { ...server, openSession }
}

type Provider = Awaited<ReturnType<typeof startCachingProvider>>

/** Returns the samples of each of `targets`, the first of which must be the provider itself. */
async function replaySession(set: QuestionSet, provider: Provider, targets: readonly Server[]): Promise<Sample[][]> {
  const api = detectApi(set.body)
  const foldedLength = (await findFoldedRequest(set, { contextWindow: CONTEXT_WINDOW }))!.request.messages.length
  const requestLengths = findRequestLengths(set.body).slice(0, MAX_STEPS_PER_SESSION)
  const scoredLength = requestLengths.find((length) => length >= foldedLength)
  const senders = targets.map((target) => provider.openSession(target, api))
  const samplesByTarget = targets.map((): Sample[] => [])
  for (const length of requestLengths) {
    const json = Buffer.from(JSON.stringify({ ...set.body, messages: set.body.messages.slice(0, length) }))
    let directMs: number | undefined
    for (const [index, send] of senders.entries()) {
      const { body, usage, changesPrefix, latencyMs } = await send(json)
      directMs ??= latencyMs
      const answerableCount =
        length === scoredLength ? set.questions.length - findMissedQuestions(set.questions, body).length : 0
      samplesByTarget[index]!.push({ api, addedMs: latencyMs - directMs, usage, changesPrefix, answerableCount })
    }
  }
  return samplesByTarget
}

/** Selects the shortest sessions of each format, to bound the run time. */
function selectQuestionSets(sets: readonly QuestionSet[]): QuestionSet[] {
  const sortedSets = sets.toSorted((left, right) => left.body.messages.length - right.body.messages.length)
  const setsByApi = Map.groupBy(sortedSets, ({ body }) => detectApi(body))
  return [...setsByApi.values()].flatMap((group) => group.slice(0, SESSIONS_PER_FORMAT))
}

function printLatencies(plimsoll: readonly Sample[], headroom: readonly Sample[], coldMs: readonly number[]): void {
  const printRow = startTable('Latency that each proxy adds', ['Request', 'Plimsoll, ms', 'Headroom, ms', 'Ratio'])
  for (const api of ['chat', 'anthropic'] as const) {
    const [ownMs, peerMs] = [plimsoll, headroom].map((samples) =>
      samples.filter((sample) => sample.api === api).map(({ addedMs }) => addedMs),
    )
    const medianRatio = formatAgainstGoal(median(ownMs) / median(peerMs), LATENCY_RATIO_GOAL)
    printRow(`${API_TITLES[api]}, median of ${ownMs.length} steps`, median(ownMs), median(peerMs), medianRatio)
    const [ownTailMs, peerTailMs] = [quantile(ownMs, 0.95), quantile(peerMs, 0.95)]
    printRow(`${API_TITLES[api]}, 95th percentile`, ownTailMs, peerTailMs, ownTailMs / peerTailMs)
  }
  printRow('A new conversation of 3 MB, once', ...coldMs, coldMs[0] / coldMs[1])
}

export async function compareWithHeadroom(context: BenchmarkContext): Promise<void> {
  const questionsPath = findSharedData('evaluation/questions.jsonl')
  const transcriptDirectory = findSharedData('transcripts')
  if (!questionsPath || !transcriptDirectory) return
  if (!installHeadroom()) return console.log(`Skipped: Headroom needs ${PYTHON_COMMAND} on PATH.`)
  const sets = selectQuestionSets(readQuestionSets(questionsPath, transcriptDirectory))

  await using provider = await startCachingProvider()
  await using plimsoll = await startProxy(context, provider, ['--context-window', String(CONTEXT_WINDOW)])
  await using headroom = await startHeadroom(context, provider)
  const targets = [provider, plimsoll, headroom]
  const samplesBySession: Sample[][][] = []
  for (const set of sets) samplesBySession.push(await replaySession(set, provider, targets))
  const samplesByTarget = targets.map((_, index) => samplesBySession.flatMap((samples) => samples[index]!))
  const peakMegabytes = [plimsoll.readPeakMegabytes(), headroom.readPeakMegabytes()]

  const largeJson = Buffer.from(JSON.stringify(generateSession({ messageCount: LARGE_MESSAGE_COUNT })))
  const coldMs: number[] = []
  for (const target of targets) coldMs.push((await provider.openSession(target, 'chat')(largeJson)).latencyMs)
  const addedColdMs = coldMs.slice(1).map((latencyMs) => latencyMs - coldMs[0]!)
  printLatencies(samplesByTarget[1]!, samplesByTarget[2]!, addedColdMs)

  const questionCount = sum(sets.map(({ questions }) => questions.length))
  const aggregators: Record<string, (samples: Sample[]) => number | string> = {
    'Requests over the window': (samples) => samples.filter(({ usage }) => usage.input > CONTEXT_WINDOW).length,
    'Mean request, tokens': (samples) => mean(samples.map(({ usage }) => usage.input)),
    'Cost per step, tokens': (samples) => mean(samples.map(({ usage }) => computeInputCost(usage))),
    'Prefix changes': (samples) => samples.filter(({ changesPrefix }) => changesPrefix).length,
    [`Evidence, ${questionCount} questions`]: (samples) =>
      formatPercent(sum(samples.map(({ answerableCount }) => answerableCount)) / questionCount),
  }
  const printRow = startTable('What each proxy sends and uses', ['Figure', 'No proxy', 'Plimsoll', 'Headroom'])
  for (const [name, aggregate] of Object.entries(aggregators)) printRow(name, ...samplesByTarget.map(aggregate))
  printRow('Start-up, ms', '', plimsoll.startupMs, headroom.startupMs)
  printRow('Peak memory, MB', '', ...peakMegabytes)
}
