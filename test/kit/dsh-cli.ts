// Real DSH as a user runs it: its own process, its own home, and Plimsoll added with `dsh plugin add`.
import { execFile, spawn, type ChildProcess } from 'node:child_process'
import { once } from 'node:events'
import { globSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { basename, delimiter, dirname, join } from 'node:path'
import { promisify } from 'node:util'
import { stringify } from 'yaml'
import { findDshExecutable } from '../../scripts/dsh-wheel.js'
import { packTarball } from './built-package.ts'
import { createProviders, DEFAULT_ROUTE, getHostDirectory, PRIMARY_VERSION, type Route } from './dsh-host.ts'
import { readStoredEvents, type StoredEvent } from './dsh-log.ts'
import type { Gateway } from './gateway.ts'
import { generateSourceLines, SOURCE_FILE } from './workload.ts'

export type DshProfile = 'headless' | 'web' | 'sdk' | 'sdk-minimal' | 'acp'

export interface DshInstallation {
  version: string
  /** Run the packages on this process's Node. Otherwise, run the single executable, which embeds Node 24. */
  runsOnNode: boolean
}

export const DSH_EXECUTABLE: DshInstallation = { version: PRIMARY_VERSION, runsOnNode: false }
/** The executable's own packages. Unlike the executable, they can migrate an older log and load the web page. */
export const DSH_UNPACKED: DshInstallation = { version: PRIMARY_VERSION, runsOnNode: true }
export const DSH_0_1_0: DshInstallation = { version: '0.1.0-rc.8', runsOnNode: true }

export interface DshExit {
  code: number | null
  signal: NodeJS.Signals | null
  stdout: string
  stderr: string
}

export interface DshProcess {
  child: ChildProcess
  getStderr: () => string
  exited: Promise<DshExit>
  /** Settles as `promise` does, unless DSH exits first: then it rejects with DSH's standard error. */
  rejectOnExit: <T>(promise: Promise<T>) => Promise<T>
  stop: (signal?: NodeJS.Signals) => Promise<void>
}

/** The writable fields take effect at the next `spawn`. */
export interface DshHome {
  installation: DshInstallation
  /** Models of an OpenAI-compatible provider, or DSH's default provider. Both are served by the gateway. */
  route: Route | 'deepseek'
  /** The user's own rows in `cordis.patch.yml`. */
  patchRows: object[]
  /** `DSH_HOME`. */
  readonly path: string
  readonly workspace: string
  /** `PLIMSOLL_HOME`. */
  readonly plimsollHome: string
  /** Runs `dsh plugin add`. `source` defaults to the tarball of the current sources. */
  addPlimsoll: (profile: DshProfile, source?: string) => Promise<{ stdout: string; stderr: string }>
  spawn: (args: string[]) => DshProcess
  listSessionIds: () => string[]
  /** Returns the paths of a session's log files: one for each log version. */
  findLogs: (sessionId: string) => string[]
  readEvents: (sessionId?: string) => StoredEvent[]
  /** Kills every process that `spawn` started, and deletes the home. */
  remove: () => Promise<void>
}

function monitorProcess(child: ChildProcess): DshProcess {
  const output = { stdout: '', stderr: '' }
  for (const name of ['stdout', 'stderr'] as const)
    child[name]!.setEncoding('utf8').on('data', (text) => (output[name] += text))
  const exited = once(child, 'close').then(([code, signal]) => ({ code, signal, ...output }))
  const throwExitError = ({ code, signal, stderr }: DshExit): never => {
    throw new Error(`DSH exited (${signal ?? code})\n${stderr}`)
  }
  return {
    child,
    exited,
    getStderr: () => output.stderr,
    rejectOnExit: (promise) => Promise.race([promise, exited.then(throwExitError)]),
    async stop(signal = 'SIGTERM') {
      child.kill(signal)
      await exited
    },
  }
}

function getCommand({ version, runsOnNode }: DshInstallation, args: string[]): [string, string[]] {
  const hostDirectory = getHostDirectory(version)
  if (!runsOnNode) return [findDshExecutable(hostDirectory), args]
  return [process.execPath, [join(hostDirectory, 'node_modules/@deepseek-ai/dsh/lib/bin.js'), ...args]]
}

function writeConfiguration({ path, installation, route, patchRows }: DshHome, gateway: Gateway): void {
  const sections =
    route === 'deepseek'
      ? {}
      : { 'agent-default-model': DEFAULT_ROUTE, 'llm-pi-ai': { providers: createProviders(gateway, route) } }
  const usesSettingsFile = installation === DSH_0_1_0
  if (usesSettingsFile) writeFileSync(join(path, 'settings.yaml'), stringify(sections))
  const routeRows = usesSettingsFile ? [] : Object.entries(sections).map(([id, config]) => ({ id, config }))
  writeFileSync(join(path, 'cordis.patch.yml'), stringify([...routeRows, ...patchRows]))
}

export function createDshHome(gateway: Gateway, route: DshHome['route'] = {}): DshHome {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'plimsoll-dsh-')))
  const createDirectory = (name: string) => mkdirSync(join(root, name), { recursive: true })!
  const path = createDirectory('dsh')
  const workspace = createDirectory('workspace')
  const plimsollHome = createDirectory('plimsoll')
  const userHome = createDirectory('user')
  writeFileSync(join(workspace, SOURCE_FILE.name), generateSourceLines(SOURCE_FILE.lines))
  const processes: DshProcess[] = []

  function getDshVariables(): NodeJS.ProcessEnv {
    const pnpmDirectory = getHostDirectory(home.installation === DSH_0_1_0 ? DSH_0_1_0.version : 'pnpm')
    return {
      PATH: [dirname(process.execPath), join(pnpmDirectory, 'node_modules/.bin'), process.env.PATH].join(delimiter),
      DSH_HOME: path,
      DSH_TELEMETRY_DISABLED: '1',
      DEEPSEEK_BASE_URL: gateway.origin,
      DEEPSEEK_SEARCH_BASE_URL: gateway.origin,
      DEEPSEEK_API_KEY: 'none',
      MOCK_API_KEY: 'none',
    }
  }

  const home: DshHome = {
    installation: DSH_EXECUTABLE,
    route,
    patchRows: [],
    path,
    workspace,
    plimsollHome,
    async addPlimsoll(profile, source) {
      const args = ['plugin', '--profile', profile, 'add', source ?? (await packTarball())]
      // Only this command inherits the developer's environment, because pnpm needs their registry settings.
      const env = { ...process.env, ...getDshVariables() }
      return promisify(execFile)(...getCommand(home.installation, args), { cwd: workspace, env })
    },
    spawn(args) {
      writeConfiguration(home, gateway)
      const child = spawn(...getCommand(home.installation, args), {
        cwd: workspace,
        env: { ...getDshVariables(), HOME: userHome, PLIMSOLL_HOME: plimsollHome },
      })
      processes.push(monitorProcess(child))
      return processes.at(-1)!
    },
    listSessionIds: () => globSync(join(path, 'sessions/*/*')).map((directory) => basename(directory)),
    findLogs: (sessionId) => globSync(join(path, 'sessions/*', sessionId, '*.jsonl.zstd')),
    readEvents: (sessionId = 'session-1') => readStoredEvents(join(path, 'sessions'), sessionId),
    async remove() {
      await Promise.all(processes.map(({ stop }) => stop('SIGKILL')))
      rmSync(root, { recursive: true, force: true, maxRetries: 3 })
    },
  }
  return home
}
