import type { Load } from '../load.ts'
import {
  buildCharacterTraits,
  buildTransitions,
  CLASS_COUNT,
  GLYPH_COUNT,
  INITIAL_STATE,
  UNITS_PER_TOKEN,
  WEIGHT_OFFSET,
} from './tables.ts'
import { WEIGHTS } from './weights.ts'

const TRAITS = buildCharacterTraits(WEIGHTS.singleTokenCharacters)
/** Each element holds the next state above the 8 bits of the transition's weight, which saves a lookup. */
const TRANSITIONS = Int32Array.from(
  buildTransitions(),
  (state, index) => (state << 8) | WEIGHTS.transitions.charCodeAt(index),
)
const PAIR_WEIGHTS = new TextEncoder().encode(WEIGHTS.pairs)

/** A surrogate pair takes 4 bytes, not the 12 of two escapes. */
const SURROGATE_PAIR_SAVING = 8
const CHUNK_LENGTH = 1 << 15

// Assumes a little-endian host. Reading a typed array is faster than `charCodeAt`, which dispatches on the string's representation.
const CHUNK_BUFFER = Buffer.alloc(2 * CHUNK_LENGTH)
const CHUNK_CODES = new Uint16Array(CHUNK_BUFFER.buffer, CHUNK_BUFFER.byteOffset, CHUNK_LENGTH)

interface ScanState {
  state: number
  /** The previous glyph, as an offset into `PAIR_WEIGHTS`. */
  pairRow: number
  units: number
  bytes: number
  /** The bitwise OR of all code units. */
  codeBits: number
}

/**
 * Returns the load of `text` as a JSON string: estimated tokens, and exact UTF-8 bytes with escapes but without quotes.
 * The estimate aims a few percent above o200k's count, and never decreases when the text is extended.
 */
export function measureText(text: string): Load {
  const scan = {
    state: INITIAL_STATE * CLASS_COUNT,
    pairRow: (GLYPH_COUNT - 1) * GLYPH_COUNT,
    units: 0,
    bytes: 0,
    codeBits: 0,
  }
  for (let start = 0; start < text.length; start += CHUNK_LENGTH)
    scanChunk(CHUNK_BUFFER.write(text.slice(start, start + CHUNK_LENGTH), 'utf16le') >> 1, scan)
  const tokens = Math.max(Math.ceil(scan.units / UNITS_PER_TOKEN), Math.min(text.length, 1))
  const surrogatePairCount = scan.codeBits >= 0xd800 ? countSurrogatePairs(text) : 0
  return { tokens, messages: 0, bytes: scan.bytes - SURROGATE_PAIR_SAVING * surrogatePairCount, images: 0 }
}

function scanChunk(length: number, scan: ScanState): void {
  // Local tables and literal shifts (see `packTraits`) save a third of the time, since a bundle's constants are variables.
  const codes = CHUNK_CODES
  const traitsByCode = TRAITS
  const transitions = TRANSITIONS
  const pairWeights = PAIR_WEIGHTS
  let { state, pairRow, codeBits } = scan
  let units = 0
  let bytes = 0
  for (let index = 0; index < length; index++) {
    const code = codes[index]!
    const traits = traitsByCode[code]!
    const transition = transitions[state + (traits & 7)]!
    const glyph = (traits >> 3) & 63
    units = (units + (transition & 255) + pairWeights[pairRow | glyph]! + (traits >> 12)) | 0
    bytes = (bytes + ((traits >> 9) & 7)) | 0
    codeBits |= code
    state = transition >> 8
    pairRow = glyph << 6
  }
  scan.state = state
  scan.pairRow = pairRow
  scan.codeBits = codeBits
  scan.units += units - 2 * WEIGHT_OFFSET * length
  scan.bytes += bytes
}

function countSurrogatePairs(text: string): number {
  let count = 0
  for (let index = 0; index < text.length; index++) if (text.codePointAt(index)! > 0xffff) count++
  return count
}
