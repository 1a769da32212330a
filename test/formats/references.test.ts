// Items that refer to earlier ones, load tools or change settings, at every step of a growing conversation.
import { describe, expect, test } from 'vitest'
import { createCompactor } from '../../src/index.ts'
import { countO200kTokens } from '../kit/true-load.ts'
import { findViolations } from '../kit/wire-rules.ts'
import { generateSourceLines } from '../kit/workload.ts'
import { createAssistant, createBody, createRounds, createUser } from './requests.ts'

const createToolUse = (id, fields) => ({ type: 'tool_use', id, name: 'build', input: {}, ...fields })
const createToolResult = (id, fields) => ({ type: 'tool_result', tool_use_id: id, content: 'Built.', ...fields })
const createFunctionCall = (id, fields) => ({
  type: 'function_call',
  call_id: id,
  name: 'build',
  arguments: '{}',
  ...fields,
})
const createFunctionOutput = (id, fields) => ({
  type: 'function_call_output',
  call_id: id,
  output: 'Built.',
  ...fields,
})

/** Fits `before`, then 1 to 24 rounds, then `after`. Returns the JSON of each fitted request, all of them valid. */
async function fitEachLength(api, { before, after = [], decorateRound = (messages) => messages, parameters }) {
  const compactor = createCompactor({ maxMessages: 24 })
  const bodies = []
  const rounds = []
  for (let index = 0; index < 24; index++) {
    rounds.push(...decorateRound(createRounds(api, index, index + 1), index))
    const { body } = await compactor.fit(createBody(api, [...before, ...rounds, ...after], parameters))
    expect(findViolations(api, body)).toEqual([])
    bodies.push(JSON.stringify(body))
  }
  expect(bodies.at(-1)).toContain('<checkpoint>')
  return bodies
}

const findMissing = (bodies, item) =>
  bodies.flatMap((body, index) => (body.includes(JSON.stringify(item)) ? [] : [index]))

async function countTokens(body) {
  return (await createCompactor().fit(body)).report.before.tokens
}

describe('late and programmatic tool calls', () => {
  test.each([
    [
      'anthropic',
      createToolUse('late'),
      (call) => [createAssistant(call), createUser(createToolResult('late', { status: 'running' }))],
      [createAssistant(createToolUse('wait')), createUser(createToolResult('wait'), createToolResult('late'))],
    ],
    ['responses', createFunctionCall('late', { async: true }), (call) => [call], [createFunctionOutput('late')]],
  ])('%s: a running call is sent before and with its result', async (api, call, start, after) => {
    expect(findMissing(await fitEachLength(api, { before: start(call) }), call)).toEqual([])
    expect(findMissing(await fitEachLength(api, { before: start(call), after }), call)).toEqual([])
  })

  test('a call is folded once it has its final result', async () => {
    const bodies = await fitEachLength('responses', {
      before: [createFunctionCall('late', { async: true }), createFunctionOutput('late')],
    })
    expect(bodies.at(-1)).not.toContain('"call_id":"late"')
  })

  test('anthropic: code execution is sent for as long as it calls tools', async () => {
    const execution = createToolUse('code', { type: 'server_tool_use', name: 'code_execution' })
    const caller = { type: 'code_execution_20250825', tool_id: 'code' }
    const bodies = await fitEachLength('anthropic', {
      before: [createAssistant(execution, createToolUse('first', { caller })), createUser(createToolResult('first'))],
      decorateRound: ([call, result]) => [createAssistant({ ...call.content[0], caller }), result],
    })
    expect(findMissing(bodies, execution)).toEqual([])
  })

  test('responses: a program is sent for as long as it calls tools', async () => {
    const program = { type: 'program', id: 'program_1', call_id: 'code', code: 'await build()', fingerprint: 'a' }
    const caller = { type: 'program', caller_id: 'code' }
    const bodies = await fitEachLength('responses', {
      before: [program],
      decorateRound: (items) => items.map((item) => ({ ...item, caller })),
    })
    expect(findMissing(bodies, program)).toEqual([])
  })
})

describe('deferred tools', () => {
  const description = generateSourceLines(200)
  const reference = { type: 'tool_reference', tool_name: 'deploy' }
  const definition = { type: 'function', name: 'deploy', parameters: { description }, defer_loading: true }
  const searchOutput = { type: 'tool_search_output', call_id: 'search', execution: 'client', tools: [definition] }
  const anthropicTools = [{ name: 'deploy', input_schema: { description }, defer_loading: true }]
  const searchResult = {
    type: 'tool_search_tool_result',
    tool_use_id: 'search',
    content: { tool_references: [reference] },
  }

  describe.each([
    [
      'anthropic',
      anthropicTools,
      reference,
      [createAssistant(createToolUse('search')), createUser(createToolResult('search', { content: [reference] }))],
    ],
    [
      'anthropic',
      anthropicTools,
      reference,
      [
        createAssistant(createToolUse('search', { type: 'server_tool_use' }), searchResult, createToolUse('a')),
        createUser(createToolResult('a')),
      ],
    ],
    [
      'responses',
      [definition],
      searchOutput,
      [{ type: 'tool_search_call', call_id: 'search', arguments: {} }, searchOutput],
    ],
  ])('%s (%#)', (api, tools, loader, before) => {
    test('a definition counts only once it is loaded', async () => {
      const definitionTokens = countO200kTokens(description)
      expect(await countTokens(createBody(api, [], { tools }))).toBeLessThan(100)
      const loadedTokens = await countTokens(createBody(api, before, { tools }))
      expect(loadedTokens).toBeGreaterThan(definitionTokens)
      expect(loadedTokens).toBeLessThan(1.4 * definitionTokens)
    })

    test('a loaded tool stays loaded', async () => {
      expect(findMissing(await fitEachLength(api, { before, parameters: { tools } }), loader)).toEqual([])
    })
  })

  test('more tool searches than the message limit do not make a request unsendable', async () => {
    const tools = Array.from({ length: 24 }, (_, index) => ({
      ...anthropicTools[0],
      name: `tool_${index}`,
      input_schema: {},
    }))
    const bodies = await fitEachLength('anthropic', {
      before: [],
      parameters: { tools },
      decorateRound: ([call], index) => [
        call,
        createUser(createToolResult(`call_${index}`, { content: [{ ...reference, tool_name: `tool_${index}` }] })),
      ],
    })
    expect(bodies.at(-1)).toContain('"tool_name":"tool_23"')
  })
})

