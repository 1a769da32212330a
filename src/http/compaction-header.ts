import type { RecoveryResult } from './send-with-recovery.ts'
import type { HttpResponse } from './transport.ts'

const COMPACTION_HEADER = 'x-plimsoll-compaction'

/** Adds `x-plimsoll-compaction`, an RFC 9651 dictionary, to the response to an edited request. */
export function withCompactionHeader({ response, report, repair }: RecoveryResult): HttpResponse {
  if (!report.changed && repair === undefined) return response
  const { folded, masked, clipped, restored } = report
  const members = Object.entries({
    folded,
    masked,
    clipped,
    ...(restored > 0 && { restored }),
    ...(repair && { repair }),
  })
  const value = members.map(([name, member]) => `${name}=${member}`).join(', ')
  return { ...response, headers: [...response.headers, [COMPACTION_HEADER, value]] }
}
