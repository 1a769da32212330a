import type { JsonObject } from '../../core/json.ts'
import { asCount, asText } from '../../dsh/log/fields.ts'
import { toRejection } from '../../dsh/session/failures.ts'
import { getRejectionStatus, parseRejection } from '../../rejections/classify.ts'
import type { ParsedRejection, RejectionKind } from '../../rejections/parsed-rejection.ts'
import { redactError } from './redact-error.ts'

/** A gateway with this wording rejects requests over its message cap without naming the cap. */
const CAP_GATEWAY_PATTERN = /configured rewrite value|path candidates/

/** Why a request failed. It holds none of the error's unredacted text. */
export interface RequestFailure {
  /** `usage-over-window`: DSH discarded a response because its usage exceeded the declared window. */
  readonly kind: RejectionKind | 'usage-over-window'
  readonly code: string
  readonly status: number | undefined
  /** The limit that the provider states. */
  readonly limit: number | undefined
  readonly redactedMessage: string
  readonly isFromCapGateway: boolean
}

/** Returns `UNKNOWN` for a code that is not an identifier, since it could hold conversation text. */
export const readErrorCode = (failure: JsonObject): string =>
  /^[A-Z][A-Z_]{0,39}\d{0,3}$/.exec(asText(failure.code))?.[0] ?? 'UNKNOWN'

export function parseFailure(failure: JsonObject): RequestFailure {
  const message = asText(failure.message)
  const code = readErrorCode(failure)
  const status = getRejectionStatus({ status: asCount(failure.status), body: message })
  const rejection = toRejection({ code, message, status })
  const { kind, limit, appliesTo }: ParsedRejection = rejection ? parseRejection(rejection) : { kind: 'other' }
  const details = {
    code,
    status,
    limit,
    redactedMessage: redactError(message),
    isFromCapGateway: CAP_GATEWAY_PATTERN.test(message),
  }
  if (message.startsWith('pi-ai detected context overflow')) return { ...details, kind: 'usage-over-window' }
  if (appliesTo === 'minute') return { ...details, kind: 'other' }
  return { ...details, kind: kind === 'opaque' && status === 413 ? 'bytes' : kind }
}

export const describeFailure = ({ status, code, redactedMessage }: RequestFailure): string =>
  `${status ?? code}${redactedMessage === '' ? '' : ` "${redactedMessage}"`}`
