// Real clients run a tool loop past an undeclared message limit.
import { createAnthropic } from '@ai-sdk/anthropic'
import { createOpenAI } from '@ai-sdk/openai'
import Anthropic from '@anthropic-ai/sdk'
import { GoogleGenAI } from '@google/genai'
import { generateText, stepCountIs, streamText, tool } from 'ai'
import OpenAI from 'openai'
import { expect, test } from 'vitest'
import { z } from 'zod'
import { APIS } from '../kit/wire-messages.ts'
import { createReadReply, createTurnScript, generateSourceLines } from '../kit/workload.ts'
import { ADAPTERS, openAdapter, startStrictGateway } from './adapters.ts'

const ROUND_COUNT = 45
const MAX_MESSAGES = 50
const TASK = 'Tidy the store, and never push to main.'
const model = 'mock-1'
const name = 'read'
const parameters = { type: 'object', properties: {} }
const readSource = ({ limit, offset }) => generateSourceLines(limit, offset)

const OFFICIAL_CLIENT_LOOPS = {
  async chat({ origin, fetch }, stream) {
    const { completions } = new OpenAI({ baseURL: `${origin}/v1`, apiKey: 'key', fetch, maxRetries: 0 }).chat
    const messages = [{ role: 'user', content: TASK }]
    for (;;) {
      const body = { model, messages, tools: [{ type: 'function', function: { name, parameters } }] }
      const { choices } = await (stream ? completions.stream(body).finalChatCompletion() : completions.create(body))
      const { message } = choices[0]
      if (!message.tool_calls?.length) return message.content
      messages.push(message)
      for (const { id, function: call } of message.tool_calls)
        messages.push({ role: 'tool', tool_call_id: id, content: readSource(JSON.parse(call.arguments)) })
    }
  },
  async responses({ origin, fetch }, stream) {
    const { responses } = new OpenAI({ baseURL: `${origin}/v1`, apiKey: 'key', fetch, maxRetries: 0 })
    const input = [{ role: 'user', content: TASK }]
    for (;;) {
      const body = { model, input, store: false, tools: [{ type: 'function', name, parameters }] }
      const { output } = await (stream ? responses.stream(body).finalResponse() : responses.create(body))
      const calls = output.filter(({ type }) => type === 'function_call')
      if (calls.length === 0) return output.at(-1).content[0].text
      input.push(...output)
      for (const call of calls)
        input.push({
          type: 'function_call_output',
          call_id: call.call_id,
          output: readSource(JSON.parse(call.arguments)),
        })
    }
  },
  async anthropic({ origin, fetch }, stream) {
    const client = new Anthropic({ baseURL: origin, apiKey: 'key', fetch, maxRetries: 0 })
    const messages = [{ role: 'user', content: [{ type: 'text', text: TASK }] }]
    for (;;) {
      // The cache breakpoint moves to the newest block on every request.
      const { role, content: last } = messages.at(-1)
      const withBreakpoint = { role, content: last.with(-1, { ...last.at(-1), cache_control: { type: 'ephemeral' } }) }
      const thinking = { type: 'enabled', budget_tokens: 1024 }
      const tools = [{ name, input_schema: parameters }]
      const body = { model, max_tokens: 2000, thinking, tools, messages: messages.with(-1, withBreakpoint) }
      const { content } = await (stream ? client.messages.stream(body).finalMessage() : client.messages.create(body))
      const calls = content.filter(({ type }) => type === 'tool_use')
      if (calls.length === 0) return content.at(-1).text
      const results = calls.map(({ id, input }) => ({
        type: 'tool_result',
        tool_use_id: id,
        content: readSource(input),
      }))
      messages.push({ role: 'assistant', content }, { role: 'user', content: results })
    }
  },
  async gemini({ origin, fetch }, stream) {
    const { chats } = new GoogleGenAI({ apiKey: 'key', httpOptions: { baseUrl: origin, fetch } })
    const tools = [{ functionDeclarations: [{ name, parametersJsonSchema: parameters }] }]
    // A chat keeps each streamed chunk as a message of its own.
    const chat = chats.create({ model, config: { tools } })
    for (let message = TASK; ;) {
      const chunks = stream
        ? await Array.fromAsync(await chat.sendMessageStream({ message }))
        : [await chat.sendMessage({ message })]
      const calls = chunks.flatMap((chunk) => chunk.functionCalls ?? [])
      if (calls.length === 0) return chunks.map((chunk) => chunk.text ?? '').join('')
      message = calls.map(({ id, args }) => ({
        functionResponse: { id, name, response: { output: readSource(args) } },
      }))
    }
  },
}

async function runAiSdkLoop(api, { origin, fetch }, stream) {
  const settings = { baseURL: `${origin}/v1`, apiKey: 'key', fetch }
  const options = {
    model: api === 'anthropic' ? createAnthropic(settings)(model) : createOpenAI(settings)[api](model),
    prompt: TASK,
    tools: { read: tool({ inputSchema: z.object({ limit: z.number(), offset: z.number() }), execute: readSource }) },
    providerOptions: { openai: { store: false } },
    stopWhen: stepCountIs(ROUND_COUNT + 1),
    maxOutputTokens: 2000,
    maxRetries: 0,
  }
  return stream ? streamText(options).text : (await generateText(options)).text
}

const CASES = APIS.flatMap((api) =>
  (api === 'gemini' ? ['official SDK'] : ['official SDK', 'AI SDK']).flatMap((client) =>
    ADAPTERS.flatMap((kind) => [false, true].map((stream) => ({ client, api, kind, stream }))),
  ),
)

test.each(CASES)('the $client finishes a loop: $api, $kind, stream $stream', async ({ client, kind, api, stream }) => {
  const gateway = await startStrictGateway({
    caps: [{ measure: 'messages', limit: MAX_MESSAGES, reply: 'opaque' }],
    script: createTurnScript(ROUND_COUNT, (round) => ({
      ...createReadReply(2, 1 + (round % 2)),
      reasoning: `Thought ${round}.`,
    })),
  })
  const adapter = await openAdapter(kind, gateway.origin)
  expect(
    await (client === 'AI SDK' ? runAiSdkLoop(api, adapter, stream) : OFFICIAL_CLIENT_LOOPS[api](adapter, stream)),
  ).toBe('Done.')
  expect(gateway.listAccepted('step')).toHaveLength(ROUND_COUNT + 1)
  expect(gateway.listRejected().length).toBeGreaterThan(0)
  expect(gateway.listRejected().length).toBeLessThanOrEqual(4)
  expect(JSON.stringify(gateway.last.step.body)).toContain(TASK)
  expect(gateway.last.probe.isStreamed).toBe(stream)
})
