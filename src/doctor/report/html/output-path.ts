import { existsSync, realpathSync, statSync } from 'node:fs'
import { InputError } from '../../../core/errors.ts'
import { isDshLog } from '../../../dsh/log/reader.ts'
import { LOG_EXTENSION_PATTERN } from '../../find-logs.ts'

/** Rejects a `--html` path that is a log, or is named like one: only its name identifies a log with a damaged header. */
export function validateOutputPath(path: string): void {
  if (path === '') throw new InputError('--html needs a file name')
  // The write follows symbolic links.
  const target = existsSync(path) ? realpathSync(path) : undefined
  if (target !== undefined && !statSync(target).isFile()) throw new InputError(`--html ${path} is not a regular file`)
  if (
    LOG_EXTENSION_PATTERN.test(path) ||
    (target !== undefined && (LOG_EXTENSION_PATTERN.test(target) || isDshLog(target)))
  )
    throw new InputError(
      `--html ${path} would overwrite a session log, or be mistaken for one; use a name such as report.html`,
    )
}
