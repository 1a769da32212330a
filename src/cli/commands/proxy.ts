import { setFlagsFromString } from 'node:v8'
import { InputError } from '../../core/errors.ts'
import { MAX_BODY_BYTES } from '../../formats/json.ts'
import { getErrorCode, parseBaseUrl } from '../../http/upstream.ts'
import { ACCESS_TOKEN_VARIABLE } from '../../proxy/access-control.ts'
import { openArchive } from '../../proxy/archive.ts'
import { startProxy, type ProxyOptions } from '../../proxy/server.ts'
import { STATUS_PAGE_PATH } from '../../proxy/status/endpoint.ts'
import { logNotice } from '../../runtime/logger.ts'
import { loadSettings, parseIntegerOption, type SettingFlags } from '../options.ts'

interface ProxyFlags extends SettingFlags {
  readonly upstream: string
  readonly host: string
  readonly port: string
  readonly allowHost?: readonly string[]
  readonly bodyLimit: string
  readonly archiveDirectory?: string
}

/** Serves until SIGTERM or SIGINT, then completes the responses in progress. Returns the exit status. */
export async function runProxy(flags: ProxyFlags): Promise<number> {
  const options = await parseProxyOptions(flags)
  limitHeapGrowth()
  const proxy = await startProxy(options).catch((error: unknown) => {
    if (error instanceof InputError) throw error
    const code = getErrorCode(error)
    const reason = code === 'EADDRINUSE' ? 'it is in use; choose another --port' : code
    throw new Error(`cannot listen on ${options.host}:${options.port}: ${reason}`)
  })

  const terminationSignal = waitForTerminationSignal()
  // A closed log pipe must not end the sessions.
  process.stderr.on('error', () => {})
  const clientUrl = options.accessToken === undefined ? proxy.url : `${proxy.url}/$${ACCESS_TOKEN_VARIABLE}`
  logNotice(
    `proxy for ${options.upstream.host}. In your client's base URL, replace the --upstream URL with ${clientUrl}`,
  )
  logNotice(`status page: ${proxy.url}${STATUS_PAGE_PATH}`)
  process.stdout.write(`${proxy.url}\n`)

  await terminationSignal
  logNotice('completing the responses in progress; a second signal aborts them')
  await proxy.drain()
  return 0
}

/** V8 sizes its heap by the machine's memory. With many clients, most of that heap would be garbage. */
function limitHeapGrowth(): void {
  setFlagsFromString('--semi-space-growth-factor=1')
  setFlagsFromString('--heap-growing-percent=25')
}

async function parseProxyOptions(flags: ProxyFlags): Promise<ProxyOptions> {
  const host = flags.host.trim()
  const directory = flags.archiveDirectory
  // Node would listen on every address.
  if (host === '') throw new InputError('--host must be an address, such as 127.0.0.1')
  if (directory?.trim() === '') throw new InputError('--archive-directory must not be empty')
  return {
    upstream: parseBaseUrl(flags.upstream, '--upstream'),
    host,
    port: parseIntegerOption(flags.port, '--port', 0, 65_535),
    allowedHosts: (flags.allowHost ?? []).map((name) => name.trim().toLowerCase()).filter(Boolean),
    // Not a flag, because other users of the machine can read a process's arguments.
    accessToken: process.env[ACCESS_TOKEN_VARIABLE]?.trim() || undefined,
    maxBodyBytes: parseIntegerOption(flags.bodyLimit, '--body-limit', 1, MAX_BODY_BYTES),
    settings: await loadSettings(flags),
    archive: directory === undefined ? undefined : openArchive({ directory, log: logNotice }),
    log: logNotice,
  }
}

/** Removes its handlers after the first signal, so that a second signal terminates the process. */
function waitForTerminationSignal(): Promise<void> {
  return new Promise((resolve) => {
    function onSignal(): void {
      process.off('SIGTERM', onSignal).off('SIGINT', onSignal)
      resolve()
    }
    process.on('SIGTERM', onSignal).on('SIGINT', onSignal)
  })
}
