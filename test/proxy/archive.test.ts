import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { ZERO_LOAD } from '../../src/core/load.ts'
import { openArchive } from '../../src/proxy/archive.ts'

const getRoot = () => join(process.env.PLIMSOLL_HOME!, 'archive')
const openTestArchive = (options = {}) => openArchive({ directory: getRoot(), log: () => {}, ...options })

/** Alternating user and assistant messages. The first also has `injectedText`. */
function createHistory(texts: string[], injectedText = 'Today is Monday.'): any[] {
  return texts.map((text, id) => {
    const createPart = (kind: string, partText: string) => ({ kind, text: partText, load: ZERO_LOAD, origin: id })
    const parts = [createPart(id % 2 ? 'assistantText' : 'userText', text)]
    if (id === 0) parts.unshift(createPart('injectedText', injectedText))
    return { id, role: id % 2 ? 'assistant' : 'user', parts, load: ZERO_LOAD }
  })
}

/** Folds all but the last `retainedCount` messages, and returns the cited directory. */
async function foldHistory(
  archive: ReturnType<typeof openArchive>,
  history: any[],
  retainedCount = 1,
): Promise<string> {
  const { recall } = await archive.fitWithRecall(history, async (access: any) => ({
    messages: history.slice(-retainedCount),
    recall: access,
  }))
  return recall && recall.archiveDirectory
}

const readOriginal = (directory: string, id: number) => readFileSync(join(directory, `m${id}.txt`), 'utf8')
const listOriginals = (directory: string) => readdirSync(directory).filter((name) => name.endsWith('.txt'))
const TRUNK = ['task', 'reply', 'left', 'went left', 'next']
const BRANCH = ['task', 'reply', 'right', 'went right', 'next']

test('stores only removed originals, readable by the user alone', async () => {
  const archive = openTestArchive()
  await foldHistory(archive, createHistory(TRUNK), TRUNK.length)
  expect(readdirSync(getRoot())).toEqual([])

  const directory = await foldHistory(archive, createHistory(TRUNK), 2)
  expect(listOriginals(directory)).toEqual(['m0.txt', 'm1.txt', 'm2.txt'])
  expect(readOriginal(directory, 2)).toContain('left')
  const modes = [getRoot(), directory, join(directory, 'm2.txt')].map((path) => statSync(path).mode & 0o777)
  expect(modes).toEqual([0o700, 0o700, 0o400])
})

test('keeps the path across a restart in which injected text changed', async () => {
  const directory = await foldHistory(openTestArchive(), createHistory(TRUNK))
  expect(await foldHistory(openTestArchive(), createHistory([...TRUNK, 'more', 'more'], 'Today is Tuesday.'))).toBe(
    directory,
  )
  expect(readOriginal(directory, 0)).toContain('Tuesday')
})

test('separates conversations and branches, and each keeps its path after the files were deleted', async () => {
  const archive = openTestArchive()
  const histories = [TRUNK, BRANCH, ['task', 'other reply', 'up', 'went up', 'next'], BRANCH.with(3, 'stayed')]
  const directories = []
  for (const texts of histories) directories.push(await foldHistory(archive, createHistory(texts)))
  expect(new Set(directories).size).toBe(histories.length)
  for (const [index, texts] of histories.entries()) expect(readOriginal(directories[index]!, 3)).toContain(texts[3])

  archive.deleteFiles()
  expect(readdirSync(getRoot(), { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile())).toEqual([])
  for (const [index, texts] of [...histories.entries()].toReversed())
    expect(await foldHistory(openTestArchive(), createHistory(texts))).toBe(directories[index])
})

test('rebuilds files that were deleted while it runs', async () => {
  const [archive, history] = [openTestArchive(), createHistory(TRUNK)]
  const directory = await foldHistory(archive, history)
  rmSync(getRoot(), { recursive: true })
  await foldHistory(archive, history)
  expect(listOriginals(directory)).toHaveLength(4)
})

test('leaves the files that another process uses until that process has ended', async () => {
  const archive = openTestArchive()
  const directory = await foldHistory(archive, createHistory(TRUNK))
  const script = `
    const { openArchive } = await import(${JSON.stringify(new URL('../../src/proxy/archive.ts', import.meta.url))})
    const archive = openArchive({ directory: ${JSON.stringify(getRoot())}, log: console.error })
    await archive.fitWithRecall(${JSON.stringify(createHistory(TRUNK))}, async () => ({ messages: [] }))
    console.log('stored')
    process.stdin.resume()`
  const child = spawn(process.execPath, ['--input-type=module', '-e', script])
  await once(child.stdout, 'data')
  archive.deleteFiles()
  const survived = existsSync(join(directory, 'm2.txt'))
  child.kill('SIGKILL')
  await once(child, 'exit')
  archive.deleteFiles()
  expect([survived, existsSync(directory)]).toEqual([true, false])
})

test("evicts older conversations above maxBytes, but not the user's own files", async () => {
  const archive = openTestArchive({ maxBytes: 25_000 })
  writeFileSync(join(getRoot(), 'notes.txt'), 'x'.repeat(30_000))
  const directories = []
  for (const name of 'abc')
    directories.push(await foldHistory(archive, createHistory([name, 'x'.repeat(10_000), 'next'])))
  expect(directories.map((directory) => existsSync(directory))).toEqual([false, false, true])
  archive.deleteFiles()
  expect(readdirSync(getRoot())).toEqual(['notes.txt'])
})

test('cites no path that it cannot write, and logs that once', async () => {
  const lines: string[] = []
  const archive = openTestArchive({ log: (line: string) => lines.push(line) })
  rmSync(getRoot(), { recursive: true })
  writeFileSync(getRoot(), '')
  expect([await foldHistory(archive, createHistory(TRUNK)), await foldHistory(archive, createHistory(TRUNK))]).toEqual([
    false,
    false,
  ])
  expect(lines).toEqual([`cannot write to the archive directory ${getRoot()}: not a directory`])
  expect(() => openTestArchive()).toThrow('cannot use the archive directory')
})
