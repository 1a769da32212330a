// DSH 0.1.0 takes no lock and keeps no file open between writes, so only its process shows that a session may be loaded.
import { execFileSync } from 'node:child_process'
import { readdirSync, readFileSync, readlinkSync, realpathSync, statSync } from 'node:fs'
import { basename, dirname, join, sep } from 'node:path'
import { resolveDshHome } from '../find-logs.ts'

const DSH_PROGRAM_PATTERN = /(?:^|\/)(?:dsh|deepseek[- ]harness[^/]*)$|\/@deepseek-ai\/dsh\//i

/** Returns the id of a process that may have the log at `path` loaded. Finds none on Windows. */
export function findProcessUsingLog(path: string): number | undefined {
  if (process.platform === 'win32') return undefined
  const realPath = realpathSync(path)
  if (process.platform === 'linux') return findLockHolder(realPath) ?? findDshProcessWithHome(realPath)
  // Another process's DSH_HOME is not available here, so any DSH process counts for a log in a `sessions` directory.
  if (!realPath.includes(`${sep}sessions${sep}`)) return undefined
  const rows = execFileSync('ps', ['-A', '-ww', '-o', 'pid=,args='], { encoding: 'utf8', maxBuffer: Infinity })
  const row = rows
    .split('\n')
    .find((line) => /DeepSeek Harness\.app/.test(line) || isDshCommand(line.trim().split(/\s+/).slice(1)))
  return row === undefined ? undefined : Number.parseInt(row)
}

function isDshCommand([program = '', ...parameters]: readonly string[]): boolean {
  const script = basename(program) === 'node' ? parameters.find((parameter) => !parameter.startsWith('-')) : program
  return DSH_PROGRAM_PATTERN.test(script ?? '')
}

/** Newer versions hold `flock` on session.lock, also when they are embedded in another program. */
function findLockHolder(logPath: string): number | undefined {
  const inode = statSync(join(dirname(logPath), 'session.lock'), { throwIfNoEntry: false, bigint: true })?.ino
  if (inode === undefined) return undefined
  const pid = new RegExp(String.raw`FLOCK\s+\w+\s+WRITE\s+(\d+) \w+:\w+:${inode} `).exec(
    readFileSync('/proc/locks', 'utf8'),
  )?.[1]
  return pid === undefined ? undefined : Number(pid)
}

function findDshProcessWithHome(logPath: string): number | undefined {
  const pids = readdirSync('/proc').map(Number).filter(Number.isInteger)
  return pids.find((pid) => {
    const readList = (name: string): string[] => readFileSync(`/proc/${pid}/${name}`, 'utf8').split('\0')
    try {
      if (!isDshCommand(readList('cmdline'))) return false
      const environment = readList('environ')
      const getVariable = (name: string): string | undefined =>
        environment.find((entry) => entry.startsWith(`${name}=`))?.slice(name.length + 1)
      const home = resolveDshHome(
        { DSH_HOME: getVariable('DSH_HOME'), HOME: getVariable('HOME') },
        readlinkSync(`/proc/${pid}/cwd`),
      )
      return logPath.startsWith(realpathSync(join(home, 'sessions')) + sep)
    } catch {
      // The process has ended, belongs to another user, or has no sessions.
      return false
    }
  })
}
