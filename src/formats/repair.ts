// Newer Claude models bind a thinking block to everything before it, so a compaction invalidates the retained blocks.
import { asRecord, isRecord, type JsonObject } from '../core/json.ts'
import { parseRejection, type Rejection } from '../rejections/classify.ts'
import { asArray } from './fields.ts'
import type { WireRequest } from './read-body.ts'

/** `drop` asks the provider to drop stale blocks, through a beta that some gateways reject. `strip` removes them. */
export type RequestRepair = 'drop' | 'strip'

const BETA_HEADER = 'anthropic-beta'
const BINDING_BETA = 'thinking-binding-controls-2026-08-01'
const BETA_REJECTION_PATTERN = /block_binding|thinking-binding-controls|anthropic[-_ ]beta|beta flag/i

const isThinkingEnabled = ({ thinking }: JsonObject): boolean =>
  isRecord(thinking) && (thinking.type === 'adaptive' || thinking.type === 'enabled')

/** Returns the repair to try after `previous` was rejected, or undefined if `rejection` is not about stale thinking. */
export function selectRepair(
  { format, body }: WireRequest,
  rejection: Rejection,
  previous: RequestRepair | undefined,
): RequestRepair | undefined {
  if (!format.thinking) return undefined
  if (previous === 'drop' && BETA_REJECTION_PATTERN.test(rejection.body)) return 'strip'
  if (!parseRejection(rejection).thinking || !/signature/i.test(rejection.body)) return undefined
  return previous === undefined && isThinkingEnabled(body) && rejection.body.includes('drop_block') ? 'drop' : 'strip'
}

interface JsonRequest {
  readonly headers: readonly (readonly [name: string, value: string])[]
  readonly body: JsonObject
}

interface RepairTarget extends JsonRequest {
  /** The number of final messages that were produced after the latest edit, so that their thinking is valid. */
  readonly validMessageCount: number
}

/** Returns the headers and body with `repair` applied. */
export function applyRepair(
  { format }: WireRequest,
  repair: RequestRepair | undefined,
  { headers, body, validMessageCount }: RepairTarget,
): JsonRequest {
  const { thinking } = format
  if (repair === undefined || !thinking) return { headers, body }
  if (repair === 'drop' && isThinkingEnabled(body)) return requestBlockDropping({ headers, body })
  const messages = format
    .getMessages(body)!
    .map((message, index, { length }) =>
      index < length - validMessageCount && isRecord(message) ? thinking.removeThinking(message) : message,
    )
  return { headers, body: format.withMessages(body, messages) }
}

function requestBlockDropping({ headers, body }: JsonRequest): JsonRequest {
  const thinking = { ...asRecord(body.thinking), block_binding: { prefix_mismatch_behavior: 'drop_block' } }
  const withBindingBeta = (betas: readonly unknown[]): unknown[] => [...new Set([...betas, BINDING_BETA])]
  // Bedrock takes betas in the body.
  if (String(body.anthropic_version).startsWith('bedrock'))
    return { headers, body: { ...body, thinking, anthropic_beta: withBindingBeta(asArray(body.anthropic_beta) ?? []) } }
  const isBetaHeader = ([name]: JsonRequest['headers'][number]): boolean => name.toLowerCase() === BETA_HEADER
  const betas = headers.filter(isBetaHeader).flatMap(([, value]) => value.match(/[^\s,]+/g) ?? [])
  return {
    headers: [...headers.filter((header) => !isBetaHeader(header)), [BETA_HEADER, withBindingBeta(betas).join(',')]],
    body: { ...body, thinking },
  }
}
