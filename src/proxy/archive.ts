// Stores the originals that compaction removed as files, which an agent reads with its own tools.
//
// Layout: `<root>/<hash>/m123.txt`. The hash covers a prefix of the history, so a restarted proxy derives the same
// path: the prefix ends at the first assistant message or, for a branch, at the first message that differs from a file
// stored by another branch. A branch's directory is emptied but never removed, because its name records that decision.
import * as fs from 'node:fs'
import { join, resolve } from 'node:path'
import { InputError } from '../core/errors.ts'
import { formatHandle, type HistoryMessage, type Part, type RecallAccess } from '../core/history.ts'
import { formatMessage } from '../core/recall/recall.ts'
import { describeFileError } from '../runtime/files.ts'
import { hashText } from '../runtime/hash.ts'
import { isProcessRunning } from '../runtime/process.ts'

export interface ArchiveOptions {
  /** The root directory. It is created if necessary. */
  readonly directory: string
  readonly log: (line: string) => void
  /** Above this size, the least recently written conversations are deleted. Default: 512 MiB. */
  readonly maxBytes?: number
}

export interface Archive {
  /**
   * Calls `fit` with the conversation's directory, and stores every original that the result may cite. Calls `fit`
   * again if the history turns out to be a new branch, or with `false` if the files cannot be written.
   */
  fitWithRecall<Result extends { readonly messages: readonly HistoryMessage[] }>(
    originals: readonly HistoryMessage[],
    fit: (recall: RecallAccess) => Promise<Result>,
  ): Promise<Result>
  /** Deletes the files of every conversation that no other running process uses. */
  deleteFiles(): void
}

/** The prefix of a history that names a directory. */
interface ArchiveLocation {
  readonly name: string
  readonly lastIndex: number
}

/** The messages that this process has stored in a directory. Valid while the directory's `mtime` is unchanged. */
interface StoredMessages {
  readonly messages: WeakSet<HistoryMessage>
  mtimeNs: bigint | undefined
}

const DEFAULT_MAX_BYTES = 512 << 20
const MAX_CACHED_DIRECTORIES = 1000
const BRANCH_SUFFIX = '-branch'
const DIRECTORY_NAME = /^[\da-f]{16}(?:-branch)?$/
const LEASE_NAME = /^\.pid-(\d+)$/

/** @throws InputError if `directory` cannot be created or written. */
export function openArchive({ directory, log, maxBytes = DEFAULT_MAX_BYTES }: ArchiveOptions): Archive {
  const root = resolve(directory)
  try {
    fs.mkdirSync(root, { recursive: true, mode: 0o700 })
    fs.accessSync(root, fs.constants.W_OK)
  } catch (error) {
    throw new InputError(`cannot use the archive directory ${root}: ${describeFileError(error)}`)
  }
  const storedByDirectory = new Map<string, StoredMessages>()
  /** Infinite until the first write has measured the root directory. */
  let usedBytes = Infinity
  let hasLoggedFailure = false

  /** Returns the index of the first message whose file belongs to another branch, or undefined if there is none. */
  function storeMessages(location: ArchiveLocation, messages: readonly HistoryMessage[]): number | undefined {
    const path = join(root, location.name)
    let stored = storedByDirectory.get(path)
    if (stored === undefined || stored.mtimeNs !== getMtimeNs(path)) {
      fs.mkdirSync(path, { recursive: true, mode: 0o700 })
      fs.writeFileSync(join(path, `.pid-${process.pid}`), '', { mode: 0o600 })
      if (storedByDirectory.size >= MAX_CACHED_DIRECTORIES) storedByDirectory.clear()
      storedByDirectory.set(path, (stored = { messages: new WeakSet(), mtimeNs: undefined }))
    }
    const firstNewIndex = messages.findLastIndex((message) => stored.messages.has(message)) + 1
    for (let index = firstNewIndex; index < messages.length; index++) {
      const message = messages[index]!
      const filePath = join(path, `${formatHandle(message.id)}.txt`)
      const content = Buffer.from(`${formatMessage(message)}\n`)
      // Within the hashed prefix, only injected text can differ.
      if (!writeOriginal(filePath, content, { mayReplace: index <= location.lastIndex })) return index
      stored.messages.add(message)
      usedBytes += content.length
    }
    stored.mtimeNs = getMtimeNs(path)
    if (usedBytes > maxBytes) usedBytes = evictConversations(root, { maxBytes, keptName: location.name })
    return undefined
  }

  function disableRecall(error: unknown): false {
    if (!hasLoggedFailure) log(`cannot write to the archive directory ${root}: ${describeFileError(error)}`)
    hasLoggedFailure = true
    return false
  }

  return {
    async fitWithRecall(originals, fit) {
      let location = findLocation(root, originals)
      for (;;) {
        const result = await fit({ archiveDirectory: join(root, location.name) })
        const removedCount = countThroughLastRemoved(originals, result.messages)
        if (removedCount === 0) return result
        let conflictIndex: number | undefined
        try {
          conflictIndex = storeMessages(location, originals.slice(0, removedCount))
        } catch (error) {
          return fit(disableRecall(error))
        }
        if (conflictIndex === undefined) return result
        location = { name: hashPrefixes(originals)[conflictIndex] + BRANCH_SUFFIX, lastIndex: conflictIndex }
      }
    },
    deleteFiles() {
      for (const name of listConversations(root)) {
        // Releasing first lets at least one of two processes that exit together see no lease.
        fs.rmSync(join(root, name, `.pid-${process.pid}`), { force: true })
        const leases = listDirectory(join(root, name)).flatMap((fileName) => LEASE_NAME.exec(fileName)?.[1] ?? [])
        if (!leases.some((pid) => isProcessRunning(Number(pid)))) deleteConversation(root, name)
      }
    },
  }
}

