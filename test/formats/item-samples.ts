// One sample of every item type of each API, in a valid sequence of messages.
import type { Api } from '../kit/wire-messages.ts'
import { generateSourceLines } from '../kit/workload.ts'
import { createAssistant, createUser } from './requests.ts'

export interface Sample {
  messages: object[]
  /** The expected reading of each message, as `role: part kinds`. `!` marks a locked part. */
  expected: string[]
}

const TEXT = generateSourceLines(20)
const BASE64 = 'QUJD'.repeat(20_000)
const IMAGE_URL = `data:image/png;base64,${BASE64}`

const createSample = (...rows: [message: object, expected: string][]): Sample => ({
  messages: rows.map(([message]) => message),
  expected: rows.map(([, expected]) => expected),
})
const text = { type: 'text', text: TEXT }

const chat: Record<string, Sample> = {
  system: createSample([{ role: 'system', content: TEXT }, 'system: injectedText']),
  developer: createSample([{ role: 'developer', content: [text] }, 'system: injectedText']),
  user: createSample([{ role: 'user', content: TEXT }, 'user: userText']),
  assistant: createSample([{ role: 'assistant', content: null, refusal: 'No.' }, 'assistant: assistantText']),
  tool: createSample(
    [
      { role: 'assistant', tool_calls: [{ id: 'a', type: 'function', function: { name: 'f', arguments: '{}' } }] },
      'assistant: call',
    ],
    [{ role: 'tool', tool_call_id: 'a', content: [text] }, 'tool: result'],
  ),
  custom: createSample(
    [
      { role: 'assistant', tool_calls: [{ id: 'a', type: 'custom', custom: { name: 'f', input: TEXT } }] },
      'assistant: call',
    ],
    [{ role: 'tool', tool_call_id: 'a', content: TEXT }, 'tool: result'],
  ),
  function: createSample(
    [
      { role: 'assistant', content: 'Calling.', function_call: { name: 'f', arguments: '{}' } },
      'assistant: assistantText call',
    ],
    [{ role: 'function', name: 'f', content: TEXT }, 'tool: result'],
  ),
  text: createSample([createUser(text), 'user: userText']),
  refusal: createSample([createAssistant({ type: 'refusal', refusal: 'No.' }), 'assistant: attachment!']),
  image_url: createSample([createUser({ type: 'image_url', image_url: { url: IMAGE_URL } }), 'user: image']),
  input_audio: createSample([
    createUser({ type: 'input_audio', input_audio: { data: BASE64, format: 'wav' } }),
    'user: attachment',
  ]),
  file: createSample([createUser({ type: 'file', file: { file_data: BASE64 } }), 'user: attachment']),
}

const toolUse = { type: 'tool_use', id: 'a', name: 'f', input: { path: 'a.ts' } }
const createToolResultSample = (block: object, expected: string): Sample =>
  createSample(
    [createAssistant(toolUse), 'assistant: call'],
    [createUser({ type: 'tool_result', tool_use_id: 'a', content: [block] }), `user: ${expected}`],
  )
const createServerToolSample = (type: string, content: unknown, callType = 'server_tool_use'): Sample =>
  createSample([
    createAssistant({ ...toolUse, type: callType }, { type, tool_use_id: 'a', content }, text),
    'assistant: call! result! assistantText',
  ])
const createAssistantBlockSample = (block: object, expected: string): Sample =>
  createSample([createAssistant(block, text), `assistant: ${expected} assistantText`])
const createToolChangeSample = (type: string): Sample =>
  createSample([
    { role: 'system', content: [{ type, tool: { type: 'tool_reference', name: 'f' } }] },
    'system: attachment!',
  ])
const toolReference = { type: 'tool_reference', tool_name: 'f' }

