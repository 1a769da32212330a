import { buildCheckpoint, type BuiltCheckpoint, type CheckpointOptions } from '../../../src/core/checkpoint/build.ts'
import { parseCheckpoint } from '../../../src/core/checkpoint/parse.ts'
import { SYNTHETIC_ID, type HistoryMessage, type Part } from '../../../src/core/history.ts'
import { ZERO_LOAD, type Load } from '../../../src/core/load.ts'
import { measureText } from '../../../src/core/tokens/estimate.ts'

export type Group = {
  role: HistoryMessage['role']
  parts: Pick<Part, 'kind' | 'text' | 'tool' | 'callId' | 'failed'>[]
}[]

export const createUser = (text: string): Group => [{ role: 'user', parts: [{ kind: 'userText', text }] }]
export const createInjected = (text: string): Group => [{ role: 'user', parts: [{ kind: 'injectedText', text }] }]
export const createStored = (text: string): Group => [{ role: 'user', parts: [{ kind: 'checkpoint', text }] }]
export const createReply = (text: string): Group => [{ role: 'assistant', parts: [{ kind: 'assistantText', text }] }]
export const createCall = (tool: string, args: unknown, result: string, failed = false): Group => [
  {
    role: 'assistant',
    parts: [{ kind: 'call', tool, callId: 'c', text: typeof args === 'string' ? args : JSON.stringify(args) }],
  },
  { role: 'tool', parts: [{ kind: 'result', callId: 'c', text: result, failed }] },
]

export const toMessages = (groups: readonly Group[], firstId = 1): HistoryMessage[] =>
  groups.flat().map(({ role, parts }, index) => {
    const id = firstId + index
    return {
      id,
      role,
      load: ZERO_LOAD,
      parts: parts.map((part) => ({ ...part, load: measureText(part.text), origin: id, path: [] })),
    }
  })

export const createBudget = (tokens: number): Load => ({ ...ZERO_LOAD, tokens, bytes: Infinity })

type Options = Partial<CheckpointOptions> & { retainedParts?: readonly Part[]; tail?: readonly HistoryMessage[] }

export function build(
  originals: readonly HistoryMessage[],
  { retainedParts = [], tail = [], ...options }: Options = {},
): BuiltCheckpoint {
  const blank: Part = { kind: 'checkpoint', text: '', load: ZERO_LOAD, origin: SYNTHETIC_ID, path: [] }
  const placeholder: HistoryMessage = {
    id: SYNTHETIC_ID,
    role: 'user',
    load: ZERO_LOAD,
    parts: [blank, ...retainedParts],
  }
  return buildCheckpoint({
    originals,
    messages: [placeholder, ...tail],
    budget: createBudget(4000),
    recall: false,
    ...options,
  })
}

export const render = (groups: readonly Group[], options?: Options): string => build(toMessages(groups), options).text

/** Returns the texts that a checkpoint attributes to one kind of origin. */
export const getTexts = (checkpoint: string, kind: string): string[] =>
  parseCheckpoint(checkpoint)!.entries.flatMap((entry) =>
    entry.kind === kind && 'text' in entry ? entry.text.trimEnd() : [],
  )

/** Returns file reads whose results total far more than any budget in these tests. */
export const createFileReads = (count: number): Group[] =>
  Array.from({ length: count }, (_, index) =>
    createCall(
      'read',
      { path: `src/module${index}.ts` },
      Array.from({ length: 80 }, (_, line) => `const v${index}x${line} = f(${line})`).join('\n'),
    ),
  )
