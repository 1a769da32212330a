// Each running proxy has one file in the state directory, through which `plimsoll status` finds it.
import { mkdirSync, readdirSync, readFileSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import writeFileAtomic from 'write-file-atomic'
import { isRecord, tryParseJson } from '../../core/json.ts'
import { hashText } from '../../runtime/hash.ts'
import { isProcessRunning } from '../../runtime/process.ts'
import { getStateDirectory } from '../../runtime/state-directory.ts'

export interface Registration {
  readonly pid: number
  readonly url: string
}

const getRegistrationDirectory = (): string => join(getStateDirectory(), 'proxies')

/**
 * Registers this process as the proxy at `url`, and deletes the registrations of processes that have ended.
 * Never throws: with a read-only state directory the proxy still works, and `plimsoll status` does not list it.
 * @returns A function that removes the registration.
 */
export function registerProxy(url: string): () => void {
  const directory = getRegistrationDirectory()
  const path = join(directory, `${hashText(url)}.json`)
  ignoreErrors(() => {
    mkdirSync(directory, { recursive: true, mode: 0o700 })
    writeFileAtomic.sync(path, `${JSON.stringify({ pid: process.pid, url })}\n`, { mode: 0o600 })
    for (const [otherPath, { pid }] of readRegistrationFiles()) if (!isProcessRunning(pid)) rmSync(otherPath)
  })
  return () => ignoreErrors(() => rmSync(path))
}

/** Returns the registrations whose process is running. */
export const listRegistrations = (): Registration[] =>
  [...readRegistrationFiles().values()].filter(({ pid }) => isProcessRunning(pid))

/** Returns the valid registrations by file path. */
function readRegistrationFiles(): Map<string, Registration> {
  const directory = getRegistrationDirectory()
  const registrations = new Map<string, Registration>()
  for (const name of ignoreErrors(() => readdirSync(directory)) ?? []) {
    const path = join(directory, name)
    const content = ignoreErrors(() => tryParseJson(readFileSync(path, 'utf8')))
    if (
      name.endsWith('.json') &&
      isRecord(content) &&
      typeof content.pid === 'number' &&
      typeof content.url === 'string'
    )
      registrations.set(path, { pid: content.pid, url: content.url })
  }
  return registrations
}

function ignoreErrors<Result>(action: () => Result): Result | undefined {
  try {
    return action()
  } catch {
    return undefined
  }
}
