// DSH's DeepSeek provider adds `dsh_session_log` to each request: the log events since the last accepted request, up to
// 8 MiB. It counts toward a gateway's byte limit, and compaction only makes it larger. But any accepted request empties
// it, so a minimal request can deliver it separately.
import { asRecord } from '../../core/json.ts'
import type { History } from '../../core/history.ts'
import { createSyntheticMessage } from '../../core/parts.ts'
import { formatQuantity } from '../../core/text.ts'
import { PROBE_OUTPUT_TOKENS, PROBE_PROMPT } from '../../recovery/probe-requests.ts'
import { mayBeSizeError } from '../../recovery/response-outcome.ts'
import { parseRejection } from '../../rejections/classify.ts'
import { isDeepSeekProvider } from '../session/providers.ts'
import type { SessionState } from '../session/state.ts'
import type { Step } from '../session/step.ts'

const FLUSH_TIMEOUT_MS = 120_000
/** A smaller field is an unlikely cause of a rejection, so it is only counted in the request's load. */
const MIN_SUSPECT_BYTES = 65_536

interface SessionLogField {
  readonly bytes: number
  /** The seq of the last event that the provider has accepted. */
  readonly afterSeq: unknown
}

/** Whether the step's requests carry the field, under a known byte limit. */
export const isSessionLogFieldLimited = ({ route, limits }: Step): boolean =>
  isDeepSeekProvider(route.config.provider) && limits.getBudget().limit.bytes < Infinity

/** Returns the field that the next request would carry, or undefined if there is none. */
export async function measureSessionLogField(
  { services, session }: SessionState,
  { route }: Step,
  signal: AbortSignal,
): Promise<SessionLogField | undefined> {
  if (!isDeepSeekProvider(route.config.provider)) return undefined
  const prepared = await services.errors.awaitOptional(
    'measuring dsh_session_log',
    () => services.ctx.get('deepseekLlmApiExtensions')?.prepare({ sessionId: session.id, body: {}, signal }),
    signal,
  )
  const field = prepared?.fields.dsh_session_log
  if (field === undefined) return undefined
  return { bytes: Buffer.byteLength(JSON.stringify(field)), afterSeq: asRecord(field).afterSeq }
}

/** Returns `history` with the field counted in its last message, so that a probe of equal size makes up for it. */
export function addFieldLoad({ base, messages }: History, { bytes }: SessionLogField): History {
  const last = messages.at(-1)!
  return { base, messages: messages.with(-1, { ...last, load: { ...last.load, bytes: last.load.bytes + bytes } }) }
}

async function sendMinimalRequest(
  { modelClient, surface }: SessionState,
  step: Step,
  { includeSessionLog, signal }: { includeSessionLog: boolean; signal: AbortSignal },
): Promise<'accepted' | 'rejected' | 'inconclusive'> {
  const systemPrompt = surface
    .getHistory()
    .messages.slice(0, 1)
    .filter(({ role }) => role === 'system')
  const messages = [...systemPrompt, createSyntheticMessage('user', PROBE_PROMPT)]
  const send = modelClient.createProbeSender(step, { includeSessionLog })
  const timeout = AbortSignal.any([signal, AbortSignal.timeout(FLUSH_TIMEOUT_MS)])
  const outcome = await send({ messages, outputTokens: PROBE_OUTPUT_TOKENS }, timeout).catch(() => undefined)
  if (outcome === undefined) return 'inconclusive'
  if (outcome.error === undefined) return 'accepted'
  return mayBeSizeError(parseRejection(outcome.error)) ? 'rejected' : 'inconclusive'
}

/** Sends the field separately if it alone would take the next request over a known byte limit. */
export async function flushSessionLogBeforeRequest(
  state: SessionState,
  step: Step,
  signal: AbortSignal,
): Promise<void> {
  if (!isSessionLogFieldLimited(step)) return
  const byteLimit = step.limits.getBudget().limit.bytes
  const freeBytes = byteLimit - state.surface.getLoad().bytes
  const field = await measureSessionLogField(state, step, signal)
  if (field && field.bytes > freeBytes && field.bytes < byteLimit)
    await sendMinimalRequest(state, step, { includeSessionLog: true, signal })
}

/**
 * After a rejection, sends a large `field` separately. Resolves to whether the request is now worth resending.
 * @throws An `LlmError` that says what to change, if the provider rejects the field by itself.
 */
export async function flushSessionLogAfterRejection(
  state: SessionState,
  step: Step,
  { field, signal }: { field: SessionLogField; signal: AbortSignal },
): Promise<boolean> {
  const send = (includeSessionLog: boolean): ReturnType<typeof sendMinimalRequest> =>
    sendMinimalRequest(state, step, { includeSessionLog, signal })
  let remaining: SessionLogField | undefined = field
  // The field holds at most its `maxBytes`, so a long backlog takes several requests.
  while (remaining !== undefined && remaining.bytes >= MIN_SUSPECT_BYTES) {
    let result = await send(true)
    if (result === 'rejected' && (await send(false)) === 'accepted') {
      result = await send(true)
      if (result === 'rejected')
        throw new state.services.host.LlmError(describeFieldRejection(remaining), 'INVALID_REQUEST')
    }
    const next = await measureSessionLogField(state, step, signal)
    if (result !== 'accepted' || next?.afterSeq === remaining.afterSeq) break
    remaining = next
  }
  return remaining !== field
}

const describeFieldRejection = ({ bytes }: SessionLogField): string =>
  `plimsoll: the provider rejects even a minimal request with DSH's dsh_session_log field of ${formatQuantity(bytes, 'bytes')}, ` +
  'and accepts it without. Compaction cannot shrink that field. In cordis.patch.yml, give the row "session-log-deepseek" ' +
  'the config { enabled: false }, or a maxBytes well below the byte limit of your gateway.'
