// DSH requires consecutive seqs, so inserting an event changes every later seq and every reference to one.
import { asRecord, filterRecords, isRecord, type JsonObject } from '../../core/json.ts'
import type { SessionEvent } from '../../dsh/log/events.ts'
import { asText } from '../../dsh/log/fields.ts'

export type MapSeq = (seq: number) => number

/** The fields of `data` that hold a seq, a list of seqs or a range of seqs, by event type. */
const SEQ_FIELDS = new Map([
  ['command/done', ['sourceEventSeq']],
  ['compaction/prune', ['shadowedRange', 'shadowedSeqs']],
  ['compaction/summary', ['shadowedRange', 'shadowedSeqs']],
  ['session/title', ['messageSeqs']],
  ['session/title-llm-request', ['messageSeqs']],
  ['session-log-deepseek/delivery-accepted', ['throughSeq']],
])

/** Returns `event` with `mapSeq` applied to its seq and to each of DSH's references to another event. */
export function renumberEvent(event: SessionEvent, mapSeq: MapSeq): SessionEvent {
  function mapSeqs(value: unknown): unknown {
    if (typeof value === 'number') return mapSeq(value)
    if (Array.isArray(value)) return value.map(mapSeqs)
    return isRecord(value)
      ? Object.fromEntries(Object.entries(value).map(([key, item]) => [key, mapSeqs(item)]))
      : value
  }

  const data = { ...event.data, ...renumberEmbeddedSeqs(event, mapSeq) }
  for (const field of SEQ_FIELDS.get(event.type) ?? []) data[field] = mapSeqs(data[field])
  return {
    ...event,
    seq: mapSeq(event.seq),
    data,
    surfaceOp: mapSeqs(event.surfaceOp),
    sourceEventSeqs: event.sourceEventSeqs?.map(mapSeq),
  }
}

/** Returns the updated fields of `data` in which DSH validates a seq inside a string or a nested object. */
function renumberEmbeddedSeqs({ type, data }: SessionEvent, mapSeq: MapSeq): JsonObject {
  const replaceSeqs = (text: unknown, pattern: RegExp): string =>
    asText(text).replace(pattern, (seq) => String(mapSeq(Number(seq))))

  if (type === 'image/offload')
    return { targets: filterRecords(data.targets).map((target) => ({ ...target, seq: mapSeq(target.seq as number) })) }
  const message = asRecord(data.message)
  if (type === 'tool/result' && asText(message.id).startsWith('interrupted-tool-result-'))
    return { message: { ...message, id: replaceSeqs(message.id, /\d+$/) } }
  if (type !== 'session/title-llm-request') return {}
  // The prompt is JSON. The pattern cannot match inside the user's text, where quotes are escaped.
  const messages = filterRecords(data.messages).map((prompt) => ({
    ...prompt,
    content: filterRecords(prompt.content).map((block) => ({
      ...block,
      text: replaceSeqs(block.text, /(?<=\{"seq":)\d+/g),
    })),
  }))
  return { messages }
}