/** Agents rewrite injected text, such as the date, on resume, so it does not identify a conversation. */
const isDialogue = ({ kind }: Part): boolean => kind !== 'injectedText' && kind !== 'reasoning'

/** The conversation store reuses a message object only while all messages before it are unchanged. */
const prefixHashes = new WeakMap<HistoryMessage, string>()

/** Returns, for each index, a hash of the dialogue up to and including that message. */
function hashPrefixes(messages: readonly HistoryMessage[]): string[] {
  let hash = ''
  return messages.map((message) => {
    const computeHash = (): string => {
      const dialogue = message.parts.filter(isDialogue).map(({ text, callId }) => [text, callId])
      return hashText(hash + JSON.stringify(message.role === 'system' ? [] : dialogue))
    }
    hash = prefixHashes.get(message) ?? computeHash()
    prefixHashes.set(message, hash)
    return hash
  })
}

function findLocation(root: string, messages: readonly HistoryMessage[]): ArchiveLocation {
  const hashes = hashPrefixes(messages)
  const branchNames = listConversations(root).filter((name) => name.endsWith(BRANCH_SUFFIX))
  const branchHashes = new Set(branchNames.map((name) => name.slice(0, -BRANCH_SUFFIX.length)))
  const branchIndex = hashes.findLastIndex((hash) => branchHashes.has(hash))
  if (branchIndex >= 0) return { name: hashes[branchIndex] + BRANCH_SUFFIX, lastIndex: branchIndex }
  const replyIndex = messages.findIndex(({ role, parts }) => role === 'assistant' && parts.some(isDialogue))
  const lastIndex = replyIndex >= 0 ? replyIndex : messages.length - 1
  return { name: hashes[lastIndex] ?? hashText(''), lastIndex }
}

/** Returns the length of the shortest prefix of `originals` that contains every folded or edited message. */
function countThroughLastRemoved(originals: readonly HistoryMessage[], sent: readonly HistoryMessage[]): number {
  const unedited = new Set(sent)
  return originals.findLastIndex((message) => !unedited.has(message)) + 1
}

/** Returns false, and writes nothing, if the file has other content that may not be replaced. */
function writeOriginal(path: string, content: Buffer, { mayReplace }: { mayReplace: boolean }): boolean {
  const exists = fs.existsSync(path)
  if (exists && fs.readFileSync(path).equals(content)) return true
  if (exists && !mayReplace) return false
  // A reader never sees a partial file, and `link` fails if another process has claimed the path meanwhile.
  const temporaryPath = `${path}.${process.pid}.tmp`
  try {
    fs.writeFileSync(temporaryPath, content, { mode: 0o400 })
    if (mayReplace) fs.renameSync(temporaryPath, path)
    else fs.linkSync(temporaryPath, path)
    return true
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error
    return fs.readFileSync(path).equals(content)
  } finally {
    fs.rmSync(temporaryPath, { force: true })
  }
}

/**
 * Deletes the least recently written conversations until the rest take at most half of `maxBytes`, so that scans stay
 * rare. Does nothing within `maxBytes`. A conversation's next request rebuilds its files. Returns the remaining size.
 */
function evictConversations(root: string, { maxBytes, keptName }: { maxBytes: number; keptName: string }): number {
  const conversations = listConversations(root).map((name) => {
    const sizes = listDirectory(join(root, name)).map((fileName) => getFileSize(join(root, name, fileName)))
    return { name, mtimeNs: getMtimeNs(join(root, name)) ?? 0n, bytes: sizes.reduce((sum, size) => sum + size, 0) }
  })
  let usedBytes = conversations.reduce((sum, { bytes }) => sum + bytes, 0)
  if (usedBytes <= maxBytes) return usedBytes
  for (const { name, bytes } of conversations.toSorted((a, b) => Number(a.mtimeNs - b.mtimeNs))) {
    if (usedBytes <= maxBytes / 2) break
    if (name === keptName) continue
    deleteConversation(root, name)
    usedBytes -= bytes
  }
  return usedBytes
}

function deleteConversation(root: string, name: string): void {
  fs.rmSync(join(root, name), { recursive: true, force: true })
  if (name.endsWith(BRANCH_SUFFIX)) fs.mkdirSync(join(root, name), { recursive: true, mode: 0o700 })
}

/** The root directory may hold the user's own files, which are never counted or deleted. */
const listConversations = (root: string): string[] => listDirectory(root).filter((name) => DIRECTORY_NAME.test(name))

/** Another process may delete a directory at any time. If it is unreadable, the next write reports that. */
function listDirectory(path: string): string[] {
  try {
    return fs.readdirSync(path)
  } catch {
    return []
  }
}

const getFileSize = (path: string): number => fs.statSync(path, { throwIfNoEntry: false })?.size ?? 0

const getMtimeNs = (path: string): bigint | undefined =>
  fs.statSync(path, { bigint: true, throwIfNoEntry: false })?.mtimeNs