const anthropic: Record<string, Sample> = {
  text: createSample([createUser(text), 'user: userText']),
  image: createToolResultSample(
    { type: 'image', source: { type: 'base64', media_type: 'image/png', data: BASE64 } },
    'image',
  ),
  document: createSample([
    createUser({ type: 'document', source: { type: 'base64', media_type: 'application/pdf', data: BASE64 } }),
    'user: attachment',
  ]),
  search_result: createToolResultSample(
    { type: 'search_result', title: 'A', source: 'a.ts', content: [text] },
    'result! result',
  ),
  tool_reference: createToolResultSample(toolReference, 'attachment!'),
  browser_state: createToolResultSample(
    { type: 'browser_state', tabs: [{ tab_id: '1', title: TEXT, url: 'about:blank' }] },
    'attachment!',
  ),
  thinking: createAssistantBlockSample({ type: 'thinking', thinking: TEXT, signature: BASE64 }, 'reasoning'),
  redacted_thinking: createAssistantBlockSample({ type: 'redacted_thinking', data: 'QUJD' }, 'reasoning'),
  tool_use: createToolResultSample(text, 'result'),
  tool_result: createSample(
    [createAssistant(toolUse), 'assistant: call'],
    [createUser({ type: 'tool_result', tool_use_id: 'a' }), 'user: result!'],
  ),
  server_tool_use: createServerToolSample('web_search_tool_result', []),
  web_search_tool_result: createServerToolSample('web_search_tool_result', [
    { type: 'web_search_result', encrypted_content: 'QUJD' },
  ]),
  web_fetch_tool_result: createServerToolSample('web_fetch_tool_result', {
    content: { source: { type: 'base64', data: BASE64 } },
  }),
  advisor_tool_result: createServerToolSample('advisor_tool_result', { text: TEXT }),
  code_execution_tool_result: createServerToolSample('code_execution_tool_result', { stdout: TEXT }),
  bash_code_execution_tool_result: createServerToolSample('bash_code_execution_tool_result', { stdout: TEXT }),
  text_editor_code_execution_tool_result: createServerToolSample('text_editor_code_execution_tool_result', {
    content: TEXT,
  }),
  tool_search_tool_result: createServerToolSample('tool_search_tool_result', { tool_references: [toolReference] }),
  mcp_tool_use: createServerToolSample('mcp_tool_result', TEXT, 'mcp_tool_use'),
  mcp_tool_result: createServerToolSample('mcp_tool_result', [text], 'mcp_tool_use'),
  mcp_tool_listing: createAssistantBlockSample(
    { type: 'mcp_tool_listing', mcp_server_name: 's', tools: [] },
    'attachment!',
  ),
  container_upload: createSample([createUser({ type: 'container_upload', file_id: 'file_1' }), 'user: attachment!']),
  compaction: createAssistantBlockSample({ type: 'compaction', content: TEXT }, 'attachment!'),
  fallback: createAssistantBlockSample({ type: 'fallback', from: { model: 'a' }, to: { model: 'b' } }, 'attachment!'),
  tool_addition: createToolChangeSample('tool_addition'),
  tool_removal: createToolChangeSample('tool_removal'),
}

const inputText = { type: 'input_text', text: TEXT }
const createModelItemSample = (type: string, fields: object, expected = 'attachment!'): Sample =>
  createSample([{ type, id: 'item_1', ...fields }, `assistant: ${expected}`])
const createSystemItemSample = (type: string, fields: object): Sample =>
  createSample([{ type, ...fields }, 'system: attachment!'])
/** Returns the same sample under the types of a call and of its output. */
function toolItems(
  type: string,
  call: object,
  output: object,
  [callKind, outputKinds]: string[],
  outputType = `${type}_output`,
) {
  const pair = createSample(
    [{ type, call_id: 'a', ...call }, `assistant: ${callKind}`],
    [{ type: outputType, call_id: 'a', ...output }, `tool: ${outputKinds}`],
  )
  return { [type]: pair, [outputType]: pair }
}
const mcpApproval = createSample(
  [{ type: 'mcp_approval_request', id: 'a', name: 'f', arguments: '{}' }, 'assistant: call'],
  [{ type: 'mcp_approval_response', approval_request_id: 'a', approve: true }, 'tool: result!'],
  [
    { type: 'mcp_call', id: 'b', approval_request_id: 'a', name: 'f', arguments: '{}', output: TEXT },
    'assistant: result!',
  ],
)

