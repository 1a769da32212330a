// Turns original messages into records. It reads as little of their text as it can, since most never reaches a checkpoint.
import { MID_TURN_USER_TEXT, USER_FEEDBACK_RESULT } from '../agent-markers.ts'
import { isMedia, type HistoryMessage, type Part } from '../history.ts'
import { measureText } from '../tokens/estimate.ts'
import { describeCall } from '../tool-calls/describe.ts'
import { getLoadedInstructionKind, isUserInputCall, refersToEarlierResult } from '../tool-calls/result-kinds.ts'
import { classifyInjectedText, splitUserText } from '../user-text.ts'
import { INSTRUCTION_LABELS } from './format.ts'
import { getInstructionKey, getSystemMessageKey, REMINDER_TAG, removeTimestamps } from './instruction-keys.ts'
import { addCount, addPath, copyOmissions, countOmission } from './omissions.ts'
import { readOutcome, readResultText } from './outcome.ts'
import { parseCheckpoint } from './parse.ts'
import type { HistoryRecord, InstructionKind, InstructionRecord, Omissions, TextKind, TextRecord } from './records.ts'
import { RenderCache } from './render-cache.ts'

/** The records of the folded messages. Immutable, and bounded in size however long the session is. */
export interface SessionFacts {
  /** The newest version of each standing instruction, by what it is about. */
  readonly instructions: ReadonlyMap<string, InstructionRecord>
  /** User text and relayed replies, which outlast other records. */
  readonly userRecords: readonly TextRecord[]
  readonly records: readonly HistoryRecord[]
  /** The records that were evicted, and those that a stored checkpoint had left out. */
  readonly omissions: Omissions
  /** The summary in a stored checkpoint. */
  readonly summary: string
  /** The ids of the first and the last message. */
  readonly range: readonly [first: number, last: number] | undefined
  readonly recordCount: number
  readonly hasAssistantMessage: boolean
  /** Shared by a session's successive facts. It only saves work. */
  readonly cache: RenderCache
}

// Each is more than the largest checkpoint has entries for.
const MAX_RECORDS = 3000
const MAX_USER_RECORDS = 1000
const MAX_INSTRUCTIONS = 200
/** The first user messages state the task and its rules, so they are never evicted. */
const PINNED_USER_RECORDS = 50

/** Shorter reasoning only announces the call that follows it. */
const MIN_REASONING_TOKENS = 30

/** Further versions of a system message are a counter's updates, and are only counted. */
const MAX_SYSTEM_MESSAGE_VERSIONS = 8

/** Matches a result that only announces a skill, whose text follows in another block. */
const SKILL_ANNOUNCEMENT = /^Launching skill: \S+\s*$/

/** Returns `previous` extended with `originals`, which are whole groups, oldest first. */
export function extractSessionFacts(originals: readonly HistoryMessage[], previous?: SessionFacts): SessionFacts {
  const extractor = new FactExtractor(previous)
  originals.forEach((message, index) => extractor.addMessage(message, originals[index + 1]))
  const first = previous?.range?.[0] ?? originals[0]?.id
  return extractor.finish(first === undefined ? undefined : [first, originals.at(-1)?.id ?? previous!.range![1]])
}

/** Whether `message` is an assistant message after which the agent waits for the user. */
export const endsTurn = ({ role, parts }: HistoryMessage, next: HistoryMessage | undefined): boolean =>
  role === 'assistant' && !next?.continuesPrevious && !parts.some(({ kind }) => kind === 'call')

const isInstructionKind = (kind: string): kind is InstructionKind => Object.hasOwn(INSTRUCTION_LABELS, kind)

interface TextOptions extends Pick<TextRecord, 'isPast'> {
  /** The tool whose result contained the text. */
  readonly tool?: string | undefined
  /** Identifies the versions of an instruction. Default: derived from the text. */
  readonly key?: string | undefined
}

