// Runs a long session on DSH's real session and LLM services. It appends the agent loop's events itself, because the
// loop's HTTP requests would take most of the time.
import { setImmediate } from 'node:timers/promises'
import { DEFAULT_ROUTE, importFromHost } from '../../test/kit/dsh-host.ts'
import { measurePluginHeap } from '../../test/kit/plugin-heap.ts'
import { mean, median } from '../harness/statistics.ts'
import { generateToolRound } from '../inputs/generated.ts'
import { startListenerTimer } from './listener-timer.ts'

const CONTEXT_WINDOW = 128_000
const STEPS_PER_TURN = 50
const WARM_UP_STEP_COUNT = 2000
/** The number of steps that a time covers. It includes several compactions. */
const INTERVAL_STEP_COUNT = 400
const SUMMARY = 'The failing tests were traced to a stale index, which is now rebuilt on start.'

// Without `libraryUrl`, the engine is DSH's own. With `heapSteps`, it measures the heap at those steps, not the time.
const { libraryUrl, stepCount, heapSteps } = JSON.parse(process.argv[2]!)

async function* streamSummary() {
  yield { type: 'block-start', index: 0, blockType: 'text' }
  yield { type: 'text-delta', index: 0, text: SUMMARY }
  yield { type: 'block-end', index: 0, block: { type: 'text', text: SUMMARY } }
  yield { type: 'finish', reason: { kind: 'stop' } }
}

const llm = await importFromHost('dsh-llm')
const ctx = new (await importFromHost('cordis')).Context()
for (const name of ['llm', 'session', 'session-projection', 'token-meter', 'compaction-tool-result-pruner'])
  await ctx.plugin((await importFromHost(`dsh-${name}`)).default)
class ScriptedAdapter extends llm.LlmAdapter {
  resolveModel = async (provider: string, id: string) => ({
    provider,
    id,
    name: id,
    context: { contextWindow: CONTEXT_WINDOW },
  })
  stream = streamSummary
}
ctx.llm.registerAdapter([DEFAULT_ROUTE.provider], new ScriptedAdapter())
await ctx.plugin((await (libraryUrl ? import(libraryUrl) : importFromHost('dsh-compaction-basic'))).default, {})

/** Runs `totalStepCount` steps in `session`, and yields each step's number after it. */
async function* runSession(session: any, totalStepCount: number): AsyncGenerator<number> {
  const appendMessage = (type: string, data: object): void => session.append(type, data, { surfaceOp: 'append' })
  const agent = { session, options: {} }
  const { signal } = new AbortController()
  for (let index = 0; index < totalStepCount; index++) {
    const turn = Math.floor(index / STEPS_PER_TURN) + 1
    const step = (index % STEPS_PER_TURN) + 1
    if (step === 1) session.append('turn/start', { turn })
    if (index === 0) {
      const tools = [{ name: 'recall', description: 'Plimsoll', parameters: {} }]
      appendMessage('system/message', { turn, step: 0, message: llm.createSystemMessage('You are a coding agent.') })
      session.append('request/header', { header: { config: DEFAULT_ROUTE, tools }, reason: 'initial' })
      session.append('request/context', { ...DEFAULT_ROUTE, contextWindow: CONTEXT_WINDOW })
    }
    if (step === 1) {
      const content = [{ type: 'text', text: `Make the tests of ticket PAY-${turn} pass.` }]
      appendMessage('user/message', llm.createUserMessage({ content, source: { kind: 'user' } }))
    }

    await ctx.waterfall('agent/pre-step', { agent, turn, step, signal, messages: [] }, async () => undefined)
    session.append('step/start', { turn, step })
    const request = llm.markAgentLoopRequest({ ...DEFAULT_ROUTE, sessionId: session.id, signal })
    await Array.fromAsync(ctx.waterfall('llm/stream', request, streamSummary))

    const { id, text, name, input, result } = generateToolRound(index, 2700)
    const content = [
      { type: 'text', text },
      { type: 'tool-call', id, name, arguments: JSON.stringify(input) },
    ]
    const message = llm.createAssistantMessage({ source: DEFAULT_ROUTE, content })
    appendMessage('assistant/message', { turn, step, stream: [], message })
    const resultFields = { callId: id, isError: false, content: [{ type: 'text', text: result }] }
    appendMessage('tool/result', { turn, step, message: llm.createToolResultMessage(resultFields) })
    session.append('step/end', { turn, step })
    if (step === STEPS_PER_TURN) session.append('turn/end', { turn, reason: { kind: 'completed' } })
    await setImmediate()
    yield index + 1
  }
  if (session.surface.nodes.length > totalStepCount) throw new Error('the engine did not keep the session compacted')
}

async function measureHeap(): Promise<object> {
  const session = ctx.sessions.create('measured')
  const bytesByStep: Record<number, number> = {}
  for await (const step of runSession(session, stepCount))
    if (heapSteps.includes(step)) bytesByStep[step] = await measurePluginHeap()
  return bytesByStep
}

async function measureTime(): Promise<object> {
  const takeElapsedMs = startListenerTimer(ctx)
  // Unoptimized code would inflate the early steps, and so hide growth.
  await Array.fromAsync(runSession(ctx.sessions.create('warm-up'), WARM_UP_STEP_COUNT), takeElapsedMs)
  const durations = await Array.fromAsync(runSession(ctx.sessions.create('measured'), stepCount), takeElapsedMs)
  const early = durations.slice(0, INTERVAL_STEP_COUNT)
  const late = durations.slice(-INTERVAL_STEP_COUNT)
  return { earlyMeanMs: mean(early), lateMeanMs: mean(late), earlyMedianMs: median(early), lateMedianMs: median(late) }
}

console.log(JSON.stringify(await (heapSteps ? measureHeap() : measureTime())))
await ctx.fiber.dispose()
