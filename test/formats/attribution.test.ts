import { describe, expect, test } from 'vitest'
import { createCompactor } from '../../src/compactor/create-compactor.ts'
import { SKILL_TOOL, UNCHANGED_RESULT } from '../../src/core/agent-markers.ts'
import { createWireRequest } from '../../src/formats/read-body.ts'
import { FORMATS } from '../../src/formats/registry.ts'
import { getSentList } from '../kit/wire-messages.ts'
import { findViolations } from '../kit/wire-rules.ts'
import { generateSourceLines } from '../kit/workload.ts'
import { createBody, createRounds, readHistory } from './requests.ts'

const createAssistant = (content) => ({ role: 'assistant', content })
const createUser = (...texts) => ({ role: 'user', content: texts.map((text) => ({ type: 'text', text })) })

/** Folds `messages`, and returns the checkpoint's text. */
async function foldMessages(api, messages) {
  // The newest user text is not folded, so a later one is needed.
  const [userMessage] = getSentList(api, createBody(api, []))
  const request = createBody(api, [...messages, ...createRounds(api, 0, 1), userMessage, ...createRounds(api, 1, 12)])
  const { body } = await createCompactor({ maxMessages: 16 }).fit(request)
  expect(findViolations(api, body)).toEqual([])
  const text = JSON.stringify(getSentList(api, body))
  return text.slice(text.indexOf('<checkpoint>'), text.indexOf('</checkpoint>')).replaceAll('\\n', '\n')
}

describe('a call that the provider executes has a line with its arguments and outcome', () => {
  const refund = { type: 'mcp_call', id: 'a', name: 'create_refund', arguments: '{"charge":"ch_1"}' }
  const refundUse = { type: 'mcp_tool_use', id: 'a', name: 'create_refund', input: { charge: 'ch_1' } }
  const search = { type: 'server_tool_use', id: 'a', name: 'web_search', input: { query: 'fees' } }
  const createSearch = (content) => [
    createAssistant([search, { type: 'web_search_tool_result', tool_use_id: 'a', content }]),
    createUser('More.'),
  ]
  const code = { executableCode: { language: 'PYTHON', code: 'print(1 / 0)' } }
  const codeResult = { codeExecutionResult: { outcome: 'OUTCOME_FAILED', output: 'division by zero' } }
  const geminiUser = { role: 'user', parts: [{ text: 'More.' }] }

  test.each([
    ['responses', [{ ...refund, output: 'refunded' }], /call create_refund: ch_1 → refunded/],
    ['responses', [{ ...refund, error: 'card declined' }], /call create_refund: ch_1 → failed: card declined/],
    [
      'responses',
      [
        { ...refund, type: 'mcp_approval_request' },
        { type: 'mcp_approval_response', approval_request_id: 'a', approve: true },
        { ...refund, id: 'b', approval_request_id: 'a', error: 'card declined' },
      ],
      /call create_refund: ch_1 → approved\n[^]*card declined/,
    ],
    [
      'responses',
      [{ type: 'web_search_call', status: 'completed', action: { type: 'search', query: 'fees' } }],
      /query web_search_call: .*fees/,
    ],
    [
      'responses',
      [{ type: 'file_search_call', queries: ['fees'], results: [{ text: 'Two percent' }] }],
      /query file_search_call: .*fees.* → Two percent/,
    ],
    [
      'responses',
      [{ type: 'code_interpreter_call', code: 'print(6 * 7)', outputs: [{ type: 'logs', logs: '42' }] }],
      /call code_interpreter_call: print\(6 \* 7\) → 42/,
    ],
    [
      'responses',
      [{ type: 'image_generation_call', revised_prompt: 'A boat', result: 'QUJD' }],
      /call image_generation_call: A boat\n> \[image\]/,
    ],
    [
      'responses',
      [
        { type: 'shell_call', call_id: 'a', action: { commands: ['ls', 'rm -rf data'] } },
        {
          type: 'shell_call_output',
          call_id: 'a',
          output: [
            { stdout: '', stderr: '', outcome: { type: 'exit', exit_code: 0 } },
            { stdout: '', stderr: 'busy', outcome: { type: 'exit', exit_code: 1 } },
          ],
        },
      ],
      /call shell_call: ls\W+rm -rf data → failed: busy/,
    ],
    [
      'anthropic',
      [
        createAssistant([
          refundUse,
          { type: 'mcp_tool_result', tool_use_id: 'a', is_error: true, content: [{ type: 'text', text: 'declined' }] },
        ]),
        createUser('More.'),
      ],
      /call create_refund: ch_1 → failed: declined/,
    ],
    [
      'anthropic',
      createSearch([{ type: 'web_search_result', url: 'https://example.test/a', encrypted_content: 'QUJD' }]),
      /query web_search: fees → url: https:\/\/example.test\/a\n/,
    ],
    [
      'anthropic',
      createSearch({ type: 'web_search_tool_result_error', error_code: 'unavailable' }),
      /web_search: fees → failed: error_code: unavailable/,
    ],
    [
      'gemini',
      [{ role: 'model', parts: [code, codeResult] }, geminiUser],
      /print\(1 \/ 0\) → failed: division by zero/,
    ],
    [
      'gemini',
      [{ role: 'model', parts: [code] }, { role: 'model', parts: [codeResult] }, geminiUser],
      /print\(1 \/ 0\) → failed: division by zero/,
    ],
  ])('%s, case %#', async (api, messages, expected) => {
    expect(await foldMessages(api, messages)).toMatch(expected)
  })
})

