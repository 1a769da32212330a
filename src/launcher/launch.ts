import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { homedir, tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import type { Settings } from '../config/settings.ts'
import { InputError } from '../core/errors.ts'
import { formatTotals } from '../proxy/status/describe.ts'
import { describeFileError } from '../runtime/files.ts'
import { hashText } from '../runtime/hash.ts'
import { getStateDirectory } from '../runtime/state-directory.ts'
import type { Environment, Invocation } from './agents/descriptor.ts'
import { AGENTS, findAgent } from './agents/registry.ts'
import { createSdkClientDescriptor } from './agents/sdk-client.ts'
import { runChildProcess, type ExitStatus } from './child-process.ts'
import { startResolver, type Resolver } from './fetch-hook.ts'
import { openArchiveLazily } from './lazy-archive.ts'
import { ProxyPool, type UpstreamTotals } from './proxy-pool.ts'

export interface LaunchOptions {
  readonly command: string
  readonly args: readonly string[]
  readonly upstream: URL | undefined
  readonly settings: Settings
}

export interface LaunchResult extends ExitStatus {
  /** The lines to print now that the agent no longer owns the terminal. */
  readonly summary: readonly string[]
}

const MAX_LOG_LINES = 10

/**
 * Runs a command through proxies that exist only for its lifetime. Prints nothing.
 * @throws InputError if the upstream cannot be determined.
 */
export async function launchAgent({ command, args, upstream, settings }: LaunchOptions): Promise<LaunchResult> {
  const knownAgent = findAgent(command)
  const agent = knownAgent ?? (upstream && createSdkClientDescriptor(upstream))
  if (!agent)
    throw new InputError(
      `${command} is not a known agent (${[...AGENTS.keys()].join(', ')}). Pass --upstream with the provider's base URL, or correct the name.`,
    )
  const { env } = process
  const invocation: Invocation = { args, env, upstream, workingDirectory: process.cwd(), homeDirectory: homedir() }
  const logLines = new Set<string>()
  const log = (line: string): void => {
    // The totals cover compactions, whose lines would displace errors and learned limits.
    if (!line.includes(': compacted ')) logLines.add(line)
    if (logLines.size > MAX_LOG_LINES) logLines.delete(logLines.values().next().value!)
  }

  // One archive per working directory, so that read access to it does not expose other projects' conversations.
  const projectHash = hashText(invocation.workingDirectory).slice(0, 8)
  const archiveDirectory = resolve(getStateDirectory(), 'archive', projectHash)
  const archive = openArchiveLazily(() => {
    if (!agent.findReadableDirectory) return archiveDirectory
    const parentDirectory = agent.findReadableDirectory(invocation)
    if (!parentDirectory) throw new Error(`found no directory that ${command} may read`)
    return join(parentDirectory, `plimsoll-${projectHash}`)
  }, log)
  // An unknown command may have no tool that reads files.
  const pool = new ProxyPool({ settings, log, archive: knownAgent && archive })
  let resolver: Resolver | undefined
  let temporaryDirectory: string | undefined

  let status: ExitStatus
  let usedUpstreams: UpstreamTotals[]
  try {
    const overrides = await agent.configure({
      ...invocation,
      archiveDirectory,
      getProxiedUrl: (baseUrl) => pool.getProxiedBaseUrl(baseUrl),
      getResolverUrl: async () =>
        (resolver ??= await startResolver((request) => pool.resolveRequestUrl(request, upstream))).url,
      writeTemporaryFile(name, text) {
        const path = join((temporaryDirectory ??= mkdtempSync(join(tmpdir(), 'plimsoll-run-'))), name)
        writeFileSync(path, text, { mode: 0o600 })
        return path
      },
    })
    try {
      status = await runChildProcess(command, overrides.args ?? args, {
        ...addLoopbackToNoProxy(env),
        ...overrides.env,
      })
    } catch (error) {
      // The exit statuses that a shell uses.
      const code = (error as NodeJS.ErrnoException).code === 'ENOENT' ? 127 : 126
      return { code, signal: null, summary: [`cannot run ${command}: ${describeFileError(error)}`] }
    }
  } finally {
    resolver?.close()
    usedUpstreams = await pool.close()
    archive.deleteFiles()
    if (temporaryDirectory) rmSync(temporaryDirectory, { recursive: true, force: true })
  }

  const totalLines = usedUpstreams.map(({ host, totals }) => `${host}: ${formatTotals(totals)}`)
  if (totalLines.length > 0) return { ...status, summary: [...logLines, ...totalLines] }
  const cause = knownAgent
    ? `If ${command} called a model, it bypassed the proxy.`
    : `${command} must take its base URL from OPENAI_BASE_URL, ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL.`
  return { ...status, summary: [...logLines, `no model request reached the proxy. ${cause}`] }
}

/** Keeps the agent from sending its loopback requests to a forward proxy. */
function addLoopbackToNoProxy(env: Environment): Environment {
  const addLoopback = (hosts = ''): string => (hosts === '*' ? hosts : [hosts, '127.0.0.1'].filter(Boolean).join(','))
  return {
    ...env,
    NO_PROXY: addLoopback(env.NO_PROXY ?? env.no_proxy),
    no_proxy: addLoopback(env.no_proxy ?? env.NO_PROXY),
  }
}