class FactExtractor {
  private readonly instructions: Map<string, InstructionRecord>
  private readonly userRecords: TextRecord[]
  private readonly records: HistoryRecord[]
  private readonly omissions: Omissions
  private readonly cache: RenderCache
  private summary: string
  private recordCount: number
  private hasAssistantMessage: boolean
  /** The index in `records` of each call of the current extraction, by call id. */
  private readonly callIndices = new Map<string | undefined, number>()

  constructor(previous: SessionFacts | undefined) {
    this.instructions = new Map(previous?.instructions)
    this.userRecords = [...(previous?.userRecords ?? [])]
    this.records = [...(previous?.records ?? [])]
    this.omissions = copyOmissions(previous?.omissions)
    this.cache = previous?.cache ?? new RenderCache()
    this.summary = previous?.summary ?? ''
    this.recordCount = previous?.recordCount ?? 0
    this.hasAssistantMessage = previous?.hasAssistantMessage ?? false
  }

  addMessage(message: HistoryMessage, next: HistoryMessage | undefined): void {
    const { role, parts } = message
    if (role === 'assistant') this.hasAssistantMessage = true
    for (let index = 0; index < parts.length; index++) {
      const part = parts[index]!
      if (part.kind === 'call') this.addCall(part)
      else if (part.callId !== undefined) {
        const start = index
        while (parts[index + 1]?.callId === part.callId && parts[index + 1]!.kind !== 'call') index++
        this.addResults(parts.slice(start, index + 1))
      } else if (part.kind === 'checkpoint') this.addCheckpoint(part)
      else if (isMedia(part)) {
        if (role === 'user') this.addText('notice', `[${part.kind} attached to the message]\n${part.text}`, part)
      } else if (!/\S/.test(part.text)) continue
      else if (part.kind === 'assistantText') {
        const { text, origin, load } = part
        this.records.push({
          kind: 'assistant',
          sequence: this.recordCount++,
          origin,
          text,
          tokens: load.tokens,
          endsTurn: endsTurn(message, next),
        })
      } else if (part.kind === 'reasoning') {
        if (part.load.tokens >= MIN_REASONING_TOKENS) this.addText('reasoning', part.text, part)
      } else if (role === 'system') this.addText('system', part.text, part, { key: getSystemMessageKey(part.text) })
      else this.addUserPart(part)
    }
  }

  finish(range: SessionFacts['range']): SessionFacts {
    const { instructions, userRecords, records, omissions, summary, recordCount, hasAssistantMessage, cache } = this
    for (const record of records.splice(0, records.length - MAX_RECORDS)) countOmission(omissions, record)
    for (const record of userRecords.splice(PINNED_USER_RECORDS, userRecords.length - MAX_USER_RECORDS))
      countOmission(omissions, record)
    return { instructions, userRecords, records, omissions, summary, range, recordCount, hasAssistantMessage, cache }
  }

  private addUserPart(part: Part): void {
    const spans = part.isToolOutput
      ? (part.mixedText?.spans ?? [{ text: part.text, isInjected: true }])
      : splitUserText(part.text)
    for (const { text, isInjected } of spans) {
      if (!isInjected && part.kind === 'userText') this.addText('user', text, part)
      else if (part.isToolOutput) this.addText('output', text, part)
      // What a harness injects before the first reply configures the session, whatever its markers are.
      else this.addText(classifyInjectedText(text) ?? (this.hasAssistantMessage ? 'notice' : 'environment'), text, part)
    }
  }

  private addText(
    kind: TextKind | InstructionKind,
    rawText: string,
    source: Part,
    { tool, key, isPast }: TextOptions = {},
  ): void {
    const text = rawText.trim()
    if (text === '') return
    const tokens = rawText === source.text ? source.load.tokens : measureText(text).tokens
    const record = { sequence: this.recordCount++, origin: source.origin, text, tokens, tool }
    if (isInstructionKind(kind)) this.addInstruction({ ...record, kind }, key ?? getInstructionKey(text))
    else if (kind === 'user' || kind === 'relayed') this.userRecords.push({ ...record, kind, isPast })
    else {
      const last = this.records.at(-1)
      if (kind === 'output' && last?.kind === 'assistant' && last.sequence === record.sequence - 1)
        this.records[this.records.length - 1] = { ...last, isAction: true, endsTurn: false }
      this.records.push({ ...record, kind })
    }
  }

