import { InputError } from '../../core/errors.ts'
import { escapeControlCharacters, formatUtcTime } from '../../core/text.ts'
import { deleteStoredLimit, getLimitsDirectory, readStoredLimits } from '../../limits/store.ts'
import { describeLimit, getExpiryTime, isInferred, RETENTION_MS, type StoredLimit } from '../../limits/stored-limit.ts'
import { logNotice } from '../../runtime/logger.ts'
import { formatJson } from '../io.ts'

/** Runs `plimsoll limits`, and returns the exit status. */
export function runLimits({ json, forget }: { readonly json?: boolean; readonly forget?: string }): number {
  const directory = getLimitsDirectory()
  const now = Date.now()
  if (forget !== undefined) forgetRoute(directory, forget)
  if (json) process.stdout.write(formatJson({ limits: readStoredLimits(directory, now) }))
  if (json || forget !== undefined) return 0

  const limits = readStoredLimits(directory, now - RETENTION_MS).filter(
    (limit) => isInferred(limit) || getExpiryTime(limit) > now,
  )
  if (limits.length === 0) logNotice(`no limit has been learned (none is stored in ${directory})`)
  for (const [route, routeLimits] of Map.groupBy(limits, (limit) => limit.route))
    process.stdout.write(
      escapeControlCharacters(`${route}\n${routeLimits.map((limit) => formatRow(limit, now)).join('')}`),
    )
  return 0
}

function formatRow(limit: StoredLimit, now: number): string {
  const expiryTime = getExpiryTime(limit)
  const expiry = isInferred(limit)
    ? `to be retested ${expiryTime > now ? `after ${formatUtcTime(expiryTime)}` : 'before its next use'}`
    : `expires ${limit.expiresAt.slice(0, 10)}`
  const scope = limit.scope === undefined ? '' : `, scope ${limit.scope}`
  return `  ${describeLimit(limit)}, learned ${limit.learnedAt.slice(0, 10)}, ${expiry}${scope}\n`
}

/** @param query A route's full name, or a model or base URL that only one route has. */
function forgetRoute(directory: string, query: string): void {
  const limitsByRoute = Map.groupBy(readStoredLimits(directory, -Infinity), ({ route }) => route)
  const normalizedQuery = query
    .trim()
    .replace(/^https?:\/\//i, '')
    .replace(/\/$/, '')
    .toLowerCase()
  const routes = limitsByRoute.has(query)
    ? [query]
    : [...limitsByRoute.keys()].filter((route) => `/${route.toLowerCase()}/`.includes(`/${normalizedQuery}/`))
  const [route] = routes
  if (route === undefined)
    throw new InputError(`nothing is stored for the route ${query}; plimsoll limits lists the routes`)
  if (routes.length > 1) throw new InputError(`${query} could mean ${routes.join(' or ')}`)
  for (const limit of limitsByRoute.get(route)!) deleteStoredLimit(directory, limit)
  logNotice(`forgot the limits of ${route}`)
}
