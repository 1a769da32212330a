import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { isatty } from 'node:tty'
import type { Environment } from './agents/descriptor.ts'

export interface ExitStatus {
  /** Null if a signal ended the process. */
  readonly code: number | null
  readonly signal: NodeJS.Signals | null
}

/** A terminal sends these to the whole foreground process group, so forwarding them would deliver them twice. */
const TERMINAL_SIGNALS: NodeJS.Signals[] = ['SIGINT', 'SIGQUIT']
const OTHER_SIGNALS: NodeJS.Signals[] = ['SIGTERM', 'SIGHUP', 'SIGUSR1', 'SIGUSR2']

/**
 * Runs a command on this process's standard streams, and forwards signals to it until it exits.
 * @throws the system error if the command cannot be started.
 */
export async function runChildProcess(command: string, args: readonly string[], env: Environment): Promise<ExitStatus> {
  const hasTerminal = [0, 1, 2].some((descriptor) => isatty(descriptor))
  const forwardSignal = (signal: NodeJS.Signals): void => {
    if (!(hasTerminal && TERMINAL_SIGNALS.includes(signal))) child.kill(signal)
  }
  const signals = [...TERMINAL_SIGNALS, ...OTHER_SIGNALS]
  for (const signal of signals) process.on(signal, forwardSignal)
  const child = spawn(command, args, { env, stdio: 'inherit' })
  try {
    const [code, signal] = await once(child, 'exit')
    return { code, signal }
  } finally {
    for (const signal of signals) process.off(signal, forwardSignal)
  }
}
