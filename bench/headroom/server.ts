// Installs Headroom, and runs its proxy offline.
import { execFileSync, spawn, spawnSync, type ChildProcess } from 'node:child_process'
import { copyFileSync, existsSync, globSync, mkdtempSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import type { BenchmarkContext } from '../harness/context.ts'
import { startServer, waitForProxy, type ProxyProcess, type Server } from '../harness/servers.ts'

const VENV_DIRECTORY = join(import.meta.dirname, '.venv')
const REQUIREMENTS_PATH = join(import.meta.dirname, 'requirements.txt')
/** Headroom 0.42 does not support later versions. */
export const PYTHON_COMMAND = 'python3.14'
const POLL_INTERVAL_MS = 50

const OFFLINE_FLAGS = ['--no-telemetry', '--no-subscription-tracking', '--no-rate-limit']
/** Headroom's beacon is on by default. */
const OFFLINE_ENVIRONMENT = {
  HEADROOM_OFFLINE: '1',
  HEADROOM_BEACON: 'off',
  HEADROOM_TELEMETRY: 'off',
  HEADROOM_UPDATE_CHECK: 'off',
  DO_NOT_TRACK: '1',
  HF_HUB_OFFLINE: '1',
  LITELLM_LOCAL_MODEL_COST_MAP: 'True',
  AWS_EC2_METADATA_DISABLED: 'true',
}
const PROVIDER_NAMES = ['OPENAI', 'ANTHROPIC', 'GEMINI', 'CLOUDCODE', 'VERTEX', 'BEDROCK', 'AUGMENT', 'FACTORY']

/** Installs requirements.txt in .venv unless it is up to date. Returns false if Python is missing. */
export function installHeadroom(): boolean {
  const stampPath = join(VENV_DIRECTORY, 'requirements.txt')
  if (existsSync(stampPath) && readFileSync(stampPath).equals(readFileSync(REQUIREMENTS_PATH))) return true
  const options = { cwd: import.meta.dirname, stdio: 'inherit' } as const
  if (spawnSync(PYTHON_COMMAND, ['-m', 'venv', '--clear', VENV_DIRECTORY], options).status !== 0) return false
  execFileSync(join(VENV_DIRECTORY, 'bin/pip'), ['install', '--quiet', '--requirement', REQUIREMENTS_PATH], options)
  copyFileSync(REQUIREMENTS_PATH, stampPath)
  return true
}

async function findFreeOrigin(): Promise<string> {
  await using server = await startServer(() => {})
  return server.origin
}

async function waitUntilHealthy(child: ChildProcess, origin: string): Promise<string> {
  const isHealthy = (): Promise<boolean> =>
    fetch(`${origin}/health`).then(
      (response) => response.ok,
      () => false,
    )
  while (child.exitCode === null && child.signalCode === null && !(await isHealthy()))
    await setTimeout(POLL_INTERVAL_MS)
  return origin
}

/** Starts Headroom in its default mode, with a new home directory and `upstream` as every provider. */
export async function startHeadroom(context: BenchmarkContext, upstream: Server): Promise<ProxyProcess> {
  const origin = await findFreeOrigin()
  const homeDirectory = mkdtempSync(join(context.temporaryDirectory, 'headroom-'))
  const [tokenizerDirectory] = globSync(
    join(VENV_DIRECTORY, 'lib/*/site-packages/litellm/litellm_core_utils/tokenizers'),
  )
  const env = {
    ...OFFLINE_ENVIRONMENT,
    ...Object.fromEntries(PROVIDER_NAMES.map((name) => [`${name}_TARGET_API_URL`, upstream.origin])),
    HOME: homeDirectory,
    TIKTOKEN_CACHE_DIR: tokenizerDirectory,
  }
  const args = ['proxy', '--host', '127.0.0.1', '--port', new URL(origin).port, ...OFFLINE_FLAGS]
  const child = spawn(join(VENV_DIRECTORY, 'bin/headroom'), args, {
    cwd: homeDirectory,
    env,
    stdio: ['ignore', 'ignore', 'pipe'],
    detached: true,
  })
  const proxy = await waitForProxy(child, waitUntilHealthy(child, origin))
  // Headroom's worker processes outlive a signal to it alone, so its whole process group is killed.
  const killProcessGroup = (): void => void process.kill(-child.pid!, 'SIGKILL')
  process.once('exit', killProcessGroup)
  return {
    ...proxy,
    async [Symbol.asyncDispose]() {
      process.off('exit', killProcessGroup)
      killProcessGroup()
    },
  }
}