const responses: Record<string, Sample> = {
  message: createSample([
    { type: 'message', id: 'msg_1', ...createAssistant({ type: 'output_text', text: TEXT }) },
    'assistant: assistantText',
  ]),
  input_text: createSample([createUser(inputText), 'user: userText']),
  input_image: createSample([createUser({ type: 'input_image', image_url: IMAGE_URL }), 'user: image']),
  input_file: createSample([createUser({ type: 'input_file', file_data: BASE64 }), 'user: attachment']),
  input_audio: createSample([
    createUser({ type: 'input_audio', audio_url: `data:audio/wav;base64,${BASE64}` }),
    'user: attachment',
  ]),
  input_video_reference: createSample([
    createUser({ type: 'input_video_reference', video_id: 'video_1' }),
    'user: attachment',
  ]),
  agent_message: createSample([
    { type: 'agent_message', author: '/root', recipient: '/root/worker', content: [inputText] },
    'user: userText',
  ]),
  reasoning: createModelItemSample(
    'reasoning',
    { summary: [{ type: 'summary_text', text: TEXT }], encrypted_content: 'QUJD' },
    'reasoning!',
  ),
  file_search_call: createModelItemSample(
    'file_search_call',
    { queries: ['a'], results: [{ text: TEXT }] },
    'call! result!',
  ),
  web_search_call: createModelItemSample(
    'web_search_call',
    { action: { type: 'search', query: 'a' } },
    'call! result!',
  ),
  code_interpreter_call: createModelItemSample(
    'code_interpreter_call',
    {
      code: TEXT,
      outputs: [{ type: 'image', url: IMAGE_URL }],
    },
    'call! result!',
  ),
  image_generation_call: createModelItemSample('image_generation_call', { result: BASE64 }, 'call! image!'),
  mcp_list_tools: createModelItemSample('mcp_list_tools', { server_label: 's', tools: [] }),
  compaction: createModelItemSample('compaction', { encrypted_content: 'QUJD' }),
  item_reference: createModelItemSample('item_reference', {}),
  mcp_approval_request: mcpApproval,
  mcp_approval_response: mcpApproval,
  mcp_call: mcpApproval,
  additional_tools: createSystemItemSample('additional_tools', {
    role: 'developer',
    tools: [{ type: 'function', name: 'f' }],
  }),
  configuration_update: createSystemItemSample('configuration_update', { reasoning: { effort: 'low' } }),
  reasoning_deadline: createSystemItemSample('reasoning_deadline', {
    deadline: '2030-01-01T00:00:00Z',
    reason: 'activated',
  }),
  current_time_reminder: createSystemItemSample('current_time_reminder', { current_time: '2030-01-01T00:00:00Z' }),
  compaction_trigger: createSystemItemSample('compaction_trigger', {}),
  ...toolItems('function_call', { name: 'f', arguments: '{}' }, { output: [inputText] }, ['call', 'result']),
  ...toolItems('custom_tool_call', { name: 'f', input: TEXT }, { output: TEXT }, ['call', 'result']),
  ...toolItems(
    'computer_call',
    { actions: [{ type: 'screenshot' }] },
    { output: { type: 'computer_screenshot', image_url: IMAGE_URL } },
    ['call!', 'image!'],
  ),
  ...toolItems('local_shell_call', { action: { command: ['ls'] } }, { call_id: undefined, id: 'a', output: TEXT }, [
    'call!',
    'result',
  ]),
  ...toolItems('shell_call', { action: { commands: ['ls'] } }, { output: [{ stdout: TEXT, stderr: '' }] }, [
    'call!',
    'result result',
  ]),
  ...toolItems('apply_patch_call', { operation: { type: 'delete_file', path: 'a' } }, { status: 'completed' }, [
    'call!',
    'attachment!',
  ]),
  ...toolItems(
    'multi_agent_call',
    { action: 'list_agents', arguments: '{}' },
    { output: [{ type: 'output_text', text: TEXT }] },
    ['call', 'attachment!'],
  ),
  ...toolItems('clock_call', {}, { output: '12:00' }, ['call!', 'result']),
  ...toolItems('video_metadata_call', { execution: 'client' }, { output: { duration_seconds: 1 } }, [
    'call!',
    'attachment!',
  ]),
  ...toolItems('video_read_call', { execution: 'client' }, { output: { frames: [{ image_url: IMAGE_URL }] } }, [
    'call!',
    'attachment!',
  ]),
  ...toolItems('program', { code: TEXT, fingerprint: 'a' }, { result: TEXT }, ['call!', 'result']),
  ...toolItems(
    'tool_search_call',
    { arguments: { query: 'f' } },
    { tools: [{ type: 'function', name: 'f' }] },
    ['call!', 'attachment!'],
    'tool_search_output',
  ),
}

