// Inputs that each grow in one dimension, chosen to reach the different paths of the parser and the planner.
import { APIS, type Body } from '../../test/kit/wire-messages.ts'
import { generateSourceLines, generateSourceText } from '../../test/kit/workload.ts'
import { API_TITLES, generateSession } from './generated.ts'

export interface Shape {
  /** Describes the input at scale 1. */
  readonly name: string
  readonly createBody: (scale: number) => Body
  /** Default: a window of 32,000 tokens. */
  readonly settings?: object
}

/** Each repeats to a text on which a careless regular expression backtracks. */
const BACKTRACKING_UNITS = [
  ' ',
  '\n',
  'a',
  'a/',
  '1.',
  '<a ',
  '<system-reminder>',
  '"\\',
  'error: ',
  '```\n',
  'a && ',
  '中',
]
const NEXT_TURN = [
  { role: 'assistant', content: 'Done.' },
  { role: 'user', content: 'Continue.' },
]

const createList = <Item>(length: number, createItem: (index: number) => Item): Item[] =>
  Array.from({ length }, (_, index) => createItem(index))
const createChatBody = (messages: Body[]): Body => ({ model: 'mock-1', messages })
const createTextParts = (count: number): Body[] =>
  createList(count, (index) => ({ type: 'text', text: generateSourceLines(3, 3 * index) }))
const generateMessages = (messageCount: number, meanResultLength?: number): Body[] =>
  generateSession({ messageCount, meanResultLength }).messages
const generateLongSession = (scale: number): Body => generateSession({ messageCount: 1000 * scale })

/** Creates a dialog of `turnCount` turns, with the message from `createExtra` after each user message. */
const createDialog = (turnCount: number, createExtra: (index: number) => Body): Body[] => [
  ...createList(turnCount, (index) => [
    { role: 'user', content: `Review module ${index}.` },
    createExtra(index),
    { role: 'assistant', content: generateSourceLines(20, 20 * index) },
  ]).flat(),
  NEXT_TURN[1],
]

function createBacktrackingBody(scale: number): Body {
  const messages = BACKTRACKING_UNITS.flatMap((unit, index) => {
    const id = `repetition_${index}`
    const content = `x${unit.repeat((10_000 * scale) / unit.length)}!`
    const call = { id, type: 'function', function: { name: 'bash', arguments: JSON.stringify({ command: content }) } }
    return [
      { role: 'user', content },
      { role: 'assistant', content, tool_calls: [call] },
      { role: 'tool', tool_call_id: id, content },
      { role: 'assistant', content },
    ]
  })
  return createChatBody([...messages, ...generateMessages(101)])
}

function createParallelCallsBody(scale: number): Body {
  const [task, ...rounds] = generateMessages(400 * scale)
  const assistantMessage = { role: 'assistant', tool_calls: rounds.flatMap((message) => message.tool_calls ?? []) }
  return createChatBody([task, assistantMessage, ...rounds.filter(({ role }) => role === 'tool')])
}

/** Every request of the first turn is irreducible, because of its user message. */
function createOversizedTurnBody(scale: number): Body {
  const content = `<system-reminder>${generateSourceText(5000)}</system-reminder>\n${generateSourceText(300_000 * scale)}`
  const rounds = generateMessages(200 * scale, 100).filter((message) => message.role === 'tool' || message.tool_calls)
  return createChatBody([{ role: 'user', content }, ...rounds, ...NEXT_TURN])
}

const createSystemPromptBody = (promptLength: number, scale: number): Body =>
  createChatBody([
    { role: 'system', content: generateSourceText(promptLength) },
    ...generateMessages(2000 * scale, 100),
  ])

function replaceLastContent(messages: Body[], content: unknown): Body {
  return createChatBody(messages.with(-1, { ...messages.at(-1), content }))
}

function createImageMessage(index: number): Body {
  const url = `data:image/png;base64,${btoa(`image ${index}`.padEnd(1500))}`
  return { role: 'user', content: [{ type: 'image_url', image_url: { url } }] }
}

export const SHAPES: readonly Shape[] = [
  ...APIS.map((api) => ({
    name: `1,000 messages, ${API_TITLES[api]}`,
    createBody: (scale: number) => generateSession({ api, messageCount: 1000 * scale }),
  })),
  { name: '1,000 messages, limit of 500 messages', settings: { maxMessages: 500 }, createBody: generateLongSession },
  { name: '1,000 messages, limit of 200 kB', settings: { maxBytes: 200_000 }, createBody: generateLongSession },
  { name: '1,000 messages, no limit', settings: { maxMessages: 0 }, createBody: generateLongSession },
  {
    name: 'One result of 1.5 MB',
    createBody: (scale) => replaceLastContent(generateMessages(21), generateSourceText(1.5e6 * scale)),
  },
  { name: '10 results of 150 kB', createBody: (scale) => createChatBody(generateMessages(20 * scale, 150_000)) },
  {
    name: '200 parallel calls',
    settings: { contextWindow: 128_000, maxMessages: 0 },
    createBody: createParallelCallsBody,
  },
  {
    name: '4,000 parts in one old message',
    createBody: (scale) => createChatBody([{ role: 'user', content: createTextParts(4000 * scale) }, ...NEXT_TURN]),
  },
  {
    name: '4,000 parts in the newest result',
    createBody: (scale) => replaceLastContent(generateMessages(21), createTextParts(4000 * scale)),
  },
  {
    name: '4,000 text parts in the newest user message',
    createBody: (scale) => replaceLastContent([...generateMessages(21), ...NEXT_TURN], createTextParts(4000 * scale)),
  },
  {
    name: '300 distinct tool additions',
    settings: { contextWindow: 128_000, maxMessages: 0 },
    createBody: (scale) => ({
      model: 'mock-1',
      input: createDialog(300 * scale, (index) => ({
        type: 'additional_tools',
        role: 'developer',
        tools: [{ type: 'function', name: `tool_${index}` }],
      })),
    }),
  },
  {
    name: '1,000 system messages',
    createBody: (scale) =>
      createChatBody(
        createDialog(1000 * scale, (index) => ({ role: 'system', content: `Reminder ${index}: be brief.` })),
      ),
  },
  { name: '500 images', createBody: (scale) => createChatBody(createDialog(500 * scale, createImageMessage)) },
  {
    name: '2,000 messages, system prompt near the limit',
    settings: { contextWindow: 32_000, minShadowedTokens: 1e9 },
    createBody: (scale) => createSystemPromptBody(70_000, scale),
  },
  {
    name: '2,000 messages, system prompt over the limit',
    createBody: (scale) => createSystemPromptBody(200_000, scale),
  },
  {
    name: 'Newest user message of 1.5 MB',
    createBody: (scale) =>
      replaceLastContent([...generateMessages(21), ...NEXT_TURN], generateSourceText(1.5e6 * scale)),
  },
  { name: '100 steps after a user message of 300 kB', createBody: createOversizedTurnBody },
  { name: 'Repetitive texts of 10 kB', createBody: createBacktrackingBody },
]
