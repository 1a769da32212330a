import { readdirSync, realpathSync, statSync } from 'node:fs'
import { homedir } from 'node:os'
import { basename, dirname, join, resolve } from 'node:path'
import { InputError } from '../core/errors.ts'
import { maxBy } from './max-by.ts'

export const LOG_EXTENSION_PATTERN = /\.jsonl(?:\.zstd?)?$/i
/** The names that DSH gives its logs. The group is the log version. */
export const DSH_LOG_NAME_PATTERN = /^session(?:\.v(\d+))?\.jsonl(?:\.zstd)?$/
/** DSH's home, `sessions`, a project and a session, with some directories above them. */
const MAX_DEPTH = 6

export interface LogSearchResult {
  readonly root: string
  readonly logPaths: readonly string[]
  readonly unreadableDirectories: readonly string[]
}

/**
 * Finds the logs to analyze.
 * @param target A file, a directory or a session id. The default is DSH's home.
 */
export function findLogs(target: string | undefined): LogSearchResult {
  const root = target ?? resolveDshHome(process.env)
  const fileType = getFileType(root)
  if (fileType === 'directory') return searchDirectory(root)

  const logPath = fileType === 'file' ? root : target && findSessionLog(target)
  if (logPath) return { root: logPath, logPaths: [logPath], unreadableDirectories: [] }
  const hint = target === undefined ? ": pass the path of a log, or set DSH_HOME to DSH's home" : ''
  throw new InputError(`${root} does not exist or cannot be read${hint}`)
}

/** Returns the log of the session that `target` names by its id or its directory, if it names one. */
export function findSessionLog(target: string): string | undefined {
  const fileType = getFileType(target)
  if (fileType === 'file') return undefined
  const id = fileType === 'directory' ? basename(resolve(target)) : target
  const { logPaths } = searchDirectory(fileType === 'directory' ? resolve(target) : resolveDshHome(process.env))
  return logPaths.find((path) => basename(dirname(path)) === id)
}

/** Returns the home directory of a DSH process with this environment and working directory. */
export function resolveDshHome({ DSH_HOME, HOME }: NodeJS.ProcessEnv, workingDirectory: string = '.'): string {
  const path = DSH_HOME?.trim() ? DSH_HOME : '~/.dsh'
  return resolve(
    workingDirectory,
    path.replace(/^~(?=$|[/\\])/, () => (process.platform !== 'win32' && HOME) || homedir()),
  )
}

function searchDirectory(root: string): LogSearchResult {
  const logPaths: string[] = []
  const unreadableDirectories: string[] = []
  const visited = new Set<string>()

  function visit(directory: string, depth: number): void {
    let names: string[]
    try {
      const realPath = realpathSync(directory)
      if (visited.has(realPath)) return
      visited.add(realPath)
      names = readdirSync(directory).toSorted()
    } catch {
      unreadableDirectories.push(directory)
      return
    }
    // DSH migrates a log to a new file in the same directory, and then reads only the highest version.
    const currentName = maxBy(
      names.filter((name) => DSH_LOG_NAME_PATTERN.test(name)),
      (name) => Number(DSH_LOG_NAME_PATTERN.exec(name)![1] ?? 0),
    )
    for (const name of names) {
      const path = join(directory, name)
      if (getFileType(path) === 'directory') {
        if (depth < MAX_DEPTH && name !== 'node_modules') visit(path, depth + 1)
      } else if (DSH_LOG_NAME_PATTERN.test(name) ? name === currentName : LOG_EXTENSION_PATTERN.test(name))
        logPaths.push(path)
    }
  }

  const sessionsDirectory = join(root, 'sessions')
  visit(getFileType(sessionsDirectory) === 'directory' ? sessionsDirectory : root, 0)
  return { root, logPaths, unreadableDirectories }
}

function getFileType(path: string): 'file' | 'directory' | undefined {
  try {
    return statSync(path).isDirectory() ? 'directory' : 'file'
  } catch {
    return undefined
  }
}
