import { ConversationStore, type Conversation } from '../compactor/conversation-store.ts'
import { RejectedInputLog } from '../compactor/rejected-input-log.ts'
import { InputError } from '../core/errors.ts'
import { isRecord } from '../core/json.ts'
import { createBodyParser } from '../formats/json.ts'
import { createWireRequest, hasServerHistory, type WireRequest } from '../formats/read-body.ts'
import type { Endpoint } from '../formats/registry.ts'
import { decodeBody } from './content-encoding.ts'
import { hashCredentials } from './credentials.ts'
import type { HttpRecoveryState } from './model-call.ts'
import type { YieldControl } from './time-slice.ts'
import { getHeader, type HttpRequest } from './transport.ts'

export interface ParsedRequest {
  readonly request: WireRequest
  readonly conversation: Conversation<HttpRecoveryState>
  /** The size of the decoded body. */
  readonly decodedBytes: number
}

/** A valid request that must not be edited. The message is constant, so it is safe to log. */
export class UnfittableRequestError extends InputError {}

/** Reads model requests, and reuses the work done on the earlier requests of each conversation. */
export class RequestReader {
  readonly #parseBody = createBodyParser()
  readonly #conversations = new ConversationStore<HttpRecoveryState>(new RejectedInputLog())
  readonly #maxBodyBytes: number

  constructor(maxBodyBytes: number) {
    this.#maxBodyBytes = maxBodyBytes
  }

  /**
   * Decodes, parses and measures a request, and calls `yieldControl` after each phase.
   * @throws BodyTooLargeError or RequestLimitError if the request exceeds a limit.
   * @throws InputError if it is malformed or cannot be fitted.
   */
  async read(endpoint: Endpoint, { headers, body }: HttpRequest, yieldControl: YieldControl): Promise<ParsedRequest> {
    if (getHeader(headers, 'authorization')?.startsWith('AWS4-'))
      throw new UnfittableRequestError('an AWS signature covers its body; use a Bedrock API key')
    const bytes = await decodeBody(body, getHeader(headers, 'content-encoding'), this.#maxBodyBytes)
    const owner = hashCredentials(endpoint.base, headers)

    const json = this.#parseBody(bytes, owner)
    if (!isRecord(json)) throw new InputError('the body is not a JSON object')
    const request = createWireRequest(endpoint.format, json, endpoint.model)
    if (hasServerHistory(request)) throw new UnfittableRequestError('the server holds its history')
    await yieldControl()

    const conversation = await this.#conversations.readCooperatively(request, owner, yieldControl)
    await yieldControl()
    return { request, conversation, decodedBytes: bytes.length }
  }
}
