import { createCompactor } from '../../compactor/create-compactor.ts'
import { describeReport } from '../../compactor/report.ts'
import { usesModelSummary } from '../../config/policy.ts'
import { InputError, IrreducibleError } from '../../core/errors.ts'
import type { JsonObject } from '../../core/json.ts'
import { isDshLog } from '../../dsh/log/reader.ts'
import { encodeBody } from '../../formats/json.ts'
import { logNotice } from '../../runtime/logger.ts'
import { describeInputPath, writeFile } from '../io.ts'
import { loadSettings, type SettingFlags } from '../options.ts'
import { readRequestFile } from '../request-file.ts'

const NEWLINE = Buffer.from('\n')

/** Fits the request in `path` and writes it in the same form. Returns the exit status. */
export async function runCompact(path: string, flags: SettingFlags & { readonly output?: string }): Promise<number> {
  const settings = await loadSettings(flags)
  if (usesModelSummary(settings))
    throw new InputError('compact calls no model, so summary must be "none"; use the proxy for model summaries')
  if (path !== '-' && isDshLog(path))
    throw new InputError(`${path} is a DSH session log, which compact does not rewrite; install the DSH plugin instead`)
  const file = await readRequestFile(path)
  if (file.kind === 'session') {
    throw new InputError(
      `${describeInputPath(path)} is a ${file.agent} session, which compact does not rewrite; resume it with plimsoll run instead`,
    )
  }
  try {
    const { body, report } = await createCompactor(settings).fit(file.body as JsonObject, {
      isStored: file.kind === 'messages',
    })
    const values = file.kind === 'messages' ? (body[file.messagesKey] as unknown[]) : [body]
    // A final newline would count against the byte limit if the file is sent unchanged.
    const terminator = file.kind === 'body' && report.after.bytes >= report.limit.bytes ? [] : [NEWLINE]
    const output = Buffer.concat(values.flatMap((value) => [encodeBody(value), ...terminator]))
    if (flags.output === undefined || flags.output === '-') process.stdout.write(output)
    else writeFile(flags.output, output)
    const hint = report.limit.tokens === Infinity ? '; no --context-window was given, so tokens have no limit' : ''
    logNotice(describeReport(report) + hint)
    return 0
  } catch (error) {
    if (!(error instanceof IrreducibleError)) throw error
    logNotice(error.message)
    return 3
  }
}