  private addInstruction(record: InstructionRecord, key: string): void {
    const older = this.instructions.get(key)
    this.instructions.delete(key)
    const olderVersionCount = older ? older.olderVersionCount! + 1 : 0
    this.instructions.set(key, { ...record, olderVersionCount })
    // A harness may send only what changed, so a different older version stays in the history.
    if (older && removeTimestamps(older.text) !== removeTimestamps(record.text)) {
      if (older.kind === 'system' && olderVersionCount > MAX_SYSTEM_MESSAGE_VERSIONS)
        countOmission(this.omissions, older)
      else this.records.push({ ...older, kind: older.tool ? 'output' : 'notice' })
    }
    if (this.instructions.size <= MAX_INSTRUCTIONS) return
    const [evictedKey, evicted] = this.instructions.entries().find(([, { kind }]) => kind !== 'projectFile') ?? [
      key,
      record,
    ]
    this.instructions.delete(evictedKey)
    this.records.push({ ...evicted, kind: 'notice' })
  }

  private addCall(call: Part): void {
    const record = {
      kind: 'call',
      sequence: this.recordCount++,
      origin: call.origin,
      call,
      results: [],
      isResultRecorded: false,
    } as const
    this.callIndices.set(call.callId, this.records.push(record) - 1)
  }

  private addResults(results: readonly Part[]): void {
    const first = results[0]!
    const index = this.callIndices.get(first.callId) ?? -1
    const record = this.records[index]
    if (record?.kind !== 'call' || record.results.length > 0)
      return this.addText('output', readResultText(results), first)
    this.records[index] = { ...record, results, isResultRecorded: this.addInstructionsInResult(record.call, results) }
  }

  /** Records a skill, a project file or the user's reply in a result. Returns whether that is the whole result. */
  private addInstructionsInResult(call: Part, results: readonly Part[]): boolean {
    const { tool = '' } = call
    const [first, last] = [results[0]!, results.at(-1)!]
    if (isUserInputCall(call) || (first.failed && USER_FEEDBACK_RESULT.test(first.text))) {
      this.addText('relayed', readResultText(results), first, { tool })
      return true
    }
    if (last.text.slice(-30).includes('</system-reminder>')) {
      const reminder = last.text.slice(last.text.lastIndexOf(REMINDER_TAG))
      if (MID_TURN_USER_TEXT.test(reminder) || classifyInjectedText(reminder) === 'projectFile')
        this.addText('relayed', reminder.replace(/<\/?system-reminder>/g, ''), last, { tool })
    }
    const instructionKind = getLoadedInstructionKind(call)
    if (instructionKind === undefined || readOutcome(results, { isFileContent: true }).failed) return false
    const text = readResultText(results)
    if (refersToEarlierResult(text) || SKILL_ANNOUNCEMENT.test(text)) return false
    this.addText(instructionKind, text, first, { tool, key: describeCall(call).subject })
    return true
  }

  /** The originals behind a stored checkpoint are not in the history, so its entries cite the checkpoint's own message. */
  private addCheckpoint(part: Part): void {
    const stored = parseCheckpoint(part.text)
    this.hasAssistantMessage = true
    if (stored === undefined) {
      this.summary = /<compacted-summary>([^]*)<\/compacted-summary>/.exec(part.text)?.[1] ?? part.text
      return
    }
    this.summary = stored.summary || this.summary
    for (const entry of stored.entries) {
      if (entry.kind === 'storedCall')
        this.records.push({ ...entry, sequence: this.recordCount++, origin: part.origin })
      else this.addText(entry.kind, entry.text, part, { ...entry, key: entry.tool && entry.text })
    }
    for (const field of ['sideEffectCounts', 'otherCounts'] as const)
      stored.omissions[field].forEach((count, name) => addCount(this.omissions[field], name, count))
    for (const field of ['changedPaths', 'readPaths'] as const)
      stored.omissions[field].forEach((path) => addPath(this.omissions[field], path))
  }
}
