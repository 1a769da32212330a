import { decodeErrorBody, LEADING_STATUS } from './body.ts'
import { matchesAny, parseErrorText, type ErrorText } from './error-text.ts'
import type { Classification, ParsedRejection, RejectionKind } from './parsed-rejection.ts'
import * as patterns from './patterns.ts'
import { parseQuotaError } from './quota.ts'
import { parseSizeError } from './size-error.ts'

export interface Rejection {
  /** Omitted or null if the host provides only text. */
  readonly status?: number | null | undefined
  readonly body: string
  /** The server closed the connection without a response. */
  readonly isConnectionClosed?: boolean | undefined
  /** Set if the rejection stands for an empty response: the input tokens of that request. */
  readonly inputTokens?: number | undefined
}

/** Returns the given status, or else the status at the start of a host's error text. */
export function getRejectionStatus({ status, body }: Rejection): number | undefined {
  const leadingStatus = LEADING_STATUS.exec(body)?.[1]
  return status ?? (leadingStatus === undefined ? undefined : Number(leadingStatus))
}

function parsePairingError({ sentences }: ErrorText): ParsedRejection | undefined {
  const structuralSentences = sentences.filter((sentence) => !patterns.NON_STRUCTURAL_CAUSE.test(sentence))
  const hasSentence = (subject: RegExp, fault: RegExp): boolean =>
    structuralSentences.some((sentence) => subject.test(sentence) && fault.test(sentence))
  if (hasSentence(patterns.THINKING, patterns.INVALID_THINKING)) return { kind: 'pairing', thinking: true }
  return hasSentence(patterns.TOOL_TURN, patterns.UNPAIRED) ? { kind: 'pairing' } : undefined
}

function parseDownloadError({ sentences, labels }: ErrorText): ParsedRejection | undefined {
  const statements = [...sentences, ...labels]
  const isDownloadError = matchesAny(statements, patterns.DOWNLOAD_FAILURE) && matchesAny(statements, patterns.MEDIA)
  return isDownloadError ? { kind: 'other', appliesTo: 'media-url' } : undefined
}

/** Classifies an error that names no quota, broken structure or exceeded size. */
function getFallbackKind({ sentences, labels }: ErrorText, status: number | undefined): RejectionKind {
  if (matchesAny(sentences, patterns.OUTPUT)) {
    const isTooLarge = matchesAny(sentences, patterns.INVALID) && !matchesAny(sentences, patterns.OTHER_OUTPUT_FAULT)
    return isTooLarge ? 'output' : 'other'
  }
  // A server that stops reading at its limit may report the truncated body as malformed.
  if (status === 413) return 'opaque'
  const mayBeSize = status === undefined || status < 300 || status === 400 || status === 422
  const namesCause =
    matchesAny([...sentences, ...labels], patterns.OTHER_CAUSE) || matchesAny(sentences, patterns.FIXED_PARAMETERS)
  return mayBeSize && !namesCause ? 'opaque' : 'other'
}

/** Determines why a provider rejected a request. If the error names no cause, the kind is `opaque`. */
export function parseRejection(rejection: Rejection): ParsedRejection {
  const status = getRejectionStatus(rejection)
  const errorText = parseErrorText(rejection.body.replace(LEADING_STATUS, ''))
  const downloadError = parseDownloadError(errorText)
  // A failed download may say "try again later", like a quota error.
  if (downloadError && (status ?? 400) <= 400) return downloadError
  // Otherwise quotas come first: a rate limit that is mistaken for a size error would discard history for no benefit.
  return (
    parseQuotaError(errorText, status) ??
    parsePairingError(errorText) ??
    parseSizeError(errorText) ??
    downloadError ?? { kind: getFallbackKind(errorText, status) }
  )
}

/**
 * Returns the kind of a rejection and, if the error states them, the limit and the quantity that exceeded it.
 * `body` may be text, bytes, parsed JSON or an `Error`. A missing body counts as empty.
 */
export function classifyRejection({
  status,
  body,
}: Pick<Rejection, 'status'> & { readonly body?: unknown }): Classification {
  const { kind, limit, used } = parseRejection({ status, body: decodeErrorBody(body) })
  return { kind, ...(limit !== undefined && { limit }), ...(used !== undefined && { used }) }
}
