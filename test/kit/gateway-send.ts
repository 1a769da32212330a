import type { ServerResponse } from 'node:http'
import { setTimeout as sleep } from 'node:timers/promises'
import { SERIALIZERS } from './gateway-formats.ts'
import type { GatewayRequest, ErrorResponse, Reply } from './gateway-script.ts'
import { asText } from './wire-messages.ts'

const JSON_TYPE = { 'content-type': 'application/json' }
const STREAM_TYPE = { 'content-type': 'text/event-stream' }

const formatEvent = (event: any): string => `${event.type ? `event: ${event.type}\n` : ''}data: ${asText(event)}\n\n`

function formatErrorBody({ api }: GatewayRequest, { status, body }: ErrorResponse, isStreamed: boolean): unknown {
  if (typeof body !== 'object') return body
  if (api === 'anthropic') return { type: 'error', ...body }
  if (api === 'responses' && isStreamed) return { type: 'error', sequence_number: 0, ...body }
  const message = (body as any).error?.message
  if (api !== 'gemini' || message === undefined) return body
  return { error: { code: Math.max(status, 400), message, status: status < 500 ? 'INVALID_ARGUMENT' : 'INTERNAL' } }
}

function sendErrorResponse(response: ServerResponse, request: GatewayRequest, errorResponse: ErrorResponse): void {
  const { status, headers } = errorResponse
  const isStreamed = status === 200 && request.isStreamed
  const body = formatErrorBody(request, errorResponse, isStreamed)
  const type = isStreamed ? STREAM_TYPE : typeof body === 'string' ? { 'content-type': 'text/plain' } : JSON_TYPE
  response.writeHead(status, { ...type, ...headers }).end(isStreamed ? formatEvent(body) : asText(body))
}

export async function sendReply(
  response: ServerResponse,
  request: GatewayRequest,
  reply: Reply,
  id: string,
): Promise<void> {
  if (reply.delayMs) await sleep(reply.delayMs, undefined, { ref: false })
  if (reply.fault === 'hang') return
  if (reply.fault === 'close') return void response.destroy()
  if (reply.errorResponse) return sendErrorResponse(response, request, reply.errorResponse)

  const { api, model, isStreamed, body, load } = request
  const { text = '', reasoning = '', reachesOutputLimit = false } = reply
  const calls = (reply.calls ?? []).map((call, index) => ({
    id: call.id ?? `call_${id}_${index}`,
    name: call.name,
    arguments: asText(call.arguments),
  }))
  const outputLength = calls.reduce((sum, call) => sum + call.arguments.length, text.length + reasoning.length)
  const usage = { input: load.tokens, cached: 0, output: Math.ceil(outputLength / 4), ...reply.usage }
  const streamsUsage = Boolean(body.stream_options?.include_usage)
  const { whole, events } = SERIALIZERS[api]({
    id,
    model,
    text,
    reasoning,
    calls,
    reachesOutputLimit,
    usage,
    streamsUsage,
    isWrapped: 'request' in body,
  })

  const chunks = isStreamed ? events.map(formatEvent) : ['{', JSON.stringify(whole).slice(1)]
  response.writeHead(200, isStreamed ? STREAM_TYPE : JSON_TYPE)
  if (reply.fault) {
    const firstHalf = chunks.splice(0, Math.max(Math.floor(chunks.length / 2), isStreamed ? 2 : 1))
    await new Promise((resolve) => response.write(firstHalf.join(''), resolve))
  }
  if (reply.fault === 'break') response.destroy()
  else if (!reply.fault) response.end(chunks.join(''))
}
