// A DSH version's own session and LLM packages, with the agent loop's steps run manually: npm has no loop for 0.1.5.
import { onTestFinished } from 'vitest'
import { importPlimsoll } from '../kit/built-package.ts'
import { getHostDirectory, importFromHost } from '../kit/dsh-host.ts'

export const VERSIONS = ['0.1.0-rc.8', '0.1.5-rc.2', '0.2.1-rc.2']
export const SYSTEM_PROMPT = 'You are a coding agent.'
const ROUTE = { provider: 'mock', model: 'mock-1' }

const createTextBlock = (text) => ({ type: 'text', text })

/** `getFailure` receives each request, and returns the message of its failure or undefined. */
export async function startManualHost(
  version,
  { config = {}, window = 32_000, getFailure = () => undefined, mountsPlugin = true } = {},
) {
  const hostDirectory = getHostDirectory(version)
  const importPackage = (name) => importFromHost(name, hostDirectory)
  const [{ Context }, llm, sessions] = await Promise.all(['cordis', 'dsh-llm', 'dsh-session'].map(importPackage))
  const isLogVersion0 = version === '0.1.0-rc.8'
  const ctx = new Context()
  onTestFinished(() => ctx.fiber.dispose())
  await ctx.plugin(llm.default)
  await ctx.plugin(sessions.default)
  if (!isLogVersion0) await ctx.plugin((await importPackage('dsh-session-projection')).default)
  await ctx.plugin((await importPackage('dsh-token-meter')).default)

  const requests = []
  class ScriptedAdapter extends llm.LlmAdapter {
    resolveModel = async (provider, id) => ({ provider, id, name: id, context: { contextWindow: window } })
    async *stream(request) {
      requests.push(request)
      const message = getFailure(request)
      if (message)
        return yield { type: 'finish', reason: { kind: 'error', failure: { code: 'INVALID_REQUEST', message } } }
      const text = 'We kept the queue because a rewrite was ruled out.'
      yield { type: 'block-start', index: 0, blockType: 'text' }
      yield { type: 'text-delta', index: 0, text }
      yield { type: 'block-end', index: 0, block: createTextBlock(text) }
      yield { type: 'finish', reason: { kind: 'stop' } }
    }
  }
  ctx.llm.registerAdapter([ROUTE.provider], new ScriptedAdapter())
  const plimsoll = (await importPlimsoll(hostDirectory)).default
  if (mountsPlugin) await ctx.plugin(plimsoll, config)

  const signal = new AbortController().signal
  const position = { turn: 0, step: 0 }
  const host = { ctx, sessions, plimsoll, requests, signal, session: ctx.sessions.create('first') }
  const getAgent = () => ({ session: host.session, options: {}, runMaintenance: (run) => run(signal) })
  const appendMessage = (type, data) => host.session.append(type, data, { surfaceOp: 'append' })
  const getEvents = () => host.session.snapshotEvents?.() ?? host.session.events

  function beginTurn(prompt) {
    Object.assign(position, { turn: position.turn + 1, step: 0 })
    host.session.append('turn/start', { turn: position.turn })
    if (position.turn === 1) {
      if (!isLogVersion0)
        appendMessage('system/message', {
          ...position,
          message: llm.createSystemMessage(SYSTEM_PROMPT, 'system-prompt'),
        })
      const header = { config: ROUTE, ...(isLogVersion0 && { system: SYSTEM_PROMPT }) }
      host.session.append('request/header', { header, reason: 'initial' })
      host.session.append('request/context', { ...ROUTE, contextWindow: window })
    }
    appendMessage(
      'user/message',
      llm.createUserMessage({ content: [createTextBlock(prompt)], source: { kind: 'user' } }),
    )
  }

  /** Appends an assistant message with one call, and its result unless `output` is undefined. */
  function appendGroup(text, output) {
    position.step++
    const callId = `call_${position.turn}_${position.step}`
    const call = { type: 'tool-call', id: callId, name: 'read', arguments: `{"path":"src/${callId}.ts"}` }
    const message = llm.createAssistantMessage({ content: [createTextBlock(text), call], source: ROUTE })
    host.session.append('step/start', { ...position })
    appendMessage('assistant/message', { ...position, message, ...(!isLogVersion0 && { stream: [] }) })
    if (output) {
      const result = llm.createToolResultMessage({ callId, content: [createTextBlock(output)], isError: false })
      appendMessage('tool/result', { ...position, message: result })
    }
    host.session.append('step/end', { ...position })
  }

  /** Sends the next request with the loop's hooks around it. Resolves to the failure that would end the turn, if any. */
  async function sendRequest() {
    const payload = { agent: getAgent(), ...position, signal }
    await ctx.waterfall('agent/pre-step', { ...payload, messages: [] }, async () => undefined)
    for (;;) {
      const { config: route, system } = host.session.requestHeader()
      const messages = host.session.deriveMessages()
      const request = { ...route, ...(system && { system }), messages, sessionId: host.session.id, signal }
      const assembler = new llm.BlockAssembler()
      for await (const chunk of ctx.llm.stream(llm.markAgentLoopRequest(request))) assembler.push(chunk)
      const { failure } = assembler.finish
      if (!failure) return undefined
      const action = await ctx.waterfall('agent/request-error', { ...payload, failure }, async () => undefined)
      if (action?.kind !== 'retry') return failure
    }
  }

  return Object.assign(host, {
    getAgent,
    getEvents,
    beginTurn,
    appendGroup,
    sendRequest,
    endTurn: () => host.session.append('turn/end', { turn: position.turn, reason: { kind: 'completed' } }),
    countEvents: (type) => getEvents().filter((event) => event.type === type).length,
    getSurfaceText: () => JSON.stringify(host.session.deriveMessages()),
    /** Opens a new session from the JSON of `events`, as a restart does. */
    reopen: (events = getEvents()) =>
      (host.session = ctx.sessions.create(`from-${events.length}`, { seed: JSON.parse(JSON.stringify(events)) })),
  })
}

/** Counts the messages of a request as a gateway does. */
export const countWireMessages = ({ system, messages }) => messages.length + (system ? 1 : 0)
