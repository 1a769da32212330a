import { createReadStream, readFileSync, statSync, writeFileSync } from 'node:fs'
import writeFileAtomic from 'write-file-atomic'
import { InputError } from '../core/errors.ts'
import { formatInteger } from '../core/text.ts'
import { describeFileError } from '../runtime/files.ts'

/** Formats the output of `--json`. */
export const formatJson = (value: object): string => `${JSON.stringify(value, undefined, 2)}\n`

export const describeInputPath = (path: string): string => (path === '-' ? 'standard input' : path)

/**
 * Reads a UTF-8 file, or standard input if `path` is `-`.
 * @throws {InputError} If it is unreadable, is not UTF-8, or exceeds `maxBytes`.
 */
export async function readText(path: string, maxBytes: number): Promise<string> {
  const name = describeInputPath(path)
  const bytes = await readBytes(path, maxBytes).catch((error: unknown) => {
    throw new InputError(`cannot read ${name}: ${describeFileError(error)}`)
  })
  if (bytes === undefined) throw new InputError(`${name} is over the limit of ${formatInteger(maxBytes >> 20)} MB`)
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes)
  } catch {
    throw new InputError(`${name} is not UTF-8 text; save it as UTF-8`)
  }
}

/** Returns undefined if the input exceeds `maxBytes`. */
async function readBytes(path: string, maxBytes: number): Promise<Uint8Array | undefined> {
  const stats = path === '-' ? undefined : statSync(path)
  if (stats?.isFile()) return stats.size > maxBytes ? undefined : readFileSync(path)
  const chunks: Buffer[] = []
  let byteCount = 0
  for await (const chunk of stats ? createReadStream(path) : process.stdin) {
    byteCount += chunk.length
    if (byteCount > maxBytes) return undefined
    chunks.push(chunk)
  }
  return Buffer.concat(chunks)
}

/** Replaces a file atomically. A device or a pipe is written directly, because a rename would replace it with a file. */
export function writeFile(path: string, content: string | Buffer): void {
  try {
    if (statSync(path, { throwIfNoEntry: false })?.isFile() === false) writeFileSync(path, content)
    else writeFileAtomic.sync(path, content)
  } catch (error) {
    throw new InputError(`cannot write ${path}: ${describeFileError(error)}`)
  }
}
