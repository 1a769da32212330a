// Produces the text that a reader gets, for each method that the judged score compares.
import { readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { createCompactor } from '../../src/index.ts'
import { getHostDirectory } from '../../test/kit/dsh-host.ts'
import { parseWireMessages, type Body } from '../../test/kit/wire-messages.ts'
import { detectApi } from '../inputs/recorded.ts'
import { findFoldedRequest } from './evidence.ts'
import type { AskModel } from './model.ts'
import type { QuestionSet } from './questions.ts'

export const METHOD_NAMES = ['Plimsoll, no model', 'Plimsoll, with summary', "DSH's own summary"] as const
export const JUDGED_WINDOW = 80_000

/** Returns a conversation as one text, so that an endpoint without the recorded tools can read it. */
function formatTranscript(body: Body): string {
  return parseWireMessages(detectApi(body), body)
    .map(({ role, texts, reasoning, calls, results }) =>
      [
        `[${role}]`,
        ...reasoning.map((text) => `(reasoning) ${text}`),
        ...results.map(({ text }) => `(tool result) ${text}`),
        ...texts,
        ...calls.map((call) => `(tool call) ${call.name} ${call.arguments}`),
      ].join('\n'),
    )
    .join('\n\n')
}

function extractCheckpoint(body: Body): string {
  const texts = parseWireMessages(detectApi(body), body).map(({ texts }) => texts.join('\n\n'))
  return texts.find((text) => text.startsWith('<checkpoint>'))!
}

/** Reads the prompt from the installed host, which does not export it. */
function readStockInstruction(): string {
  const path = createRequire(join(getHostDirectory(), 'package.json')).resolve('@deepseek-ai/dsh-compaction-basic')
  const lines = /const COMPACTION_INSTRUCTION = \[([^]*?)\]\.join/.exec(readFileSync(path, 'utf8'))?.[1]
  if (lines === undefined) throw new Error(`${path} has no COMPACTION_INSTRUCTION`)
  return (lines.match(/^\s*".*"/gm) ?? []).map((line) => JSON.parse(line)).join('\n')
}

/** Returns one text for each of `METHOD_NAMES`, all for the same folded range. A text is undefined until its summary exists. */
export async function createCheckpoints(set: QuestionSet, askModel: AskModel): Promise<(string | undefined)[]> {
  const folded = await findFoldedRequest(set, { contextWindow: JUDGED_WINDOW })
  if (folded === undefined) throw new Error(`${set.name} is never folded in a window of ${JUDGED_WINDOW} tokens`)
  const { request, body, report } = folded

  let summary: Promise<string | undefined> | undefined
  const summarize = (summaryRequest: Body): Promise<string | undefined> =>
    (summary ??= askModel(`summary-${set.name}-plimsoll`, formatTranscript(summaryRequest)))
  const compactor = createCompactor({
    contextWindow: JUDGED_WINDOW,
    summary: 'model',
    summaryTimeoutMs: 600_000,
    summarize,
  })
  const summarized = await compactor.fit(request)

  const systemCount = request.messages.findIndex(({ role }: Body) => role !== 'system')
  const range = request.messages.slice(0, systemCount + report.folded)
  const stockRequest = { ...request, messages: [...range, { role: 'user', content: readStockInstruction() }] }
  return [
    extractCheckpoint(body),
    (await summary) && extractCheckpoint(summarized.body),
    await askModel(`summary-${set.name}-dsh`, formatTranscript(stockRequest)),
  ]
}
