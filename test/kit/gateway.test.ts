import { createAnthropic } from '@ai-sdk/anthropic'
import { createOpenAI } from '@ai-sdk/openai'
import Anthropic from '@anthropic-ai/sdk'
import { generateText, stepCountIs, streamText, tool } from 'ai'
import OpenAI from 'openai'
import { describe, expect, onTestFinished, test } from 'vitest'
import { z } from 'zod'
import { startGateway } from './gateway.ts'

const callThenAnswer = ({ messages }) =>
  messages.at(-1).results.length
    ? 'Sunny.'
    : { reasoning: 'Look it up.', text: 'Looking.', calls: [{ name: 'weather', arguments: { city: 'Oslo' } }] }

async function startClients(options) {
  const gateway = await startGateway(options)
  onTestFinished(gateway.close)
  const client = { apiKey: 'none', maxRetries: 0 }
  const openai = new OpenAI({ ...client, baseURL: gateway.url })
  const anthropic = new Anthropic({ ...client, baseURL: gateway.origin })
  const messages = [{ role: 'user', content: 'What is the weather like?' }]
  const streams = {
    chat: () => openai.chat.completions.stream({ model: 'm', messages }).finalChatCompletion(),
    anthropic: () => anthropic.messages.stream({ model: 'm', max_tokens: 99, messages }).finalMessage(),
    responses: () => openai.responses.stream({ model: 'm', input: messages }).finalResponse(),
  }
  const provider = { apiKey: 'none', baseURL: gateway.url }
  const models = {
    chat: createOpenAI(provider).chat('m'),
    anthropic: createAnthropic(provider)('claude-sonnet-4-5'),
    responses: createOpenAI(provider).responses('gpt-5'),
  }
  return { gateway, streams, models }
}

describe.each(['chat', 'anthropic', 'responses'])('the scripted gateway in the %s format', (api) => {
  test.each([generateText, streamText])('completes a tool round with the AI SDK (%#)', async (run) => {
    const { gateway, models } = await startClients({ script: callThenAnswer })
    const result = await run({
      model: models[api],
      prompt: 'What is the weather like?',
      tools: { weather: tool({ inputSchema: z.object({ city: z.string() }), execute: ({ city }) => `${city}: sun` }) },
      stopWhen: stepCountIs(3),
      providerOptions: { openai: { store: false } },
    })
    expect(await result.text).toBe('Sunny.')
    expect(gateway.last.step.messages.at(-1).results[0].text).toBe('Oslo: sun')
    expect((await result.steps)[1].usage.inputTokens).toBe(gateway.last.step.load.tokens)
  })

  test('streams to the official client', async () => {
    const { streams } = await startClients({ script: callThenAnswer })
    expect(JSON.stringify(await streams[api]())).toMatch(/Looking\..*Oslo/)
  })

  test.each([
    ['stated', /maximum/],
    ['stream-error', /maximum/],
    ['opaque', /rewrite value/],
    ['html-413', /413/],
  ])('rejects a request over a cap: %s', async (reply, messagePattern) => {
    const { gateway, streams } = await startClients({ caps: [{ measure: 'tokens', limit: 5, reply }] })
    await expect(streams[api]()).rejects.toThrow(messagePattern)
    expect(gateway.listRejected('step')).toHaveLength(1)
  })

  test('closes the connection mid-stream on the fault `break`', async () => {
    const { streams } = await startClients({ script: () => ({ text: 'Half', fault: 'break' }) })
    await expect(streams[api]()).rejects.toThrow(/terminated|Connection error/)
  })
})
