// The interface between the scripted gateway and a test's script.
import type { TrueLoad } from './true-load.ts'
import { getMessageText, type Api, type Body, type WireMessage } from './wire-messages.ts'

export type RequestKind = 'step' | 'summary' | 'probe' | 'title'

export interface GatewayRequest {
  api: Api
  kind: RequestKind
  /** From the URL, or else from the body. */
  model: string
  isStreamed: boolean
  body: Body
  headers: Record<string, string | string[] | undefined>
  messages: WireMessage[]
  /** Tokens by the gateway's counter, bytes as received. */
  load: TrueLoad
  /** The request's output limit, or 0. */
  maxOutput: number
  /** How many requests of this kind the gateway accepted before this one. */
  index: number
}

export interface ErrorResponse {
  /** With 200, the body is sent as an error inside the stream. */
  status: number
  /** Text is sent as it is, anything else as JSON. */
  body: unknown
  headers?: Record<string, string>
}

export interface Reply {
  text?: string
  /** Sent as `reasoning_content`, a signed thinking block, a reasoning item or a thought. */
  reasoning?: string
  calls?: { name: string; arguments: object | string; id?: string }[]
  /** Stops at the output limit. */
  reachesOutputLimit?: boolean
  /** The input tokens to report instead of the count, and how many of them were cached. */
  usage?: { input?: number; cached?: number }
  delayMs?: number
  /** `hang` and `close` never answer; `stall` and `break` send half of the answer, then stop writing or close the connection. */
  fault?: 'hang' | 'close' | 'stall' | 'break'
  /** Sent instead of an answer. */
  errorResponse?: ErrorResponse
}

export const createErrorReply = (status: number, message: string): Reply => ({
  errorResponse: { status, body: { error: { message } } },
})

export type Script = (request: GatewayRequest) => Reply | string | Promise<Reply | string>

const SUMMARY_PROMPT_PREFIXES = ['Plimsoll asks for a handover note', 'You are now acting as a compaction engine']
const TITLE_PROMPT_PREFIX = 'Create a concise title for an AI coding-assistant session'

export function classifyRequest(messages: WireMessage[], system: string[], maxOutput: number): RequestKind {
  const last = messages.at(-1)
  const userTexts = last?.role === 'user' ? last.texts : []
  if (userTexts.some((text) => SUMMARY_PROMPT_PREFIXES.some((prefix) => text.startsWith(prefix)))) return 'summary'
  if (maxOutput > 0 && maxOutput <= 16 && userTexts.at(-1)?.endsWith('Reply with OK.')) return 'probe'
  return (system[0] ?? messages[0]?.texts[0])?.startsWith(TITLE_PROMPT_PREFIX) ? 'title' : 'step'
}

/** Reproduces a checkpoint loop: returns its input, up to 8,000 characters. */
export const echoingSummarizer: Script = ({ messages }) =>
  messages
    .slice(0, -1)
    .filter((message) => message.role !== 'system')
    .map(getMessageText)
    .join('\n')
    .slice(0, 8000)
    .toWellFormed()

export const briefSummarizer: Script = ({ index }) =>
  `Handover note ${index + 1}. The work went file by file, because each file can be checked alone. ` +
  'A rewrite was ruled out as too risky. Nothing else was decided; the next step is to carry on in the same order.'
