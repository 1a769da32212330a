/** The meaning of a number in its sentence. `input` and `output` are terms of the `used` total. */
type QuantityRole = 'limit' | 'used' | 'input' | 'output'

export interface Quantity {
  readonly value: number
  readonly role: QuantityRole | undefined
  /** The unit that is written after it, if any. */
  readonly unit: string | undefined
}

/** A number that stands alone: not a piece of a model's name, a date, a path or an id. */
const NUMBER =
  /(?<![a-z\d.$#]|\w[-[]|[a-z]\/|\d:|\.[a-z]{1,4}:| -)(\d{1,12}(?:\.\d{1,3})?)(?: ?([kmg])(i?b)?\b)?(?!\d|[.-]\d|\.[a-z]|%|(?!tok|byte|px)[a-z])/g
const UNIT = /^[ -]?(?:\w+ )??(token|byte|char|message|item|element|turn|image|pixel|px|second|minute|hour|day)/
/** The code with which a WebSocket closes on an oversized message. */
const WEBSOCKET_CLOSE_CODE = /\b1009\b(?=[ :(,-]{1,3}(?:message|frame) too)|(?<=(?:close|code)[ :=(]{1,3})1009\b/g
const NOT_A_SIZE =
  /\b(?:code|status|error|http|index|line|column|position|version|port|tier|by|retry after|retries|retried|attempts?)[ :=(]{0,4}$/

const SUFFIX_CUES: readonly (readonly [QuantityRole, RegExp])[] = [
  [
    'output',
    /^[ -]?(?:tokens? )?(?:reserved )?(?:(?:in|for|of|from) (?:the )?)?(?:max )?(?:completion|output|reply|new tokens)\b(?! (?:tokens? )?limit)/,
  ],
  [
    'used',
    /^ ?(?:\w+ ){0,2}?\w*\)?,? ?(?:which |that |and )?(?:exceed(?!ed)|(?:is|are) (?:\w+er|more) than|is (?:too|over|above)|>(?!=))/,
  ],
  [
    'used',
    /^ ?(?:tokens? )?(?:was |were )?(?:requested|used|sent|given|provided|received|in total)\b(?![ :]{1,2}\d)|^ ?(?:\/|vs|out of) ?\d/,
  ],
  ['limit', /^[ -]?(?:\w+[ -])?(?:limit|max(?:imum)?|allowed|cap|context)\b(?![\w ]{0,30}[:=(]? ?\d)/],
  ['input', /^ ?(?:tokens? )?(?:in|of|from) (?:the |your )?(?:\w+ )?(?:messages|prompt|input)/],
]

/** The last of these before a number gives its role. After "exceeded:", it could be either side of the comparison. */
const PREFIX_CUES = new RegExp(
  [
    String.raw`(?<output>(?<!\+ |plus )\bmax (?:(?:new |output |completion )?tokens?|gen len)(?: \w+)??(?: is| of| is too large| value| value of)?[ :=(]{0,4}$)`,
    String.raw`(?<unclear>\b(?:exceeded|reached|too \w+) ?[:(,-]|\b(?:exceeded|reached) (?:at|on|in|for|after)\b|\b(?:remaining|left|minimum|used)\b)`,
    String.raw`(?<limit>\b(?:max(?:imum)?|limit(?:ed)?|at most|or equal to|up to|only(?= $)|allow\w*|supports?|accepts?|capacity|cap(?:ped)?|exceed\w*|than|over|above|under|below|within|between|range|n ctx|(?<!(?:current|requested|your|total) )context (?:length|window|size))\b|<=?|>|≤)`,
    String.raw`(?<used>\b(?:requested|got|result(?:ed|s) in|has|have|had|contain(?:s|ed)?|current(?:ly)?|actual|found|given|sent|received|provided|passed|submitted|supplied|requires|needs|uses|total of|estimated|but|not(?= $))\b)`,
  ].join('|'),
  'g',
)
/** A sum with a number for each term: "input (8000 tokens) plus max tokens (24000)". */
const SUM = String.raw`(?: tokens?)?\)?,? (?:plus|\+|and) (?:\w+ ){0,2}?(?:max (?:new |output |completion )?tokens?|output|completion)(?: tokens| of| length)?[ :=(]{1,4}`
const ADDED_OUTPUT = new RegExp(`^ \\+ $|^${SUM}$`)
const ADDS_OUTPUT = new RegExp(`^${SUM}\\d`)
const WEAK_USED_CUE = /\b(?:input|prompt|request|messages?|images?|count|length|size|total|first|tokens|conversation)\b/

function getQuantityRole(before: string, after: string): QuantityRole | undefined {
  const cues = [...before.matchAll(PREFIX_CUES)].at(-1)?.groups ?? {}
  const suffixRole = SUFFIX_CUES.find(([, pattern]) => pattern.test(after))?.[0]
  if (cues['output'] && suffixRole !== 'limit') return 'output'
  if (/^ ?(?:\/|vs|out of) ?$/.test(before)) return 'limit'
  if (after.startsWith(' + ')) return 'input'
  if (ADDED_OUTPUT.test(before)) return 'output'
  if (ADDS_OUTPUT.test(after) && !cues['limit']) return 'input'
  // "at most 4096 completion tokens" and "maximum of 4096 tokens provided" are limits despite their suffixes.
  if (cues['limit'] && !/^ ?(?:\w+ ?)?(?:>|\/ ?\d|vs)|^[\w ]{0,12}\)?,? (?:which |has )?exceed\w* \w/.test(after))
    return 'limit'
  if (suffixRole) return suffixRole
  if (cues['unclear'] && !/too \w+ ?[:(,-]/.test(cues['unclear'])) return undefined
  return cues['used'] || WEAK_USED_CUE.test(before) ? 'used' : undefined
}

/** Some providers end a message with their own code in brackets, where it resembles a limit. */
const isErrorCode = (value: number, before: string, after: string): boolean =>
  before.endsWith('(') && /^\)$/.test(after) && value > 999 && value < 10_000 && value % 50 !== 0 && value % 64 > 1

/** Returns the sizes that a normalized statement contains, in order. */
export function extractQuantities(statement: string): Quantity[] {
  // Only the top of a range is a limit.
  const text = statement
    .replace(WEBSOCKET_CLOSE_CODE, ' ')
    .replace(/[01] \(inclusive\) to (\d{1,12}) \(exclusive\)/, (_, end: string) => `at most ${Number(end) - 1}`)
    .replace(
      /[[(] ?[01] ?[,~-] ?(?=\d+ ?[\])])|\b(?:between|from) [01] (?:and|to) |\b[01] ?[~-] ?(?=\d{3})/g,
      ' at most ',
    )
  const matches = [...text.matchAll(NUMBER)]
  let previousEndIndex = 0
  return matches.flatMap((match) => {
    const [matchedText, digits, prefix, bytes] = match
    const before =
      text
        .slice(Math.max(previousEndIndex, match.index - 90), match.index)
        .split(/[.;!] /)
        .at(-1) ?? ''
    previousEndIndex = match.index + matchedText.length
    const after = text.slice(previousEndIndex, previousEndIndex + 60)
    const value = Math.floor(Number(digits) * (bytes ? 1024 : 1000) ** (prefix ? 'kmg'.indexOf(prefix) + 1 : 0))
    const isStatus =
      /^[45]\d\d$/.test(matchedText) && /^(?:>|:| -| ?(?:bad|payload|request|content|status)\b)/.test(after)
    const isVersion = digits!.includes('.') && !prefix
    if (isVersion || isStatus || NOT_A_SIZE.test(before) || (matches.length === 1 && isErrorCode(value, before, after)))
      return []
    return { value, role: getQuantityRole(before, after), unit: bytes ? 'byte' : UNIT.exec(after)?.[1] }
  })
}

export type SizesByRole = Readonly<Record<QuantityRole, number | undefined>>

/** A smaller number with no unit is not a count of tokens or bytes, but something like a model's version. */
const MIN_UNITLESS_SIZE = 100

/** Returns the quantities that have one of `units` or no unit, by role. */
export function findSizes(quantities: readonly Quantity[], units: readonly string[]): SizesByRole {
  const minValue = units.includes('token') || units.includes('byte') ? MIN_UNITLESS_SIZE : 1
  const candidates = quantities.filter(({ unit, value, role }) =>
    unit === undefined ? value >= minValue || role === 'input' : value > 0 && units.includes(unit),
  )
  const getValues = (role: QuantityRole | undefined): number[] =>
    candidates.filter((quantity) => quantity.role === role).map(({ value }) => value)
  const [limit] = getValues('limit')
  const used =
    getValues('used').length > 0 ? getValues('used') : getValues(undefined).filter((value) => limit && value > limit)
  // Of a total and its parts, the total is the largest.
  const largest = used.length > 0 ? Math.max(...used) : undefined
  return { limit, used: largest, input: getValues('input')[0], output: getValues('output')[0] }
}
