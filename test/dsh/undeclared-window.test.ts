import { once } from 'node:events'
import { createServer, request } from 'node:http'
import { expect, onTestFinished, test } from 'vitest'
import { COMPLETED, createTextStep, getStepLoads, startFixture } from './fixture.ts'

const SERVER_WINDOW = 8192

/** Provides DSH's settings service, as far as the plugin reads it. The real one needs the profile loader. */
const provideSettings = (ctx, provider) =>
  ctx.provide('settings', { describe: () => [{ ns: 'llm-pi-ai', value: { providers: { mock: provider } } }] })

test.each([
  ['0.2.1-rc.2', /contextWindow: <tokens>.*"llm-pi-ai" of cordis\.patch\.yml/],
  ['0.1.0-rc.8', /contextWindow: <tokens>.*settings\.yaml/],
])('on DSH %s, /plimsoll and /compact say where to declare the window', async (version, expectedNotice) => {
  const fixture = await startFixture({ version, models: [{}] })
  await fixture.runSteps(4, createTextStep(60))
  for (const command of ['/plimsoll', '/compact'])
    expect((await fixture.session.runCommand(command)).text).toMatch(expectedNotice)
  expect(fixture.getNotices()).toEqual([expect.stringMatching(expectedNotice)])
})

test("a declared window that equals DSH's default gets no notice", async () => {
  const models = [{ id: 'mock-1', contextWindow: 262_144 }]
  const fixture = await startFixture({ models, setup: ({ ctx }) => provideSettings(ctx, { models }) })
  expect((await fixture.session.runCommand('/plimsoll')).text).not.toContain('contextWindow')
})

test('a server that truncates silently is asked for its window, and later requests stay within it', async () => {
  const server = createServer((incoming, response) => {
    if (incoming.url === '/api/ps')
      return void response.end(JSON.stringify({ models: [{ name: 'mock-1', context_length: SERVER_WINDOW }] }))
    const { method, headers } = incoming
    const forwarded = request(fixture.gateway.origin + incoming.url, { method, headers }, (upstream) =>
      upstream.pipe(response.writeHead(upstream.statusCode, upstream.headers)),
    )
    incoming.pipe(forwarded)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => server.close().closeAllConnections())
  const provider = { baseURL: `http://127.0.0.1:${server.address().port}/v1` }
  const fixture = await startFixture({ models: [{}], provider, setup: ({ ctx }) => provideSettings(ctx, provider) })

  // Like Ollama, the server drops half of its window when the input exceeds it.
  const createStep = () => {
    const { tokens } = fixture.gateway.last.step.load
    return { ...createTextStep(100)(), usage: { input: tokens > SERVER_WINDOW ? SERVER_WINDOW / 2 : tokens } }
  }
  expect(await fixture.runSteps(16, createStep)).toEqual(COMPLETED)
  expect(getStepLoads(fixture, 'tokens').filter((tokens) => tokens > SERVER_WINDOW)).toHaveLength(1)
  expect((await fixture.session.runCommand('/plimsoll')).text).toContain('reported by Ollama')
})
