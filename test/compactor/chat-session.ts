import { generateSourceText } from '../kit/workload.ts'

/** Creates a Chat assistant message with one tool call, and the call's result. */
export const createToolStep = (id: string, name: string, input: object, content: string): any[] => [
  {
    role: 'assistant',
    content: null,
    tool_calls: [{ id, type: 'function', function: { name, arguments: JSON.stringify(input) } }],
  },
  { role: 'tool', tool_call_id: id, content },
]

/** Creates `stepCount` file reads, each with a result of about `resultLength` characters. */
export const createReadSteps = (stepCount: number, resultLength: number = 2000, firstIndex: number = 0): any[] =>
  Array.from({ length: stepCount }, (_, offset) => firstIndex + offset).flatMap((index) =>
    createToolStep(
      `c${index}`,
      'read',
      { path: `src/part_${index}/index.ts` },
      `marker_${index}_ ${generateSourceText(resultLength)}`,
    ),
  )

/** Creates a Chat body with a system prompt, one user message and `stepCount` file reads. */
export const createChatSession = (stepCount: number, resultLength?: number, userText: string = 'Port the parser.') => ({
  model: 'm',
  messages: [
    { role: 'system', content: 'You are a coding agent.' },
    { role: 'user', content: userText },
    ...createReadSteps(stepCount, resultLength),
  ],
})
