import { expect, test } from 'vitest'
import { MESSAGES_KEYS } from './wire-messages.ts'
import { findViolations } from './wire-rules.ts'

const createUser = (content = 'hello') => ({ role: 'user', content })
const createAssistant = (content) => ({ role: 'assistant', content })
const createText = (text, more) => ({ type: 'text', text, ...more })
const createChatCall = (json = '{}') => ({
  role: 'assistant',
  tool_calls: [{ id: 'a', function: { name: 'f', arguments: json } }],
})
const chatResult = { role: 'tool', tool_call_id: 'a', content: 'ok' }
const toolUse = createAssistant([{ type: 'tool_use', id: 'a', name: 'f', input: {} }])
const result = { type: 'tool_result', tool_use_id: 'a', content: 'ok' }
const cachedText = createText('note', { cache_control: { type: 'ephemeral' } })
const call = { type: 'function_call', call_id: 'a', name: 'f', arguments: '{}' }
const output = { type: 'function_call_output', call_id: 'a', output: 'ok' }
const reasoning = { type: 'reasoning', id: 'r', summary: [] }
const createUserContent = (...parts) => ({ role: 'user', parts })
const createModelContent = (...parts) => ({ role: 'model', parts })
const prompt = createUserContent({ text: 'hello' })
const functionCall = { functionCall: { name: 'f', args: {} } }
const signedCall = { ...functionCall, thoughtSignature: 'signature' }
const functionResponse = { functionResponse: { name: 'f', response: { output: 'ok' } } }

test.each([
  ['chat', [], [createUser(), createChatCall(), chatResult]],
  ['chat', ['unanswered-call', 'orphan-result'], [createUser(), createChatCall(), createUser(), chatResult]],
  ['chat', ['arguments'], [createUser(), createChatCall('{"a'), chatResult]],
  ['chat', ['empty'], [createUser(), createAssistant(''), createUser()]],
  ['chat', ['no-user'], [createChatCall(), chatResult]],
  ['chat', ['surrogate'], [createUser('😀'.slice(1))]],
  ['anthropic', [], [createUser(), toolUse, createUser([result]), createUser([cachedText])]],
  ['anthropic', ['results-first'], [createUser(), toolUse, createUser([createText('first'), result])]],
  ['anthropic', ['unanswered-call'], [createUser(), toolUse, createUser()]],
  ['anthropic', ['orphan-result'], [createUser([result, createText('go on')])]],
  ['anthropic', ['no-user'], [toolUse, createUser([result])]],
  ['anthropic', ['empty'], [createUser([createText(' ')])]],
  ['anthropic', ['cache'], [createUser(Array(5).fill(cachedText))]],
  ['anthropic', ['system', 'system'], [{ role: 'system', content: 'rules' }, createUser()]],
  ['anthropic', ['prefill'], [createUser(), createAssistant('Well,')]],
  ['responses', [], [createUser(), reasoning, call, output]],
  ['responses', ['reasoning'], [createUser(), reasoning, createUser()]],
  ['responses', ['orphan-result'], [createUser(), output]],
  ['responses', ['unanswered-call'], [createUser(), call]],
  ['responses', [], [createUser(), { ...call, async: true }]],
  ['responses', ['caller'], [createUser(), { ...call, caller: { caller_id: 'program' } }, output]],
  [
    'anthropic',
    [],
    [
      createUser(),
      toolUse,
      createUser([{ ...result, status: 'running' }]),
      createAssistant('Waiting.'),
      createUser([result]),
    ],
  ],
  [
    'anthropic',
    ['mixed-result'],
    [createUser(), toolUse, createUser([{ ...result, content: [{ type: 'tool_reference' }, createText('a')] }])],
  ],
  [
    'gemini',
    [],
    [prompt, createModelContent(signedCall, functionCall), createUserContent(functionResponse, functionResponse)],
  ],
  ['gemini', ['pairing'], [prompt, createModelContent(signedCall, functionCall), createUserContent(functionResponse)]],
  ['gemini', ['pairing'], [prompt, createModelContent({ text: 'Hi.' }), createUserContent(functionResponse)]],
  ['gemini', ['signature'], [prompt, createModelContent(functionCall), createUserContent(functionResponse)]],
  [
    'gemini',
    [],
    [
      prompt,
      createModelContent(functionCall),
      createUserContent(functionResponse),
      createModelContent({ text: 'Done.' }),
      prompt,
    ],
  ],
  [
    'gemini',
    ['response'],
    [prompt, createModelContent(signedCall), createUserContent({ functionResponse: { name: 'f', response: 'a' } })],
  ],
  ['gemini', ['unknown-field'], [createUserContent({ type: 'text', text: 'hello' })]],
  ['gemini', ['order'], [prompt, createModelContent({ text: 'Well,' })]],
])('the checker finds in a %s body: %j', (api, rules, list) => {
  const violations = findViolations(api, { [MESSAGES_KEYS[api]]: list })
  expect(violations.map((line) => line.split(':')[0])).toEqual(rules)
})
