import { expect, test } from 'vitest'
import { extractValidSummary } from '../../src/summary/validation.ts'

const validate = (text) => extractValidSummary({ text, complete: true }, [])

const CALLS = {
  Hermes: '<tool_call>\n{"name": "read", "arguments": {"path": "a.ts"}}\n</tool_call>',
  Qwen: '<function=read>\n<parameter=path>a.ts</parameter>\n</function>',
  DeepSeek: '<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>read<｜tool▁sep｜>{"path":"a.ts"}',
  DSML: '<｜DSML｜function_calls><｜DSML｜invoke name="read">',
  Kimi: '<|tool_calls_section_begin|><|tool_call_begin|>functions.read:0',
  MiniMax: '<minimax:tool_call><invoke name="read"></invoke></minimax:tool_call>',
  Mistral: '[TOOL_CALLS]read[ARGS]{"path": "a.ts"}',
  Llama: '<|python_tag|>read.call(path="a.ts")',
  Harmony: '<|channel|>commentary to=functions.read <|constrain|>json<|message|>{}',
  Gemma: '<start_function_call>call:read{path:a.ts}<end_function_call>',
  Gemini: '```tool_code\nprint(default_api.read(path="a.ts"))\n```',
  Cohere: '<|START_ACTION|>[{"tool_name": "read"}]<|END_ACTION|>',
  JSON: '{"name": "read", "parameters": {"path": "a.ts"}}',
}

test.each(Object.entries(CALLS))('tool-call markup is refused, also after prose: %s', (_, markup) => {
  expect(validate(markup)).toBeUndefined()
  expect(validate(`I will look at the file first.\n\n${markup}`)).toBeUndefined()
})

test.each(['<read_file>\n<path>src/main.ts</path>\n</read_file>', '[read_file(path="src/main.ts")]'])(
  'a response that is only a call is refused: %j',
  (text) => expect(validate(text)).toBeUndefined(),
)

test('a summary may quote markup as code', () => {
  const summary =
    'Goal: parse `<tool_call>` and `[TOOL_CALLS]` in the stream.\nNext step: call read(path) on the fixture.'
  expect(validate(summary)).toBe(summary)
})

test('leading reasoning is removed, and unfinished reasoning is no summary', () => {
  expect(validate('<think>Let me see.</think>\nGoal: ship it.')).toBe('Goal: ship it.')
  expect(validate('<think>Let me see what the goal is')).toBeUndefined()
})
