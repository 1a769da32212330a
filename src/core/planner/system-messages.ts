// Distinguishes standing system messages, which outlast every fold, from notices, which count as history.
import type { HistoryMessage } from '../history.ts'
import { isWithinLimit, subtractLoads, sumLoads, type Load } from '../load.ts'
import type { HistoryBoundaries } from './boundaries.ts'

/** This many system messages with distinct openings are standing instructions, whatever their size. */
const MIN_STANDING_COUNT = 3
const MAX_TOPIC_LENGTH = 2000

/** An opening tag that names its content, unlike `<system-reminder>`. */
const TOPIC_TAG = /^\s{0,16}(<(?!system\b|system_)[a-z][\w -]{1,48}>)/i
const FIRST_WORDS = /^\s{0,16}(?:<system[\w-]{0,24}>\s{0,16})?(\S{0,40}\s?\S{0,40})/

const replaceNumbers = (text: string): string => text.replace(/\d[\d,.]*/g, '0')

/** Of the messages with one topic, only the newest is in effect: an update of a tagged block, or a repeated notice. */
function getTopic({ parts }: HistoryMessage): string {
  const text = parts.length === 1 ? parts[0]!.text : parts.map((part) => part.text).join('\n')
  const tag = parts.length === 1 ? TOPIC_TAG.exec(text)?.[1] : undefined
  if (tag !== undefined && text.trimEnd().endsWith(`</${tag.slice(1)}`)) return tag
  return text.length <= MAX_TOPIC_LENGTH ? replaceNumbers(text) : text
}

const getOpening = ({ parts }: HistoryMessage): string => replaceNumbers(FIRST_WORDS.exec(parts[0]?.text ?? '')![1]!)

/**
 * Returns the ascending indices of the system messages after the head that a fold retains. Those with `persistentKeys`
 * are left to `findPersistentIndices`.
 * @param budget The load beyond which recurring messages are notices.
 */
export function findStandingSystemIndices(
  messages: readonly HistoryMessage[],
  { headLength, firstUnansweredIndex }: HistoryBoundaries,
  persistentIndices: ReadonlySet<number>,
  budget: Load,
): number[] {
  const topics = new Set<string>()
  const unanswered: number[] = []
  const answered: number[] = []
  for (let index = messages.length - 1; index >= headLength; index--) {
    const message = messages[index]!
    if (message.role !== 'system' || !message.parts.some((part) => part.text !== '')) continue
    const topic = getTopic(message)
    if (!topics.has(topic) && !persistentIndices.has(index))
      (index >= firstUnansweredIndex ? unanswered : answered).push(index)
    topics.add(topic)
  }
  return [...unanswered, ...removeNotices(messages, answered, budget)].sort((a, b) => a - b)
}

/**
 * Removes messages until the rest fit `budget`: first the older ones of each recurring opening, then the newest of the
 * others, since setup instructions come first in a session.
 * @param indices Descending.
 */
function removeNotices(messages: readonly HistoryMessage[], indices: readonly number[], budget: Load): number[] {
  let load = sumLoads(indices.map((index) => messages[index]!))
  if (isWithinLimit(load, budget)) return [...indices]
  const series = [...Map.groupBy(indices, (index) => getOpening(messages[index]!)).values()]
  series.sort((a, b) => b.length - a.length)

  const retained = new Set(indices)
  const remove = (index: number): void => {
    if (retained.delete(index)) load = subtractLoads(load, messages[index]!.load)
  }
  for (const members of series) if (!isWithinLimit(load, budget)) members.slice(1).forEach(remove)
  for (const index of indices) {
    if (load.messages > budget.messages || (retained.size > MIN_STANDING_COUNT && !isWithinLimit(load, budget)))
      remove(index)
  }
  return [...retained]
}
