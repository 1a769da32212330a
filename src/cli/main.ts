#!/usr/bin/env node
import { Command, CommanderError } from 'commander'
import packageJson from '../../package.json' with { type: 'json' }
import { getErrorMessage, InputError } from '../core/errors.ts'
import { logNotice } from '../runtime/logger.ts'
import { addSettingFlags } from './setting-flags.ts'

// Each command's code is loaded only when it runs, which keeps `--help` and the small commands quick.
const program = new Command('plimsoll')
  .description("Compacts long agent conversations, so that they stay within the provider's limits.")
  .version(packageJson.version)
  .configureOutput({
    outputError: (text) =>
      logNotice(
        text
          .replace(/^error: /, '')
          .trim()
          .replaceAll('\n', ' '),
      ),
  })
  .exitOverride()
  .enablePositionalOptions()

function setExitStatus(status: number): void {
  process.exitCode = status
}

addSettingFlags(
  program
    .command('run')
    .description('run a coding agent through a temporary proxy')
    .usage('[options] -- <agent> [args...]')
    .argument('<agent>', 'claude, codex, opencode, pi, qwen or gemini; with --upstream, any command')
    .argument('[args...]', "the agent's arguments")
    .option('--upstream <url>', "the provider's base URL (default: from the agent's configuration)")
    .passThroughOptions(),
).action(async (agent, args, flags) =>
  setExitStatus(await (await import('./commands/run.ts')).runAgent(agent, args, flags)),
)

addSettingFlags(
  program
    .command('compact')
    .description('fit a request body to its limits')
    .argument('<file>', 'a request body as JSON, or its messages as JSON Lines; - for standard input')
    .option('-o, --output <file>', 'write the fitted body there, not to standard output'),
).action(async (file, flags) => setExitStatus(await (await import('./commands/compact.ts')).runCompact(file, flags)))

addSettingFlags(
  program
    .command('proxy')
    .description('run a reverse proxy that fits each model request to its limits')
    .requiredOption('--upstream <url>', "the API's URL; the client's path is appended to it")
    .option('--port <n>', 'the port to listen on; 0 selects a free port', '8787')
    .option('--host <address>', 'the address to listen on; off loopback, set PLIMSOLL_ACCESS_TOKEN', '127.0.0.1')
    .option('--allow-host <name...>', 'host names besides localhost to accept in the Host and Origin headers')
    .option('--body-limit <bytes>', 'the maximum decoded size of a model request', String(128 << 20))
    .option('--archive-directory <directory>', 'write removed messages there, as files that the agent can read'),
).action(async (flags) => setExitStatus(await (await import('./commands/proxy.ts')).runProxy(flags)))

program
  .command('probe')
  .description("find a route's message cap and, if asked, its other limits")
  .argument('<url>', "the API's base, such as http://host/v1")
  .requiredOption('--model <name>', 'the model to call')
  .option('--api <name>', 'chat, anthropic, responses or gemini (default: chat, or the API that the URL ends in)')
  .option('--key-env <name>', 'the variable that holds the key (default: PLIMSOLL_API_KEY)')
  .option('--tokens [max]', 'also measure the window, up to this many tokens (default 1100000); this costs money')
  .option('--bytes [max]', 'also measure the cap on a body, up to this many bytes (default 67108864)')
  .option('-y, --yes', 'do not ask before measuring tokens or bytes')
  .option('--json', 'print JSON')
  .action(async (url, flags) => setExitStatus(await (await import('./commands/probe.ts')).runProbe(url, flags)))

program
  .command('status')
  .description('show the running proxies, their conversations and limits')
  .option('--json', 'print JSON')
  .action(async (flags) => setExitStatus(await (await import('./commands/status.ts')).runStatus(flags)))

program
  .command('limits')
  .description('list the learned limits and their evidence')
  .option('--json', 'print JSON')
  .option('--forget <route>', 'delete the learned limits of a route')
  .action(async (flags) => setExitStatus((await import('./commands/limits.ts')).runLimits(flags)))

program
  .command('doctor')
  .description('diagnose compaction failures in DSH sessions')
  .argument('[path]', "a session log, a directory or a session id (default: every session under DSH's home)")
  .option('--repair', 'rewrite the logs that newer DSH versions refuse to migrate; keeps a backup')
  .option('--json', 'print JSON')
  .option('--html <file>', 'write a page that plots each session')
  .action(async (path, flags) => setExitStatus((await import('./commands/doctor.ts')).runDoctor(path, flags)))

program
  .command('recall')
  .description('search a request body or a DSH log')
  .argument('<file>', 'a request body, messages as JSON Lines, or a DSH log or session id; - for standard input')
  .argument('<query...>', 'a handle such as m123, or words to search for')
  .option('--page <n>', 'which page of the result to print', '1')
  .action(async (file, queryWords, flags) =>
    setExitStatus(await (await import('./commands/recall.ts')).runRecall(file, queryWords.join(' '), flags)),
  )

// EPIPE is not a failure: a reader such as `head` closes the pipe early.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') logNotice(`cannot write to standard output: ${error.message}`)
  process.exit(error.code === 'EPIPE' ? undefined : 1)
})

try {
  await program.parseAsync()
} catch (error) {
  if (error instanceof CommanderError) setExitStatus(error.exitCode === 0 ? 0 : 2)
  else {
    logNotice(getErrorMessage(error))
    setExitStatus(error instanceof InputError ? 2 : 1)
  }
}
