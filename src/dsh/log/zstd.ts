// A compressed log is a sequence of independent zstd frames (RFC 8878). node:zlib stops at the first damaged one, so
// this module finds the frame boundaries and decodes each frame separately.
import { constants, zstdCompressSync, zstdDecompressSync } from 'node:zlib'
import { InputError } from '../../core/errors.ts'
import { PAGE_BYTES, type PagedFile } from './paged-file.ts'

const MAGIC_NUMBER = Buffer.from([0x28, 0xb5, 0x2f, 0xfd])
const BLOCK_HEADER_BYTES = 3
const MAX_BLOCK_BYTES = 1 << 17
/** A frame is decoded whole, because its checksum is at its end. */
const MAX_FRAME_BYTES = 1 << 30
/** Bounds the time, since each damaged frame may cause a scan to the end of the file. */
const MAX_DAMAGED_FRAMES = 1000

/** Decoded bytes with the file offset at which their frame ends, or the offset of a frame that could not be decoded. */
export type DecodedChunk =
  | { readonly bytes: Buffer; readonly endOffset: number }
  | { readonly damage: 'torn-frame' | 'bad-frame'; readonly offset: number }

export const isFrameStart = (file: PagedFile, offset: number): boolean =>
  file.read(offset, MAGIC_NUMBER.length).equals(MAGIC_NUMBER)

/** Compresses `text` as one frame with a checksum, as DSH does. */
export const encodeFrame = (text: string | Buffer): Buffer =>
  zstdCompressSync(text, { params: { [constants.ZSTD_c_checksumFlag]: 1 } })

/**
 * Decodes each frame and verifies its checksum. Decoding resumes at the next frame after a damaged one. A truncated
 * last frame yields its complete blocks, which have no checksum, followed by `torn-frame`.
 */
export function* decodeFrames(file: PagedFile): Generator<DecodedChunk> {
  let damagedCount = 0
  for (let offset = 0; offset < file.size;) {
    const endOffset = findFrameEnd(file, offset)
    const isTruncated = endOffset !== undefined && endOffset > file.size
    const bytes = endOffset === undefined || isTruncated ? undefined : decodeFrame(file, offset, endOffset)
    if (bytes !== undefined) {
      offset = endOffset!
      yield { bytes, endOffset: offset }
      continue
    }
    if (++damagedCount === MAX_DAMAGED_FRAMES)
      throw new InputError(`the log has ${MAX_DAMAGED_FRAMES} or more damaged frames`)
    const nextOffset = findFrameStart(file, offset + 1)
    const isTorn = isTruncated && nextOffset === file.size
    const prefix = isTorn ? decodeFrame(file, offset, file.size) : undefined
    if (prefix !== undefined) yield { bytes: prefix, endOffset: file.size }
    yield { damage: isTorn ? 'torn-frame' : 'bad-frame', offset }
    offset = nextOffset
  }
}

/** Returns undefined if the data or its checksum is invalid. */
function decodeFrame(file: PagedFile, offset: number, endOffset: number): Buffer | undefined {
  const frame = file.read(offset, endOffset - offset)
  try {
    return zstdDecompressSync(frame, { maxOutputLength: MAX_FRAME_BYTES, finishFlush: constants.ZSTD_e_flush })
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ERR_BUFFER_TOO_LARGE') return undefined
    throw new InputError(
      `the zstd frame at byte ${offset} decodes to over 1 GiB; decompress the log with zstd -d first`,
    )
  }
}

/** Follows the block headers. The result exceeds `file.size` for a truncated frame, and is undefined for a malformed one. */
function findFrameEnd(file: PagedFile, offset: number): number | undefined {
  const header = file.read(offset, MAGIC_NUMBER.length + 1)
  if (header.length <= MAGIC_NUMBER.length) return Infinity
  if (!isFrameStart(file, offset)) return undefined
  const descriptor = header.at(-1)!
  const isSingleSegment = (descriptor & 0x20) !== 0
  const windowDescriptorBytes = isSingleSegment ? 0 : 1
  const dictionaryIdBytes = [0, 1, 2, 4][descriptor & 3]!
  const contentSizeBytes = [isSingleSegment ? 1 : 0, 2, 4, 8][descriptor >> 6]!
  const checksumBytes = (descriptor & 4) === 0 ? 0 : 4

  let blockOffset = offset + header.length + windowDescriptorBytes + dictionaryIdBytes + contentSizeBytes
  while (blockOffset + BLOCK_HEADER_BYTES <= file.size) {
    const blockHeader = file.read(blockOffset, BLOCK_HEADER_BYTES).readUIntLE(0, BLOCK_HEADER_BYTES)
    const isLastBlock = (blockHeader & 1) === 1
    const isRunLengthBlock = (blockHeader & 6) === 2
    const blockSize = blockHeader >> 3
    if (blockSize > MAX_BLOCK_BYTES) return undefined
    blockOffset += BLOCK_HEADER_BYTES + (isRunLengthBlock ? 1 : blockSize)
    if (isLastBlock) return blockOffset + checksumBytes
  }
  return Infinity
}

/** Returns `file.size` if no frame starts at or after `startOffset`. */
function findFrameStart(file: PagedFile, startOffset: number): number {
  for (let offset = startOffset; offset < file.size; offset += PAGE_BYTES - MAGIC_NUMBER.length) {
    const index = file.read(offset, PAGE_BYTES).indexOf(MAGIC_NUMBER)
    if (index >= 0) return offset + index
  }
  return file.size
}
