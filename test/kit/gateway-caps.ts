import type { GatewayRequest, ErrorResponse, Reply } from './gateway-script.ts'

export interface Cap {
  measure: 'tokens' | 'messages' | 'bytes' | 'images'
  /** The maximum accepted value. */
  limit: number
  /** For tokens: the request's output limit counts too. */
  countsOutput?: boolean
  /** Default: `stated`. */
  reply?:
    | 'opaque'
    | 'stated'
    | 'html-413'
    | 'stream-error'
    | 'silent'
    | ((used: number, limit: number) => ErrorResponse)
}

const createErrorBody = (message: string, code?: string): object => ({
  error: { message, type: 'invalid_request_error', code },
})

/** A real gateway's response to too many messages. It does not mention size. */
export const OPAQUE_400: ErrorResponse = {
  status: 400,
  body: createErrorBody(
    `${JSON.stringify({
      message: 'the configured rewrite value still does not satisfy the rule trace_id: 5f1c9e7ab2d8',
      type: 'invalid_request_error',
    })}\n`,
  ),
}

const HTML_413: ErrorResponse = {
  status: 413,
  headers: { 'content-type': 'text/html' },
  body: '<html>\r\n<head><title>413 Request Entity Too Large</title></head>\r\n<body>\r\n<center><h1>413 Request Entity Too Large</h1></center>\r\n</body>\r\n</html>\r\n',
}

function describeExceededCap(
  { measure, limit, countsOutput }: Cap,
  used: number,
  { api, maxOutput }: GatewayRequest,
): string {
  if (measure === 'messages') return `Too many messages: the request has ${used}, and the maximum is ${limit} messages.`
  if (measure === 'images') return `Too many images: the request has ${used}, and the maximum is ${limit} images.`
  if (measure === 'bytes') return `The request body of ${used} bytes exceeds the maximum size of ${limit} bytes.`
  const window = `This model's maximum context length is ${limit} tokens.`
  if (countsOutput)
    return `${window} However, you requested ${used} tokens (${used - maxOutput} in the messages, ${maxOutput} in the completion).`
  if (api === 'gemini')
    return `The input token count (${used}) exceeds the maximum number of tokens allowed (${limit}).`
  if (api === 'anthropic') return `prompt is too long: ${used} tokens > ${limit} maximum`
  return `${window} However, your messages resulted in ${used} tokens.`
}

/** Returns the reply of the first cap that `request` exceeds. */
export function checkCaps(caps: readonly Cap[], request: GatewayRequest): Reply | undefined {
  for (const cap of caps) {
    const { measure, limit, reply = 'stated' } = cap
    const used = request.load[measure] + (cap.countsOutput ? request.maxOutput : 0)
    if (used <= limit) continue
    if (typeof reply === 'function') return { errorResponse: reply(used, limit) }
    if (reply === 'opaque') return { errorResponse: OPAQUE_400 }
    if (reply === 'html-413') return { errorResponse: HTML_413 }
    if (reply === 'silent') return { reachesOutputLimit: true, usage: measure === 'tokens' ? { input: limit } : {} }
    const body = createErrorBody(
      describeExceededCap(cap, used, request),
      measure === 'tokens' ? 'context_length_exceeded' : undefined,
    )
    return { errorResponse: { status: reply === 'stream-error' ? 200 : measure === 'bytes' ? 413 : 400, body } }
  }
  return undefined
}

export const createInvalidRequestReply = (violations: string[]): Reply => ({
  errorResponse: { status: 400, body: createErrorBody(`Invalid request: ${violations.slice(0, 3).join('; ')}`) },
})
