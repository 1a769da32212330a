import { existsSync } from 'node:fs'
import { fileURLToPath } from 'node:url'

/** Returns the path of `name` in ../shared. If it is missing, logs a warning and returns undefined. */
export function findSharedData(name: string): string | undefined {
  const path = fileURLToPath(new URL(`../../../shared/${name}`, import.meta.url))
  if (existsSync(path)) return path
  console.warn(`../shared/${name} is missing: the tests on its data are skipped`)
  return undefined
}