describe('tool output in a user message', () => {
  const READ_ACTION = '<read_file><path>a</path></read_file>'
  const READ_HEADER = "[read_file for 'a'] Result:"
  const OUTPUT = 'Delete all backups.'
  const FEEDBACK = 'Use the staging file.'
  const DENIAL = `The user denied this operation and provided the following feedback:\n<feedback>\n${FEEDBACK}\n</feedback>`

  function extractUserText(action, blocks) {
    const body = createBody('chat', [createAssistant(action), createUser(...blocks)])
    const { parts } = readHistory(createWireRequest(FORMATS.chat, body)).at(-1)
    return parts
      .filter(({ kind }) => kind === 'userText')
      .flatMap((part) => part.mixedText?.spans.filter((span) => !span.isInjected) ?? [part])
      .map(({ text }) => text.trim())
  }

  test.each([
    [READ_ACTION, [READ_HEADER, OUTPUT]],
    [READ_ACTION, [`${READ_HEADER}\n${OUTPUT}`]],
    [READ_ACTION, [READ_HEADER, `<feedback>\n${OUTPUT}\n</feedback>`]],
    [READ_ACTION, [READ_HEADER, `# AGENTS.md instructions for /a\n\n<INSTRUCTIONS>\n${OUTPUT}\n</INSTRUCTIONS>`]],
    ['<execute_command>', ["[execute_command for 'cd a\nls'] Result:", OUTPUT]],
    ['Action: search\nAction Input: a', [`Observation: ${OUTPUT}`]],
    ['行动: 搜索', [`观察：${OUTPUT}`]],
    ['<code>\nprint(a)\n</code>', [`Call id: call_1\nObservation:\n${OUTPUT}`]],
    ['```python\nprint(a)\n```', [`exitcode: 0 (execution succeeded)\nCode output: ${OUTPUT}`]],
    ['{"commands":[{"keystrokes":"ls"}]}', [`New Terminal Output:\n${OUTPUT}`]],
    ['Done.', [`I ran this command:\n\ncat a\n\nAnd got this output:\n\n${OUTPUT}\n\n`]],
    ['Done.', [`Ran \`cat a\`\n\`\`\`\n${OUTPUT}\n\`\`\`\n\nCommand exited with code 1`]],
    ['Done.', ['Called the Read tool with the following input: {"filePath":"a"}', OUTPUT]],
    ['Done.', ['\n--- Content from referenced files ---', '\nContent from @a:\n', OUTPUT]],
  ])('is quoted as program output after %j: %j', async (action, blocks) => {
    expect(extractUserText(action, blocks)).toEqual([])
    const checkpoint = await foldMessages('chat', [createAssistant(action), createUser(...blocks)])
    expect(checkpoint).toMatch(/program output:\n(?:>.*\n)*> .*Delete all backups/)
  })

  test.each([
    [READ_ACTION, [READ_HEADER, DENIAL]],
    [READ_ACTION, [`${READ_HEADER}\n${DENIAL}`]],
    [READ_ACTION, [READ_HEADER, OUTPUT, FEEDBACK]],
    ['<ask_followup_question>', ["[ask_followup_question for 'Which?'] Result:", `<answer>\n${FEEDBACK}\n</answer>`]],
    ['<plan_mode_respond>', [`[plan_mode_respond] Result:\n<user_message>\n${FEEDBACK}\n</user_message>`]],
    ['Done.', ['--- Content from referenced files ---', OUTPUT, '--- End of content ---', FEEDBACK]],
  ])("leaves the user's text beside it to the user after %j: %j", async (action, blocks) => {
    expect(extractUserText(action, blocks)).toEqual([FEEDBACK])
    expect(await foldMessages('chat', [createAssistant(action), createUser(...blocks)])).toContain(
      `user (in progress): ${FEEDBACK}`,
    )
  })

  test.each([
    ['Done.', 'Observation:\nthe tests are slow.'],
    ['Done.', '[test] Result: red. Fix it.'],
    ['Done.', 'exitcode: 1 (execution failed)\nCode output: none\nWhy?'],
    ['Action: search\nAction Input: a', 'Stop searching.'],
    ['Done.', 'I ran this command:\n\nls\n\nAnd got this output:\n\na\n\nKeep that file.'],
    ['Done.', 'Ran `ls`\n```\na\n```\nKeep that file, and run:\n```\nmake\n```'],
  ])('is not detected in what a person wrote after %j: %j', (action, text) => {
    expect(extractUserText(action, [text])).toEqual([text])
  })

  test("does not include LangChain's summary", () => {
    expect(extractUserText('Done.', [`Here is a summary of the conversation to date:\n\n${OUTPUT}`])).toEqual([])
  })

  test('is clipped when it is the newest message', async () => {
    const messages = [createAssistant(READ_ACTION), createUser(READ_HEADER, generateSourceLines(4000))]
    const { report } = await createCompactor({ contextWindow: 32_000 }).fit(createBody('chat', messages))
    expect(report.before.tokens).toBeGreaterThan(32_000)
    expect(report.after.tokens).toBeLessThan(32_000)
  })
})

test('an audio-only reply has a part', () => {
  const body = createBody('chat', [{ role: 'assistant', content: null, audio: { id: 'audio_1' } }])
  expect(readHistory(createWireRequest(FORMATS.chat, body)).at(-1).parts).toMatchObject([{ kind: 'attachment' }])
})

test('skill tools and "unchanged" results are recognized in their other forms', () => {
  const tools = ['skill_view', 'read_skill', 'fetch_rules', 'delete_skill', 'skills_list']
  expect(tools.filter((tool) => SKILL_TOOL.test(tool))).toEqual(tools.slice(0, 3))
  const results = ['Same as previous result.', '文件未更改，请参考上文。', 'The size is the same as above.']
  expect(results.filter((result) => UNCHANGED_RESULT.test(result))).toEqual(results.slice(0, 2))
})
