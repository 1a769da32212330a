// A type that a new SDK release adds fails here until it has a sample.
import { describe, expect, test } from 'vitest'
import { createWireRequest } from '../../src/formats/read-body.ts'
import { FORMATS } from '../../src/formats/registry.ts'
import { createCompactor, recallTool } from '../../src/index.ts'
import { APIS, getSentList } from '../kit/wire-messages.ts'
import { findViolations } from '../kit/wire-rules.ts'
import { SAMPLES } from './item-samples.ts'
import { createBody, createRounds, readHistory } from './requests.ts'
import { readDeclarations } from './sdk-declarations.ts'

const SDK_TYPES = {
  chat() {
    const { getTags } = readDeclarations('openai/resources/chat/completions/completions.d.ts')
    return [
      ...getTags('ChatCompletionMessageParam', 'role'),
      ...getTags('ChatCompletionContentPart | ChatCompletionContentPartRefusal | ChatCompletionMessageToolCall'),
    ]
  },
  anthropic: () =>
    [
      ['', 'messages'],
      ['Beta', 'beta/messages'],
    ].flatMap(([prefix, directory]) => {
      const { getTags, getFields } = readDeclarations(`@anthropic-ai/sdk/resources/${directory}/messages.d.ts`)
      return getTags(`${prefix}ContentBlockParam | ${getFields(`${prefix}ToolResultBlockParam`).get('content')}`)
    }),
  responses: () =>
    [
      ['', 'responses'],
      ['Beta', 'beta/responses'],
    ].flatMap(([prefix, directory]) =>
      readDeclarations(`openai/resources/${directory}/responses.d.ts`).getTags(
        ['InputItem', 'UserInputContent', 'FunctionCallOutputItem']
          .map((name) => `${prefix}Response${name}`)
          .join(' | '),
      ),
    ),
  gemini: () => readDeclarations('@google/genai/dist/genai.d.ts').getFields('Part').keys().toArray(),
}

const describeMessage = ({ role, parts }) =>
  `${role}: ${parts.map(({ kind, locked }) => kind + (locked ? '!' : '')).join(' ')}`

describe.each(APIS)('%s', (api) => {
  const samples = Object.entries(SAMPLES[api])

  test("the samples cover exactly the official SDK's types", () => {
    expect(new Set(samples.map(([type]) => type))).toEqual(new Set(SDK_TYPES[api]()))
  })

  test.each(samples)(
    '%s is read with exact bytes, and encoded data is not counted as text',
    (_type, { messages, expected }) => {
      const history = readHistory(createWireRequest(FORMATS[api], createBody(api, messages))).slice(1)
      expect(history.map(describeMessage)).toEqual(expected)
      expect(history.map(({ load }) => load.bytes)).toEqual(
        messages.map((message) => JSON.stringify(message).length + 1),
      )
      expect(Math.max(...history.map(({ load }) => load.tokens))).toBeLessThan(3000)
    },
  )

  // A trigger is valid only as the last item, which references.test.ts covers.
  test.each(samples.filter(([type]) => type !== 'compaction_trigger'))(
    '%s stays valid when it is masked, clipped or folded',
    async (_type, { messages }) => {
      let editCount = 0
      for (const [settings, tools] of [[{ maxMessages: 16 }], [{ contextWindow: 6000 }, [recallTool[api]]]]) {
        const compactor = createCompactor(settings)
        for (let roundCount = 1; roundCount <= 19; roundCount += 3) {
          const history = [...createRounds(api, 0, 2), ...messages, ...createRounds(api, 2, 2 + roundCount)]
          const request = createBody(api, history, { tools })
          const { body, report } = await compactor.fit(request)
          expect(findViolations(api, body)).toEqual([])
          expect(JSON.stringify(body).length).toBeLessThanOrEqual(report.after.bytes)
          expect(getSentList(api, body).length).toBeLessThanOrEqual(settings.maxMessages ?? Infinity)
          editCount += Number(report.changed)
        }
      }
      expect(editCount).toBeGreaterThan(4)
    },
  )
})
