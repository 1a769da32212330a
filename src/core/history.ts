import { addLoads, subtractLoads, sumLoads, type Load } from './load.ts'
import { measureText } from './tokens/estimate.ts'

export type PartKind =
  /** Text of a user message that contains user text, possibly with injected text around it. */
  | 'userText'
  /** Text from the harness: the system prompt, reminders, injected files. */
  | 'injectedText'
  /** An earlier checkpoint, Plimsoll's or the host's, with its delimiters. */
  | 'checkpoint'
  | 'assistantText'
  | 'reasoning'
  /** A tool call. The text is its arguments, as JSON unless the tool takes free text. */
  | 'call'
  /** One text block of a tool result. */
  | 'result'
  | 'image'
  /** A document, audio, or a block of a type that the adapter does not know. */
  | 'attachment'

export type EditKind = 'mask' | 'clip' | 'restore'

export interface MixedText {
  /** The spans concatenate to the unedited text. `isTranscript` marks a session that an agent asks to have summarized. */
  readonly spans: readonly { readonly text: string; readonly isInjected: boolean; readonly isTranscript?: boolean }[]
  /** The load of the spans that are not injected. */
  readonly userTextLoad: Load
}

/** One content block of a message, independent of the wire format. */
export interface Part {
  readonly kind: PartKind
  /** Empty for an image, and for an attachment that is not plain text. */
  readonly text: string
  readonly load: Load
  /** The number in the handle of the original message. It increases along a history. */
  readonly origin: number
  /** The location of the block in its message. Only the adapter interprets it. */
  readonly path: readonly (string | number)[]
  /** Set on a call, and on every part of its result. */
  readonly callId?: string | undefined
  /** The tool's name, on a call. */
  readonly tool?: string | undefined
  /** Set on a result that the host or the API marks as an error. */
  readonly failed?: boolean | undefined
  /** Set on a call or a result if another result with its `callId` may arrive in a later turn. */
  readonly open?: boolean | undefined
  /** The adapter cannot rewrite the part: it is sent unedited or folded with its message. */
  readonly locked?: boolean | undefined
  /** Set on `userText` that also contains injected text, which can be clipped. */
  readonly mixedText?: MixedText | undefined
  /** Set on a text block of a user message that is a tool's output, apart from any user text in `mixedText`. */
  readonly isToolOutput?: boolean | undefined
  /** Set if `text` differs from the request. */
  readonly edit?: PartEdit | undefined
}

export interface PartEdit {
  readonly kind: EditKind
  /** The part before the edit. */
  readonly original: Part
  /** Set while the text of a clipped part is a draft. Returns the part to send. */
  readonly selectExcerpt?: () => Part
}

/** One message, independent of the wire format. A message with tool results has the role that its API gives it. */
export interface HistoryMessage {
  /** The message's index in a request body, or its sequence number in a DSH log. */
  readonly id: number
  readonly role: 'system' | 'user' | 'assistant' | 'tool'
  readonly parts: readonly Part[]
  /** The load of the whole message, including its parts. */
  readonly load: Load
  /** This message and the previous one belong to one model response, which a fold never splits. */
  readonly continuesPrevious?: boolean | undefined
  /** The provider requires this message at the start of its turn until the turn ends (signed thinking). */
  readonly opensTurn?: boolean | undefined
  /** No message up to this one is edited, for example because the provider has compacted that prefix itself. */
  readonly endsHead?: boolean | undefined
  /**
   * The state that the message sets, such as `effort` or `tool:WebFetch`. A fold retains the message, with its group,
   * until each key also occurs in a later message.
   */
  readonly persistentKeys?: readonly string[] | undefined
  /** The message will be sent, but the adapter cannot edit it yet. */
  readonly pending?: boolean | undefined
  /** Set if any part is edited: the message before the first edit. */
  readonly original?: HistoryMessage | undefined
}

export interface History {
  /** The load of the request without its messages: tools, parameters, and a system prompt that is not a message. */
  readonly base: Load
  readonly messages: readonly HistoryMessage[]
}

/** The `id` of a message, and the `origin` of a part, that Plimsoll created. An adapter builds it from its text. */
export const SYNTHETIC_ID = -1

/** Formats the name by which recall returns an original message. */
export const formatHandle = (origin: number): string => `m${origin}`

/**
 * How the agent can read an original that was removed: `true` for the recall tool, a directory that holds one
 * `<handle>.txt` file per message, or `false` if it cannot.
 */
export type RecallAccess = boolean | { readonly archiveDirectory: string }

export const formatArchivePath = (archiveDirectory: string, origin: number): string =>
  `${archiveDirectory}/${formatHandle(origin)}.txt`

