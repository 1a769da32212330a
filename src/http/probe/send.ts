import { setTimeout as sleep } from 'node:timers/promises'
import type { WireFormat } from '../../formats/wire-format.ts'
import { getProbeError } from '../../recovery/probe-client.ts'
import { detectEmptyResponse } from '../../recovery/response-outcome.ts'
import { parseRejection, type Rejection } from '../../rejections/classify.ts'
import type { ParsedRejection, RejectionKind } from '../../rejections/parsed-rejection.ts'
import { parseProviderError } from '../api-error.ts'
import { toResponseOutcome } from '../model-client.ts'
import { readResponse } from '../response/observer.ts'
import { getHeader, type HttpResponse } from '../transport.ts'
import { getErrorCode, type Upstream } from '../upstream.ts'

export interface ProbeTarget {
  readonly upstream: Upstream
  readonly format: WireFormat
  readonly model: string
  readonly apiKey: string | undefined
  logProgress(line: string): void
}

export interface ProbeResponse {
  /** Undefined if the request was accepted. */
  readonly rejection: ParsedRejection | undefined
  readonly inputTokens: number | undefined
  /** The status and the start of the error message, without the API key. */
  readonly errorSummary: string
}

const MAX_RETRY_COUNT = 4
const MAX_RETRY_DELAY_SECONDS = 65
const TIMEOUT_MS = 600_000
const MAX_SUMMARY_LENGTH = 300
const RETRYABLE_STATUSES = [408, 429, 500, 502, 503, 504, 529]
const SIZE_KINDS: readonly RejectionKind[] = ['tokens', 'messages', 'bytes', 'opaque']

/** Sends one request of `plimsoll probe`. Retries rate limits and server errors; throws any other non-size error. */
export async function sendProbe(target: ProbeTarget, body: Buffer): Promise<ProbeResponse> {
  const { apiKey } = target
  for (let retryCount = 0; ; retryCount++) {
    const { response, error, inputTokens } = await postProbe(target, body)
    if (error === undefined) return { rejection: undefined, inputTokens, errorSummary: '' }
    const { status } = response
    const rejection = parseRejection(error)
    const { message } = parseProviderError(error)
    const redactedMessage = (apiKey ? message.replaceAll(apiKey, '…') : message).replace(/\s+/g, ' ')
    const errorSummary = `${status}: ${redactedMessage.slice(0, MAX_SUMMARY_LENGTH)}`
    if (SIZE_KINDS.includes(rejection.kind)) return { rejection, inputTokens, errorSummary }
    if (status === 401 || status === 403) {
      const cause = apiKey
        ? 'the API key was rejected'
        : 'an API key is required: set PLIMSOLL_API_KEY, or use --key-env'
      throw new Error(`${cause} (${errorSummary})`)
    }
    const isRateLimit = status === 429
    const retryAfter = Number(getHeader(response.headers, 'retry-after') || NaN)
    const delaySeconds = retryAfter >= 0 ? retryAfter : (isRateLimit ? 3 : 1.5) ** retryCount
    if (
      !RETRYABLE_STATUSES.includes(status) ||
      retryCount === MAX_RETRY_COUNT ||
      delaySeconds > MAX_RETRY_DELAY_SECONDS
    ) {
      const cause = isRateLimit ? 'a rate limit' : 'an error that is not about size'
      throw new Error(`${cause} stopped the probe (${errorSummary})`)
    }
    target.logProgress(`${isRateLimit ? 'rate limit' : `error ${status}`}; retrying in ${Math.ceil(delaySeconds)} s`)
    await sleep(delaySeconds * 1000)
  }
}

async function postProbe(
  { upstream, format, model, apiKey }: ProbeTarget,
  body: Buffer,
): Promise<{ response: HttpResponse; error: Rejection | undefined; inputTokens: number | undefined }> {
  const { host } = upstream.resolveUrl('/')
  const headers = {
    'content-type': 'application/json',
    'user-agent': 'plimsoll-probe',
    ...format.createHeaders(apiKey),
  }
  const request = { method: 'POST', target: format.getRequestPath(model), headers: Object.entries(headers), body }
  const { response, state } = await upstream
    .request({ ...request, signal: AbortSignal.timeout(TIMEOUT_MS) })
    .then(async (response) => ({ response, state: await readResponse(response, format) }))
    .catch((error: unknown) => Promise.reject(new Error(`no response from ${host} (${getErrorCode(error)})`)))
  const outcome = toResponseOutcome(response.status, state)
  const error = outcome.error ? getProbeError(outcome) : detectEmptyResponse(outcome, 0, Infinity)
  // A redirect or a sign-in page would accept every size.
  if (!outcome.error && state.outputChunkCount === 0 && !state.stopReason && !state.inputTokens)
    throw new Error(`${host} returned status ${response.status} without a model response; check the URL and --api`)
  return { response, error, inputTokens: state.inputTokens }
}
