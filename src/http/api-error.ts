import { describeIrreducible, type IrreducibleReason } from '../core/errors.ts'
import { asRecord, asString, tryParseJson, type JsonObject } from '../core/json.ts'
import type { WireFormat } from '../formats/wire-format.ts'
import type { Rejection } from '../rejections/classify.ts'
import { BODY_HEADERS, omitHeaders, type HeaderList, type HttpResponse } from './transport.ts'

const MAX_QUOTED_LENGTH = 2000

/** What an error response keeps of the provider's. */
interface ProviderErrorDetails {
  readonly headers?: HeaderList
  readonly fields?: JsonObject
}

/** Builds an error response of Plimsoll's own, in the shape that the clients of `format` read. */
export function buildErrorResponse(
  format: WireFormat,
  status: number,
  message: string,
  provider: ProviderErrorDetails = {},
): HttpResponse {
  const error = { ...provider.fields, message: `plimsoll: ${message}` }
  const body = Buffer.from(JSON.stringify(format.createErrorBody(status, error)))
  const headers: HeaderList = [
    ...omitHeaders(provider.headers ?? [], BODY_HEADERS),
    ['content-type', 'application/json'],
    ['content-length', String(body.length)],
  ]
  return { status, statusText: '', headers, contentEncoding: undefined, chunks: [body], cancel() {} }
}

/** Returns the fields of a rejection's `error` object. Without one, `message` is the whole body. */
export function parseProviderError({ body }: Rejection): JsonObject & { readonly message: string } {
  // A stream that is a JSON array has the error as its element.
  const { error } = asRecord([tryParseJson(body)].flat()[0])
  const fields = asRecord(error)
  const message = asString(fields.message) ?? asString(error) ?? body
  return { ...fields, message: message.slice(0, MAX_QUOTED_LENGTH).trim().toWellFormed() }
}

/** Rewrites the provider's rejection of a request's smallest form, to explain why it cannot be smaller. */
export function buildIrreducibleResponse(
  format: WireFormat,
  reason: IrreducibleReason,
  rejection: Rejection,
  { status, headers }: HttpResponse,
): HttpResponse {
  const fields = parseProviderError(rejection)
  const message = describeIrreducible(reason) + (fields.message ? ` The provider said: ${fields.message}` : '')
  return buildErrorResponse(format, status < 400 ? 400 : status, message, { headers, fields })
}
