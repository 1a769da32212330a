// A provider's error can echo the conversation or a key, and no pattern detects every echo, so redaction uses an allowlist.

const splitWords = (list: string): string[] => list.trim().split(/\s+/)

const UNIT_WORDS = new Set(
  splitWords('token tokens message messages items bytes characters images length limit maximum max'),
)
const ERROR_WORDS = new Set([
  ...UNIT_WORDS,
  ...splitWords(`aborted api array authentication body candidates capacity checkpoint compaction completion configured
    content context detected entity error exceed exceeded exceeds failed gateway input invalid model output overflow
    overloaded parameter payload pi-ai prompt quota rate request requested requests rewrite server shadowed status
    summarization summary timeout tool unauthorized unavailable unsupported window`),
])
const COMMON_WORDS = new Set(
  splitWords(`a allowed an are at bad be but by call calls can cannot cap code does estimated evaluate expected for framed
    got has however in incomplete internal is large long many model's more most must no not number of or out path per
    produced reached result resulted rule satisfy single size smaller still text than the this timed to too truncated
    value was with without you your`),
)
const MAX_INPUT_LENGTH = 2000
const MAX_OUTPUT_LENGTH = 160
const MIN_RUN_LENGTH = 3

/** Returns the runs of allowed words in `message`, with numbers next to a unit, or '' if there are none. */
export function redactError(message: string): string {
  const words = message
    .slice(0, MAX_INPUT_LENGTH)
    .replaceAll(/"\w{1,40}\\{0,7}":|\\[nrt]|["{}]/g, ' | ')
    .split(/[\s\\]+/)
    .map((word) => /^[('`]?(.*?)[)'`.,:;!]{0,3}$/s.exec(word)?.[1] ?? '')
  const lowercaseWords = words.map((word) => word.toLowerCase())
  const isNextToUnit = (index: number): boolean =>
    [-2, -1, 1].some((offset) => UNIT_WORDS.has(lowercaseWords[index + offset] ?? ''))
  const runs: string[][] = [[]]
  for (const [index, word] of lowercaseWords.entries()) {
    const isQuantity = /^\d[\d,]{0,9}$/.test(word) && isNextToUnit(index)
    if (isQuantity || ERROR_WORDS.has(word) || COMMON_WORDS.has(word)) runs.at(-1)!.push(words[index]!)
    else if (word !== '') runs.push([])
  }
  const phrases = runs
    .filter((run) => run.length >= MIN_RUN_LENGTH && run.some((word) => ERROR_WORDS.has(word.toLowerCase())))
    .map((run) => run.join(' '))
  const redacted = [...new Set(phrases)].join(' … ')
  return redacted.length > MAX_OUTPUT_LENGTH ? `${redacted.slice(0, MAX_OUTPUT_LENGTH)}…` : redacted
}
