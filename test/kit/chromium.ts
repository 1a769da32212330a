import { existsSync } from 'node:fs'
import { delimiter, join } from 'node:path'

/** Returns the path of Chromium. If it is not on PATH, logs a warning and returns undefined. */
export function findChromium(): string | undefined {
  const directories = (process.env.PATH ?? '').split(delimiter)
  const path = directories.map((directory) => join(directory, 'chromium')).find(existsSync)
  if (!path) console.warn('chromium is not on PATH: the browser tests are skipped')
  return path
}
