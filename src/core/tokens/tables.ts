// The lookup tables of the token estimate: a state machine over character classes, plus a cost for each glyph pair.

/** Costs are integers in this fraction of a token. */
export const UNITS_PER_TOKEN = 48

/** The costs that bench/estimate/fit.ts fits to o200k. Each is one character, whose code is the cost plus the offset. */
export interface Weights {
  /** Indexed by state, then by the class of the next character. */
  readonly transitions: string
  /** Indexed by glyph, then by the glyph of the next character. */
  readonly pairs: string
  /** The non-ASCII characters that are one token each, ascending. */
  readonly singleTokenCharacters: string
}
export const WEIGHT_OFFSET = 35

// The character classes at whose boundaries o200k's pre-tokenizer splits a text.
const [LOWER, UPPER, DIGIT, SPACE, TAB, NEWLINE, PUNCTUATION, OTHER] = [0, 1, 2, 3, 4, 5, 6, 7]
export const CLASS_COUNT = 8

// A state is a run of one class, with its predecessor (a space, an uppercase letter or neither) and its length so far.
const PREDECESSOR_COUNT = 3
const RUN_LENGTH_COUNT = 10
export const STATE_COUNT = CLASS_COUNT * PREDECESSOR_COUNT * RUN_LENGTH_COUNT
const getRunStartState = (characterClass: number, predecessor: number): number =>
  (characterClass * PREDECESSOR_COUNT + predecessor) * RUN_LENGTH_COUNT
export const INITIAL_STATE = getRunStartState(NEWLINE, 0)

/** Returns the next state for each state and class, multiplied by `CLASS_COUNT` so that it indexes this table. */
export function buildTransitions(): Uint16Array {
  const transitions = new Uint16Array(STATE_COUNT * CLASS_COUNT)
  for (let state = 0; state < STATE_COUNT; state++) {
    const runClass = Math.floor(state / (PREDECESSOR_COUNT * RUN_LENGTH_COUNT))
    const runLength = state % RUN_LENGTH_COUNT
    const predecessor = runClass === SPACE ? 1 : runClass === UPPER ? 2 : 0
    for (let nextClass = 0; nextClass < CLASS_COUNT; nextClass++)
      transitions[state * CLASS_COUNT + nextClass] = getRunStartState(nextClass, predecessor) * CLASS_COUNT
    // o200k splits numbers into groups of three digits.
    const nextLength = runClass === DIGIT ? (runLength + 1) % 3 : Math.min(runLength + 1, RUN_LENGTH_COUNT - 1)
    transitions[state * CLASS_COUNT + runClass] = (state - runLength + nextLength) * CLASS_COUNT
  }
  return transitions
}

// A glyph is an ASCII character, ignoring case and the value of a digit. Pairs tell common words from random strings.
const NAMED_GLYPHS = 'abcdefghijklmnopqrstuvwxyz!"#$%&\'()*+,-./:;<=>?@[\\]^_`{|}~0 \t\n'
export const GLYPH_COUNT = 64
const OTHER_GLYPH = GLYPH_COUNT - 1

