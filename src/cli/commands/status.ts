import { escapeControlCharacters, formatCount, formatInteger } from '../../core/text.ts'
import { describeLastRequest, formatAge, formatTotals, listLimits } from '../../proxy/status/describe.ts'
import { STATUS_JSON_PATH, STATUS_PAGE_PATH } from '../../proxy/status/endpoint.ts'
import { listRegistrations, type Registration } from '../../proxy/status/registration.ts'
import type { ConversationStatus, StatusSnapshot } from '../../proxy/status/snapshot.ts'
import { logNotice } from '../../runtime/logger.ts'
import { formatJson } from '../io.ts'

const REQUEST_TIMEOUT_MS = 5000
const MAX_PRINTED_CONVERSATIONS = 5

type ProxyStatus = Registration & StatusSnapshot

/** Prints the status of each running proxy. Returns the exit status. */
export async function runStatus({ json }: { readonly json?: boolean }): Promise<number> {
  const proxies = (await Promise.all(listRegistrations().map(fetchStatus)))
    .filter((proxy) => proxy !== undefined)
    .toSorted((a, b) => a.startedAt.localeCompare(b.startedAt))
  const text =
    proxies.map(formatProxy).join('\n\n') || 'No proxy is running. Start one with plimsoll run or plimsoll proxy.'
  process.stdout.write(json ? formatJson({ proxies }) : `${text}\n`)
  return 0
}

/** Returns undefined for a stale registration, whose process id or port now belongs to another program. */
async function fetchStatus({ pid, url }: Registration): Promise<ProxyStatus | undefined> {
  try {
    const response = await fetch(url + STATUS_JSON_PATH, {
      redirect: 'error',
      signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
    })
    const snapshot = (await response.json()) as StatusSnapshot
    return snapshot.pid === pid ? { url, ...snapshot } : undefined
  } catch (error) {
    if ((error as Error).name === 'TimeoutError')
      logNotice(`the proxy at ${url} (pid ${pid}) did not answer within ${REQUEST_TIMEOUT_MS / 1000} seconds`)
    return undefined
  }
}

function formatProxy({ url, upstream, pid, startedAt, totals, conversations }: ProxyStatus): string {
  const printed = conversations.slice(0, MAX_PRINTED_CONVERSATIONS)
  const omittedCount = totals.conversations - printed.length
  return [
    `${url} → ${upstream} (pid ${pid}, started ${formatAge(startedAt)})`,
    `  ${formatTotals(totals)}`,
    `  Charts: ${url}${STATUS_PAGE_PATH}`,
    ...printed.flatMap(formatConversation),
    ...(omittedCount > 0 ? ['', `  ${formatCount(omittedCount, 'older conversation')} not shown.`] : []),
  ]
    .map((line) => escapeControlCharacters(line).replaceAll('\n', ' '))
    .join('\n')
}

function formatConversation(conversation: ConversationStatus): string[] {
  const { id, totals, lastRequest } = conversation
  const limits = listLimits(conversation).map(
    ({ name, value, source }) => `    Limit   ${name} ${formatInteger(value)}: ${source}`,
  )
  return [
    '',
    `  #${id} ${lastRequest.route}, ${formatAge(lastRequest.time)}`,
    `    Total   ${formatTotals(totals)}`,
    `    Last    ${describeLastRequest(conversation)}`,
    ...limits,
  ]
}
