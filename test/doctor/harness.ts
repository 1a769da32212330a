import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { onTestFinished, vi } from 'vitest'
import { runDoctor, type DoctorFlags } from '../../src/cli/commands/doctor.ts'
import { analyzeLogs } from '../../src/doctor/analyze-logs.ts'
import type { SessionReport } from '../../src/doctor/analyze-session.ts'
import { findLogs } from '../../src/doctor/find-logs.ts'
import type { LogWriter } from './log-writer.ts'

/** Returns a path in a new directory that is deleted when the test ends. */
export function createTemporaryPath(name = ''): string {
  const directory = mkdtempSync(join(tmpdir(), 'plimsoll-doctor-'))
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }))
  return join(directory, name)
}

export function writeTemporaryFile(content: string | Buffer, name = 'file'): string {
  const path = createTemporaryPath(name)
  writeFileSync(path, content)
  return path
}

export const analyzeFile = (path: string): SessionReport => analyzeLogs(findLogs(path)).sessions[0]!

export const analyzeLog = (log: LogWriter): SessionReport => analyzeFile(log.save(createTemporaryPath('session.jsonl')))

export const getFindingKinds = ({ findings }: SessionReport): string[] => findings.map(({ kind }) => kind)

export const getRemediationCode = ({ findings }: SessionReport): string =>
  findings.flatMap(({ cure }) => cure.map(({ code }) => code)).join('\n')

/** Runs a command in this process, and returns its exit status and output. */
export async function captureCommand(runCommand: () => number | Promise<number>) {
  const spies = [process.stdout, process.stderr].map((stream) => vi.spyOn(stream, 'write').mockReturnValue(true))
  try {
    const status = await runCommand()
    const [stdout, stderr] = spies.map((spy) => spy.mock.calls.map(([text]) => text).join(''))
    return { status, stdout: stdout!, stderr: stderr! }
  } finally {
    for (const spy of spies) spy.mockRestore()
  }
}

export const captureDoctor = (target: string | undefined, flags: DoctorFlags = {}) =>
  captureCommand(() => runDoctor(target, flags))