/** For each range of code units: the tokens of a character in `singleTokenCharacters`, and of any other. */
const SCRIPTS: readonly (readonly [start: number, singleTokens: number, splitTokens: number])[] = [
  [0x80, 1, 2], // Latin-1 signs
  [0xc0, 0.7, 2], // accented Latin
  [0x250, 1.3, 2], // phonetic letters, combining marks
  [0x370, 0.42, 2], // Greek
  [0x400, 0.8, 2], // Cyrillic capitals
  [0x430, 0.29, 2], // Russian
  [0x450, 0.9, 2], // other Cyrillic
  [0x530, 0.38, 2], // Armenian
  [0x590, 0.46, 2], // Hebrew
  [0x600, 0.38, 2], // Arabic
  [0x670, 0.6, 2], // Persian, Urdu
  [0x800, 1, 3],
  [0x900, 0.42, 2], // Devanagari, Bengali
  [0xa00, 0.68, 2], // Gurmukhi
  [0xa80, 0.46, 2], // Gujarati
  [0xb00, 1.15, 2], // Odia
  [0xb80, 0.42, 2], // Tamil
  [0xc00, 0.5, 2], // Telugu
  [0xc80, 0.46, 2], // Kannada, Malayalam
  [0xd80, 0.66, 2], // Sinhala
  [0xe00, 0.44, 2], // Thai
  [0xe80, 1, 2], // Lao, Tibetan
  [0xfc0, 1, 3],
  [0x1000, 0.58, 2], // Myanmar
  [0x10a0, 0.38, 2], // Georgian
  [0x1100, 1, 3],
  [0x1200, 1, 2.2], // Ethiopic
  [0x1380, 1, 3],
  [0x1780, 0.58, 2], // Khmer
  [0x1800, 1, 3],
  [0x1e00, 0.35, 2], // Vietnamese
  [0x1f00, 1, 2.4], // polytonic Greek, punctuation, arrows, mathematics
  [0x2340, 1, 3],
  [0x2440, 1, 2.2], // boxes, shapes, dingbats
  [0x27c0, 1, 3],
  [0x3000, 0.9, 2], // CJK punctuation
  [0x3040, 0.66, 2], // kana
  [0x3100, 1, 3],
  [0x4e00, 0.92, 2.2], // Han
  [0xa000, 1, 3],
  [0xac00, 0.67, 2.5], // Hangul
  [0xd800, 3, 3], // high surrogates of rare characters
  [0xd83c, 1.6, 1.6], // high surrogates of emoji
  [0xd83f, 3, 3],
  [0xdc00, 1, 1], // low surrogates
  [0xe000, 1, 3],
  [0xfe00, 1, 2], // variation selectors, full-width forms
]

/** The bit offsets of the fields in a code unit's traits. Its class is in the lowest three bits. */
export const GLYPH_SHIFT = 3
const BYTES_SHIFT = 9
export const COST_SHIFT = 12

const packTraits = (characterClass: number, glyph: number, bytes: number, tokens: number): number =>
  characterClass |
  (glyph << GLYPH_SHIFT) |
  (bytes << BYTES_SHIFT) |
  (Math.round(tokens * UNITS_PER_TOKEN) << COST_SHIFT)

function classifyAscii(character: string): number {
  if (character >= 'a' && character <= 'z') return LOWER
  if (character >= 'A' && character <= 'Z') return UPPER
  if (character >= '0' && character <= '9') return DIGIT
  if (character === '\n' || character === '\r') return NEWLINE
  return character === ' ' ? SPACE : character === '\t' ? TAB : PUNCTUATION
}

function getAsciiTraits(character: string): number {
  const characterClass = classifyAscii(character)
  const glyph = NAMED_GLYPHS.indexOf(characterClass === DIGIT ? '0' : character.toLowerCase())
  const bytes = JSON.stringify(character).length - 2
  if (glyph >= 0) return packTraits(characterClass, glyph, bytes, 0)
  return characterClass === NEWLINE
    ? packTraits(NEWLINE, OTHER_GLYPH - 1, bytes, 0)
    : packTraits(OTHER, OTHER_GLYPH, bytes, 1)
}

/** Returns the packed traits of every code unit. A surrogate has the six bytes of its escape, as if it were unpaired. */
export function buildCharacterTraits(singleTokenCharacters: string): Int32Array {
  const traits = new Int32Array(0x10000)
  for (let code = 0; code < 0x80; code++) traits[code] = getAsciiTraits(String.fromCharCode(code))
  let index = 0
  SCRIPTS.forEach(([start, singleTokens, splitTokens], row) => {
    const end = SCRIPTS[row + 1]?.[0] ?? traits.length
    const bytes = start < 0x800 ? 2 : start >= 0xd800 && start < 0xe000 ? 6 : 3
    traits.fill(packTraits(OTHER, OTHER_GLYPH, bytes, splitTokens), start, end)
    const singleTraits = packTraits(OTHER, OTHER_GLYPH, bytes, singleTokens)
    while (singleTokenCharacters.charCodeAt(index) < end)
      traits[singleTokenCharacters.charCodeAt(index++)] = singleTraits
  })
  // Horizontal lines of these characters merge into tokens nearly as well as hyphens do.
  for (const character of '─━═')
    traits[character.charCodeAt(0)] = packTraits(PUNCTUATION, NAMED_GLYPHS.indexOf('-'), 3, 0.12)
  return traits
}
