import { mkdirSync, readdirSync, readFileSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import * as v from 'valibot'
import writeFileAtomic from 'write-file-atomic'
import { hashText } from '../runtime/hash.ts'
import { getStateDirectory } from '../runtime/state-directory.ts'
import { LIMIT_KINDS, StoredLimitSchema, type StoredLimit } from './stored-limit.ts'

export const getLimitsDirectory = (): string => join(getStateDirectory(), 'limits')

// One atomically replaced file per record needs no lock: concurrent processes can conflict only on the same record.
const getFileName = ({ route, scope, fact }: Pick<StoredLimit, 'route' | 'scope' | 'fact'>): string =>
  [hashText(route), scope, fact, 'json'].filter(Boolean).join('.')

/** Returns undefined for a damaged file or a later format version: the limit is then learned again. */
function readLimitFile(path: string): StoredLimit | undefined {
  try {
    return v.parse(StoredLimitSchema, JSON.parse(new TextDecoder().decode(readFileSync(path))))
  } catch {
    return undefined
  }
}

function listFileNames(directory: string): string[] {
  try {
    return readdirSync(directory).filter((name) => name.endsWith('.json'))
  } catch {
    return []
  }
}

const compareLimits = (left: StoredLimit, right: StoredLimit): number =>
  left.route.localeCompare(right.route, 'en') ||
  (left.scope ?? '').localeCompare(right.scope ?? '', 'en') ||
  LIMIT_KINDS.indexOf(left.fact) - LIMIT_KINDS.indexOf(right.fact)

/** Returns the records whose `expiresAt` is later than `now`, sorted by route and scope. */
export function readStoredLimits(directory: string, now: number, route?: string): StoredLimit[] {
  const prefix = route === undefined ? '' : hashText(route)
  return listFileNames(directory)
    .filter((name) => name.startsWith(prefix))
    .flatMap((name) => readLimitFile(join(directory, name)) ?? [])
    .filter(({ expiresAt }) => Date.parse(expiresAt) > now)
    .sort(compareLimits)
}

/** Returns the records of `scope` and those of its whole route, expired ones included. */
export function readScopeLimits(directory: string, route: string, scope: string): StoredLimit[] {
  const existingNames = new Set(listFileNames(directory))
  return LIMIT_KINDS.flatMap((fact) => [getFileName({ route, fact }), getFileName({ route, scope, fact })])
    .filter((name) => existingNames.has(name))
    .flatMap((name) => readLimitFile(join(directory, name)) ?? [])
}

export function writeStoredLimit(directory: string, limit: StoredLimit): void {
  mkdirSync(directory, { recursive: true })
  writeFileAtomic.sync(join(directory, getFileName(limit)), `${JSON.stringify(limit, undefined, 2)}\n`, {
    fsync: false,
  })
}

export function deleteStoredLimit(directory: string, limit: StoredLimit): void {
  rmSync(join(directory, getFileName(limit)), { force: true })
}

/** Deletes the records that expired before `time`. Rotated credentials would otherwise accumulate files. */
export function deleteExpiredLimits(directory: string, time: number): void {
  for (const limit of readStoredLimits(directory, -Infinity))
    if (Date.parse(limit.expiresAt) < time) deleteStoredLimit(directory, limit)
}
