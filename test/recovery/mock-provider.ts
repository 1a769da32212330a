// A Chat Completions provider behind `createFetch`, without sockets. It counts four characters of JSON as a token.
import { onTestFinished, vi } from 'vitest'
import { createFetch } from '../../src/index.ts'
import { getLimitsDirectory, readStoredLimits } from '../../src/limits/store.ts'
import { PROBE_PROMPT } from '../../src/recovery/probe-requests.ts'

export const MINUTE_MS = 60_000
export const createError = (message, status = 400) => Response.json({ error: { message } }, { status })
export const createOpaqueError = () => createError('Bad request')
export const createCompletion = (promptTokens?) =>
  Response.json({
    choices: [{ message: { role: 'assistant', content: 'OK' }, finish_reason: 'stop' }],
    usage: promptTokens && { prompt_tokens: promptTokens, completion_tokens: 5 },
  })

export const listStoredLimits = () => readStoredLimits(getLimitsDirectory(), Date.now())

/** Returns a function that advances the clock, which is fake for the rest of the test. */
export function useFakeClock() {
  vi.useFakeTimers({ toFake: ['Date'] })
  onTestFinished(() => void vi.useRealTimers())
  return (ms) => void vi.setSystemTime(Date.now() + ms)
}

/** Returns messages with alternating roles, of about `tokens` tokens each. An odd `count` ends with the user's. */
export const createMessages = (count, tokens = 10, name = 'a'): any[] =>
  Array.from({ length: count }, (_, index) => ({
    role: index % 2 ? 'assistant' : 'user',
    content: `${name}${index}${' and'.repeat(tokens)}`,
  }))

/** @param respond Returns a response, or undefined to accept the request. It can be replaced on the result. */
export function createProvider(respond, settings = {}) {
  const provider = {
    respond,
    requests: [] as any[],
    listRejected: () => provider.requests.filter(({ status }) => status !== 200),
    listProbes: () => provider.requests.filter(({ isProbe }) => isProbe),
    getLastRequest: () => provider.requests.findLast(({ isProbe }) => !isProbe),
    /** Replaces the adapter, so that only the stored limits remain. */
    restart: () => void (fittedFetch = createFetch({ ...settings, fetch: mockFetch })),
    async send(messages, { headers = {}, ...parameters } = {}) {
      const body = JSON.stringify({ model: 'model', ...parameters, messages })
      const response = await fittedFetch('http://127.0.0.1/v1/chat/completions', { method: 'POST', headers, body })
      await response.text()
      return response.status
    },
  }
  async function mockFetch(input, init) {
    const httpRequest = new Request(input, init)
    if (httpRequest.method !== 'POST') return createError('Not found', 404)
    const text = await httpRequest.text()
    const body = JSON.parse(text)
    const { messages } = body
    const isProbe = messages.at(-1).content === PROBE_PROMPT
    const request = { text, body, messages, isProbe, tokens: text.length >> 2, headers: httpRequest.headers, status: 0 }
    provider.requests.push(request)
    const response = (await provider.respond(request)) ?? createCompletion()
    request.status = response.status
    return response
  }
  let fittedFetch = createFetch({ ...settings, fetch: mockFetch })
  return provider
}

export const rejectAboveMessageCount =
  (limit) =>
  ({ messages }) =>
    messages.length > limit ? createOpaqueError() : undefined