/** Formats the text by which a stub or a clip marker cites an original message. */
export function formatReference(origin: number, recall: RecallAccess): string {
  if (typeof recall === 'object') return `read ${formatArchivePath(recall.archiveDirectory, origin)}`
  return `${recall ? 'recall' : 'handle'} ${formatHandle(origin)}`
}

export const hasToolResults = ({ role, parts }: HistoryMessage): boolean =>
  role === 'tool' || (role === 'user' && parts.some((part) => part.callId !== undefined))

export const isMedia = (part: Part): boolean => part.kind === 'image' || part.kind === 'attachment'

/** Returns whether `part` is media without text to clip or search. */
export const isBinaryMedia = (part: Part): boolean => isMedia(part) && part.text === ''

/** Returns the index of the last assistant message, or -1. */
export const findLastAssistantIndex = (messages: readonly HistoryMessage[]): number =>
  messages.findLastIndex(({ role }) => role === 'assistant')

/** Returns the index of the first message of the model response that contains `index`. */
export function findResponseStart(messages: readonly HistoryMessage[], index: number): number {
  let start = index
  while (start > 0 && messages[start]!.continuesPrevious) start--
  return start
}

export interface PrefillOptions {
  /** The history is a stored conversation, not a request, so an assistant message at its end is no prefill. */
  readonly isStored?: boolean | undefined
}

/**
 * Returns the start of the prefill: a trailing response without calls, which the client wrote for the model to continue.
 * Returns the history's length if there is none.
 */
export function findPrefillIndex(messages: readonly HistoryMessage[], { isStored }: PrefillOptions = {}): number {
  if (isStored || messages.at(-1)?.role !== 'assistant') return messages.length
  const startIndex = findResponseStart(messages, messages.length - 1)
  const hasCall = messages.slice(startIndex).some(({ parts }) => parts.some((part) => part.kind === 'call'))
  return hasCall ? messages.length : startIndex
}

const isOutputPart = ({ kind, text }: Part): boolean =>
  kind === 'assistantText' ? /\S/.test(text) : kind !== 'reasoning'

/**
 * Returns the index of the last assistant message that has output and is no prefill, or -1. The messages after it are
 * unanswered.
 */
export function findLastAnswerIndex(messages: readonly HistoryMessage[], options?: PrefillOptions): number {
  const prefillIndex = findPrefillIndex(messages, options)
  return messages.findLastIndex(
    ({ role, parts }, index) => index < prefillIndex && role === 'assistant' && parts.some(isOutputPart),
  )
}

/** The JSON overhead of the text block that replaces a media block. */
const TEXT_BLOCK_BYTES = 40

/** Returns `part` as it was before it was masked or clipped. */
export const getOriginalPart = (part: Part): Part =>
  part.edit && part.edit.kind !== 'restore' ? part.edit.original : part

/** The size distinguishes an attachment from one that replaced it at the same location. */
const getPartKey = ({ origin, path, load }: Part): string => `${origin} ${path.join()} ${load.bytes}`

/** Returns a predicate that matches `parts` and their edited forms, also in a later request of the conversation. */
export function createPartMatcher(parts: readonly Part[]): (part: Part) => boolean {
  const keys = new Set(parts.map((part) => getPartKey(getOriginalPart(part))))
  return (part) => keys.has(getPartKey(getOriginalPart(part)))
}

export const isEditable = (message: HistoryMessage, part: Part): boolean =>
  message.role !== 'system' &&
  !message.pending &&
  !part.locked &&
  part.kind !== 'checkpoint' &&
  part.kind !== 'reasoning'

/** Returns `part` with its text replaced, or `part` itself if that would not reduce its load. */
export function rewritePart(part: Part, kind: 'mask' | 'clip', text: string): Part {
  const textLoad = measureText(text)
  const load = isMedia(part) ? { ...textLoad, bytes: textLoad.bytes + TEXT_BLOCK_BYTES } : textLoad
  const isSmaller = part.load.images > 0 || (load.bytes < part.load.bytes && load.tokens <= part.load.tokens)
  return isSmaller ? { ...part, text, load, edit: { kind, original: getOriginalPart(part) } } : part
}

/** Applies `editPart` to each editable part. Returns `message` itself if no part changed. */
export function rewriteMessage(message: HistoryMessage, editPart: (part: Part) => Part): HistoryMessage {
  const parts = message.parts.map((part) => (isEditable(message, part) ? editPart(part) : part))
  if (parts.every((part, index) => part === message.parts[index])) return message
  const load = addLoads(message.load, subtractLoads(sumLoads(parts), sumLoads(message.parts)))
  return { ...message, parts, load, original: message.original ?? message }
}
