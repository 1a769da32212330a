// DSH's headless profile: its own one-task command, or a session of many turns through dsh-driver.ts.
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { stringify } from 'yaml'
import type { DshExit, DshHome, DshProcess } from './dsh-cli.ts'
import type { DriverOptions } from './dsh-driver.ts'
import { getHostDirectory } from './dsh-host.ts'
import { createRpcClient } from './dsh-rpc.ts'
import type { Conversation, TurnOutcome } from './dsh-session.ts'

export interface HeadlessTaskResult extends DshExit {
  sessionId: string
}

export interface HeadlessSession extends Conversation, DshProcess {
  runTurnWithoutResults: (text: string) => Promise<TurnOutcome>
  abort: () => Promise<void>
  switchModel: (model: string) => Promise<void>
  /** Returns the bytes that only Plimsoll retains. */
  measurePluginHeap: () => Promise<number>
}

const DRIVER_METHODS = ['runTurn', 'runCommand', 'runTurnWithoutResults', 'abort', 'switchModel', 'measurePluginHeap']

/** Runs `dsh headless TASK` on DSH 0.2, in a new session or in the stored session `sessionId`. */
export async function runHeadlessTask(home: DshHome, task: string, sessionId?: string): Promise<HeadlessTaskResult> {
  const dsh = home.spawn(['headless', '--json', ...(sessionId ? ['--session-id', sessionId] : [])])
  dsh.child.stdin!.end(task)
  const exit = await dsh.exited
  return { ...exit, sessionId: /"sessionId":"([^"]+)"/.exec(exit.stdout)?.[1] ?? sessionId! }
}

/** Opens one session, new or resumed, in a process of its own. */
export async function startHeadless(home: DshHome, options: DriverOptions = {}): Promise<HeadlessSession> {
  const patchPath = join(home.path, 'driver.patch.yml')
  const rows = [
    { id: 'headless-runner', disabled: true },
    { id: 'headless-startup', disabled: true },
    { insert: [{ id: 'driver', name: join(import.meta.dirname, 'dsh-driver.ts') }] },
  ]
  writeFileSync(patchPath, stringify(rows))
  const dsh = home.spawn(['--profile', 'headless', '--patch', patchPath])
  const call = createRpcClient(dsh)
  await call('open', { ...options, hostDirectory: getHostDirectory(home.installation.version) })
  const methods = DRIVER_METHODS.map((method) => [method, (params: unknown) => call(method, params)])
  return { ...dsh, ...Object.fromEntries(methods) }
}
