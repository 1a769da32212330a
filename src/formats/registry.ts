import { unescape } from 'node:querystring'
import { InputError } from '../core/errors.ts'
import { filterRecords, isRecord, type JsonObject } from '../core/json.ts'
import { anthropicFormat } from './anthropic/format.ts'
import { chatFormat } from './chat/format.ts'
import { geminiFormat } from './gemini/format.ts'
import { createWireRequest, type WireRequest } from './read-body.ts'
import { responsesFormat } from './responses/format.ts'
import type { WireFormat } from './wire-format.ts'

/** The only list of formats, by name. Of two that can read a body, the earlier is the default. */
export const FORMATS = {
  chat: chatFormat,
  anthropic: anthropicFormat,
  responses: responsesFormat,
  gemini: geminiFormat,
}

const FORMAT_LIST: readonly WireFormat[] = Object.values(FORMATS)
export const FORMAT_NAMES: readonly string[] = Object.keys(FORMATS)
export const DEFAULT_FORMAT: WireFormat = FORMAT_LIST[0]!

export const findFormat = (name: string): WireFormat | undefined => FORMAT_LIST.find((format) => format.name === name)

const AI_SDK_BLOCK_TYPES = new Set<unknown>(['tool-call', 'tool-result'])

/** Selects the format of `body` by its shape. Throws an `InputError` if no format can read it. */
export function detectFormat(body: unknown): WireFormat {
  const candidates = isRecord(body) ? FORMAT_LIST.filter((format) => format.getMessages(body)) : []
  if (!isRecord(body) || candidates[0] === undefined) throw createUnknownShapeError()
  if (candidates.length === 1) return candidates[0]
  for (const message of candidates[0].getMessages(body)!) {
    if (!isRecord(message)) continue
    if (filterRecords(message.content).some((block) => AI_SDK_BLOCK_TYPES.has(block.type))) {
      throw new InputError(
        "unknown request shape: these are the AI SDK's own messages; give its provider createFetch() instead",
      )
    }
    const format = candidates.find((candidate) => candidate.isOwnMessage?.(message))
    if (format) return format
  }
  return candidates.find((candidate) => candidate.hasOwnParameters?.(body)) ?? candidates[0]
}

/** Returns the field in which a request body holds messages of this shape. */
export function detectMessagesKey(messages: readonly JsonObject[]): string {
  // Responses shares the role `developer` with Chat, so the later format wins.
  return (
    FORMAT_LIST.findLast((format) => messages.some((message) => format.isOwnMessage?.(message))) ?? DEFAULT_FORMAT
  ).messagesKey
}

function createUnknownShapeError(): InputError {
  const lists = [...Map.groupBy(FORMAT_LIST, (format) => format.messagesKey)].map(
    ([key, formats]) => `"${key}" (${formats.map((format) => format.title).join(', ')})`,
  )
  return new InputError(`unknown request shape: expected an object with a list named ${lists.join(' or ')}`)
}

/** Reads a body that has no URL. Throws an `InputError` if it is not a request of any format. */
export const readRequest = (body: unknown): WireRequest => createWireRequest(detectFormat(body), body as JsonObject)

/** Selects the format in which a client expects errors, for a request that matches no endpoint. */
export const detectClientFormat = (headerNames: readonly string[]): WireFormat =>
  FORMAT_LIST.find(({ clientHeader }) => headerNames.some((name) => name.toLowerCase() === clientHeader)) ??
  DEFAULT_FORMAT

/** A URL at which a model is called. */
export interface Endpoint {
  readonly format: WireFormat
  readonly url: URL
  /** `url` without the API's own path. It names the route. */
  readonly base: URL
  /** The model, if the URL names it. */
  readonly model: string | undefined
}

const getPath = (url: URL): string => url.pathname.replace(/\/$/, '').replaceAll(/%3A/gi, ':')

function matchPath(url: URL): { format: WireFormat; match: RegExpExecArray } | undefined {
  const path = getPath(url)
  for (const format of FORMAT_LIST) {
    for (const pattern of format.pathPatterns) {
      const match = pattern.exec(path)
      if (match) return { format, match }
    }
  }
  return undefined
}

function withPath(url: URL, pathname: string): URL {
  return Object.assign(new URL(url), { pathname })
}

/** Returns undefined unless `url` is a model call that can be fitted. */
export function matchEndpoint(url: URL): Endpoint | undefined {
  const { format, match } = matchPath(url) ?? {}
  if (!format || !match) return undefined
  const model = match.groups?.model
  return { format, url, base: withPath(url, match.input.slice(0, match.index)), model: model && unescape(model) }
}

/** Whether `url` is a model call in an API that has no format. */
export const isUnsupportedModelPath = (url: URL): boolean =>
  matchPath(url) === undefined && FORMAT_LIST.some((format) => format.unsupportedPathPattern?.test(getPath(url)))

/** Returns the URL at which the same server offers `model`. It differs only if the URL names the model. */
export function getModelUrl({ url }: Endpoint, model: string): URL {
  const { match } = matchPath(url)!
  if (match.groups?.model === undefined) return url
  const start = match.input.lastIndexOf(`/${match.groups.model}`) + 1
  const end = start + match.groups.model.length
  return withPath(url, match.input.slice(0, start) + encodeURIComponent(model) + match.input.slice(end))
}
