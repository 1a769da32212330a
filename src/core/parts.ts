import { splitAgentSummaryRequest } from './agent-summary-request.ts'
import { findCheckpointLength } from './checkpoint/parse.ts'
import { SYNTHETIC_ID, type HistoryMessage, type Part, type PartKind } from './history.ts'
import { addLoads, type Load } from './load.ts'
import { measureText } from './tokens/estimate.ts'
import { splitUserText } from './user-text.ts'

/** The tokens that providers add for a message's role and delimiters. */
export const MESSAGE_TOKENS = 4
/** The tokens that providers add for a call's id and delimiters. */
const CALL_TOKENS = 8
/** Providers charge by pixel count: about 700 to 1,600 tokens for a screenshot. */
export const IMAGE_TOKENS = 1200
const SYNTHETIC_MESSAGE_OVERHEAD: Load = { tokens: MESSAGE_TOKENS, messages: 1, bytes: 34, images: 0 }

/** Separates a checkpoint from the retained user text, in a message whose content is one string. */
export const PART_SEPARATOR = '\n\n'

export const countCallOverheadTokens = ({ kind, tool = '' }: Part): number =>
  kind === 'call' ? CALL_TOKENS + (tool.length >> 2) : 0

export type PartLocation = Pick<Part, 'origin' | 'path' | 'callId' | 'tool' | 'failed' | 'open' | 'locked'>

// Every field is assigned, so that all parts share one hidden class and the planner's loops stay monomorphic.
export const createPart = (
  kind: PartKind,
  text: string,
  location: PartLocation,
  load: Load = measureText(text),
): Part => ({
  kind,
  text,
  load,
  origin: location.origin,
  path: location.path,
  callId: location.callId,
  tool: location.tool,
  failed: location.failed,
  open: location.open,
  locked: location.locked,
  mixedText: undefined,
  isToolOutput: undefined,
  edit: undefined,
})

/** Creates the part for a text block of a user message: `userText`, or `injectedText` if the user typed none of it. */
export function createUserPart(text: string, location: PartLocation): Part {
  const spans = splitAgentSummaryRequest(text) ?? splitUserText(text)
  const userSpans = spans.filter((span) => !span.isInjected)
  if (!userSpans.some((span) => /\S/.test(span.text))) return createPart('injectedText', text, location)
  const part = createPart('userText', text, location)
  if (userSpans.length === spans.length) return part
  return { ...part, mixedText: { spans, userTextLoad: measureText(userSpans.map((span) => span.text).join('')) } }
}

/** Like `createUserPart`, but splits off a leading checkpoint, which a client that stores fitted requests sends back. */
export function createUserParts(text: string, location: PartLocation): Part[] {
  const checkpointLength = findCheckpointLength(text)
  if (checkpointLength === 0) return [createUserPart(text, location)]
  const checkpoint = createPart('checkpoint', text.slice(0, checkpointLength), location)
  if (checkpointLength === text.length) return [checkpoint]
  const separatorLength = text.startsWith(PART_SEPARATOR, checkpointLength) ? PART_SEPARATOR.length : 0
  return [checkpoint, createUserPart(text.slice(checkpointLength + separatorLength), { ...location, locked: true })]
}

/** Creates a message for a probe or a summary request. */
export function createSyntheticMessage(role: 'user' | 'assistant', text: string): HistoryMessage {
  const part = createPart(role === 'user' ? 'userText' : 'assistantText', text, { origin: SYNTHETIC_ID, path: [] })
  return { id: SYNTHETIC_ID, role, parts: [part], load: addLoads(part.load, SYNTHETIC_MESSAGE_OVERHEAD) }
}
