import { constants } from 'node:os'
import { parseBaseUrl } from '../../http/upstream.ts'
import { launchAgent } from '../../launcher/launch.ts'
import { logNotice } from '../../runtime/logger.ts'
import { loadSettings, type SettingFlags } from '../options.ts'

interface RunFlags extends SettingFlags {
  readonly upstream?: string
}

/** Returns the agent's exit status. If a signal ended the agent, it also ends this process. */
export async function runAgent(command: string, args: readonly string[], flags: RunFlags): Promise<number> {
  const upstream = flags.upstream === undefined ? undefined : parseBaseUrl(flags.upstream, '--upstream')
  const { code, signal, summary } = await launchAgent({ command, args, upstream, settings: await loadSettings(flags) })
  // A closed terminal or pipe must not change the exit status.
  process.stderr.on('error', () => {})
  for (const line of summary) logNotice(line)
  if (signal === null) return code!
  // A shell aborts a script on Ctrl-C only if its child died of SIGINT. Node would start a debugger on SIGUSR1.
  if (signal !== 'SIGUSR1') process.kill(process.pid, signal)
  return 128 + constants.signals[signal]
}