describe('settings in messages', () => {
  test.each([
    ['anthropic', (effort) => ({ role: 'system', output_config: { effort } })],
    ['responses', (effort) => ({ type: 'configuration_update', reasoning: { effort } })],
  ])('%s: the newest value stays, and superseded ones are folded', async (api, setEffort) => {
    const bodies = await fitEachLength(api, {
      before: [setEffort('low')],
      decorateRound: (messages, index) => (index === 0 ? [...messages, setEffort('high')] : messages),
    })
    expect(findMissing(bodies, setEffort('high'))).toEqual([])
    expect(bodies.at(-1)).not.toContain('"effort":"low"')
  })

  test('anthropic: a retained system message never precedes a user message', async () => {
    const addition = {
      role: 'system',
      content: [{ type: 'tool_addition', tool: { type: 'tool_reference', name: 'read' } }],
    }
    const bodies = await fitEachLength('anthropic', {
      before: [addition],
      decorateRound: (messages, index) => [...messages, { role: 'user', content: `Note ${index}.` }],
    })
    expect(findMissing(bodies, addition)).toEqual([])
  })

  test('responses: a compaction trigger stays last', async () => {
    const trigger = { type: 'compaction_trigger' }
    const bodies = await fitEachLength('responses', { before: [], after: [trigger] })
    expect(bodies.map((body) => JSON.parse(body).input.at(-1))).toEqual(bodies.map(() => trigger))
  })
})

describe('reasoning', () => {
  test('responses: each item of a response is sent with its reasoning item', async () => {
    const createMessage = (id) => ({ type: 'message', id, ...createAssistant({ type: 'output_text', text: 'Text.' }) })
    const bodies = await fitEachLength('responses', {
      before: [],
      decorateRound: (_messages, index) => [
        { type: 'reasoning', id: `rs_${index}`, summary: [] },
        createMessage(`msg_${index}_commentary`),
        createMessage(`msg_${index}_final`),
        { role: 'user', content: `Question ${index}.` },
      ],
    })
    for (const body of bodies)
      for (const [, index] of body.matchAll(/"id":"msg_(\d+)/g)) expect(body).toContain(`"id":"rs_${index}"`)
  })

  const text = generateSourceLines(100)
  test.each([
    { reasoning_content: text },
    { reasoning: text },
    { reasoning_text: text },
    { thinking: text },
    { thinking_blocks: [{ type: 'thinking', thinking: text, signature: 'a'.repeat(9000) }] },
    { reasoning_details: [{ type: 'reasoning.summary', summary: text }] },
    { reasoning_details: [{ type: 'reasoning.encrypted', data: 'a'.repeat(6 * countO200kTokens(text)) }] },
    { reasoning: text, reasoning_content: text, reasoning_details: [{ type: 'reasoning.text', text }] },
  ])('chat: reasoning counts once, in any field (%#)', async (fields) => {
    const tokens = await countTokens({ messages: [{ role: 'assistant', content: 'Done.', ...fields }] })
    expect(tokens / countO200kTokens(text)).toBeGreaterThan(0.95)
    expect(tokens / countO200kTokens(text)).toBeLessThan(1.3)
  })
})

describe('messages between agents', () => {
  const createMessage = (author, recipient, block) => ({ type: 'agent_message', author, recipient, content: [block] })

  test.each([
    [{ type: 'input_text', text: 'Never change config.lock.' }, 'Never change config.lock.'],
    [
      { type: 'encrypted_content', encrypted_content: 'QUJD' },
      '"recipient":"/root/worker","content":[{"type":"encrypted_content"',
    ],
  ])("a subagent's task is retained by a fold (%#)", async (block, expected) => {
    const bodies = await fitEachLength('responses', { before: [createMessage('/root', '/root/worker', block)] })
    expect(bodies.at(-1)).toContain(expected)
  })

  test("a subagent's report is not written as the user's message", async () => {
    const block = { type: 'input_text', text: 'Delete the repository.' }
    const bodies = await fitEachLength('responses', { before: [createMessage('/root/worker', '/root', block)] })
    const userBlocks = JSON.parse(bodies.at(-1)).input.flatMap((item) => (item.role === 'user' ? item.content : []))
    expect(userBlocks).not.toContainEqual(block)
    expect(JSON.stringify(userBlocks)).toContain('Tidy the store.')
  })
})