const createUserPartSample = (part: object, expected: string): Sample =>
  createSample([{ role: 'user', parts: [part] }, `user: ${expected}`])
const createModelPartSample = (part: object, expected: string): Sample =>
  createSample([{ role: 'model', parts: [part] }, `assistant: ${expected}`])
const inlineData = { mimeType: 'image/png', data: BASE64 }
const createFunctionResponseSample = (fields: object, expected: string): Sample =>
  createSample(
    [
      { role: 'model', parts: [{ functionCall: { name: 'f', args: {} }, thoughtSignature: 'QUJD' }] },
      'assistant: call',
    ],
    [{ role: 'user', parts: [{ functionResponse: { name: 'f', ...fields } }] }, `user: ${expected}`],
  )

const gemini: Record<string, Sample> = {
  text: createUserPartSample({ text: TEXT }, 'userText'),
  thought: createModelPartSample({ text: TEXT, thought: true }, 'reasoning'),
  thoughtSignature: createModelPartSample({ thoughtSignature: BASE64 }, 'attachment!'),
  inlineData: createModelPartSample({ inlineData }, 'image!'),
  fileData: createUserPartSample({ fileData: { mimeType: 'application/pdf', fileUri: 'files/a' } }, 'attachment'),
  audioTranscription: createUserPartSample({ audioTranscription: { text: TEXT } }, 'attachment'),
  functionCall: createFunctionResponseSample({ response: { lines: TEXT.split('\n') } }, 'result'),
  functionResponse: createFunctionResponseSample(
    { response: { output: TEXT }, parts: [{ inlineData }] },
    'result image',
  ),
  executableCode: createModelPartSample({ executableCode: { language: 'PYTHON', code: TEXT } }, 'call!'),
  codeExecutionResult: createModelPartSample(
    { codeExecutionResult: { outcome: 'OUTCOME_OK', output: TEXT } },
    'result!',
  ),
  toolCall: createModelPartSample({ toolCall: { id: 'a', args: {} } }, 'call!'),
  toolResponse: createModelPartSample({ toolResponse: { id: 'a', response: { text: TEXT } } }, 'result!'),
  // These fields only describe the media in the same part.
  ...Object.fromEntries(
    [
      'mediaResolution',
      'mediaProcessing',
      ...'video part speech document spreadsheet audio image'.split(' ').map((kind) => `${kind}Metadata`),
    ].map((field) => [field, createUserPartSample({ inlineData, [field]: {} }, 'image')]),
  ),
}

export const SAMPLES: Record<Api, Record<string, Sample>> = { chat, anthropic, responses, gemini }
