import { closeSync, openSync, readSync, statSync } from 'node:fs'
import { InputError } from '../../core/errors.ts'
import { describeFileError } from '../../runtime/files.ts'

export const PAGE_BYTES = 1 << 18

/** Random access to a file through a one-page cache. Bytes appended after opening are not read. */
export class PagedFile {
  readonly size: number
  readonly #path: string
  readonly #descriptor: number
  #page = Buffer.alloc(0)
  #pageOffset = 0

  /** @throws {InputError} If `path` is not a readable regular file. */
  constructor(path: string) {
    this.#path = path
    const stats = this.#translateErrors(() => statSync(path))
    if (!stats.isFile()) throw new InputError(`cannot read ${path}: it is not a regular file`)
    this.size = stats.size
    this.#descriptor = this.#translateErrors(() => openSync(path, 'r'))
  }

  /** Returns `length` bytes from `offset`, or fewer at the end of the file. Later reads do not overwrite them. */
  read(offset: number, length: number): Buffer {
    const end = Math.min(offset + length, this.size)
    if (end <= offset) return Buffer.alloc(0)
    if (offset < this.#pageOffset || end > this.#pageOffset + this.#page.length) {
      const page = Buffer.allocUnsafe(Math.min(Math.max(length, PAGE_BYTES), this.size - offset))
      const bytesRead = this.#translateErrors(() => readSync(this.#descriptor, page, 0, page.length, offset))
      this.#page = page.subarray(0, bytesRead)
      this.#pageOffset = offset
    }
    return this.#page.subarray(offset - this.#pageOffset, end - this.#pageOffset)
  }

  [Symbol.dispose](): void {
    closeSync(this.#descriptor)
  }

  #translateErrors<Result>(operation: () => Result): Result {
    try {
      return operation()
    } catch (error) {
      throw new InputError(`cannot read ${this.#path}: ${describeFileError(error)}`, { cause: error })
    }
  }
}
