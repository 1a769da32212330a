// A loopback model provider whose model is a script. It enforces the rules of the strictest real providers.
import { once } from 'node:events'
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'
import { buffer } from 'node:stream/consumers'
import { zstdDecompressSync } from 'node:zlib'
import { checkCaps, createInvalidRequestReply, type Cap } from './gateway-caps.ts'
import {
  briefSummarizer,
  classifyRequest,
  type GatewayRequest,
  type ErrorResponse,
  type Reply,
  type RequestKind,
  type Script,
} from './gateway-script.ts'
import { sendReply } from './gateway-send.ts'
import { countLoad, countO200kTokens, type TrueLoad } from './true-load.ts'
import { getSystemTexts, parseWireMessages, unwrapRequest, type Api } from './wire-messages.ts'
import { findViolations } from './wire-rules.ts'

export interface GatewayOptions {
  /** The model's reply to a step. Default: `Done.` */
  script?: Script
  probe?: Script
  /** Its reply to a summary request, DSH's or Plimsoll's. Default: a short summary. */
  summarizer?: Script
  caps?: readonly Cap[]
  /** The tokens in one text, for usage and caps. Default: o200k. */
  count?: (text: string) => number
  /** Called for every request before the caps are checked. It may reject the request. */
  interceptRequest?: (request: GatewayRequest) => ErrorResponse | undefined | void
}

export interface RequestRecord {
  api: Api
  kind: RequestKind
  model: string
  load: TrueLoad
  maxOutput: number
  accepted: boolean
  /** The wire rules that it violates. */
  violations: string[]
}

export interface Gateway {
  /** Such as `http://127.0.0.1:1234`: the base URL for Anthropic's and Google's clients. */
  origin: string
  /** The origin and `/v1`: the base URL for OpenAI's client. */
  url: string
  /** Read at each request, so a test may change them at any time. */
  options: GatewayOptions
  /** The newest 20,000 at least, oldest first. */
  requests: RequestRecord[]
  listAccepted: (kind?: RequestKind) => RequestRecord[]
  listRejected: (kind?: RequestKind) => RequestRecord[]
  /** The newest request of each kind, with its body. */
  last: Partial<Record<RequestKind, GatewayRequest>>
  close: () => Promise<void>
}

const MIN_RETAINED_RECORDS = 20_000
const API_PATHS: [Api, RegExp][] = [
  ['chat', /\/completions$/],
  ['anthropic', /\/messages$/],
  ['responses', /\/responses$/],
  ['gemini', /(?:\/models\/(?<model>[^/]+)|\/v1internal):(?:generateContent|(?<stream>streamGenerateContent))$/],
]

/** Creates a counter that reports `factor` tokens per four characters. */
export const createCharacterCounter = (factor: number) => (text: string) => (factor * text.length) / 4

export async function startGateway(options: GatewayOptions = {}): Promise<Gateway> {
  const requests: RequestRecord[] = []
  const last: Gateway['last'] = {}
  const acceptedCounts = { step: 0, summary: 0, probe: 0, title: 0 }
  let requestCount = 0

  function parseRequest({ method, url, headers }: IncomingMessage, bytes: Buffer): GatewayRequest | undefined {
    const path = url!.split('?')[0]!
    const [api, pattern] = API_PATHS.find(([, pattern]) => pattern.test(path)) ?? []
    if (!api || method !== 'POST') return undefined
    const body = JSON.parse((headers['content-encoding'] === 'zstd' ? zstdDecompressSync(bytes) : bytes).toString())
    const { model = body.model, stream = body.stream } = pattern!.exec(path)!.groups ?? {}
    const messages = parseWireMessages(api, body)
    const maxOutput =
      body.max_completion_tokens ??
      body.max_tokens ??
      body.max_output_tokens ??
      unwrapRequest(body).generationConfig?.maxOutputTokens ??
      0
    const kind = classifyRequest(messages, getSystemTexts(body), maxOutput)
    const load = { ...countLoad(api, body, options.count ?? countO200kTokens), bytes: bytes.length }
    return {
      api,
      kind,
      model,
      isStreamed: Boolean(stream),
      body,
      headers,
      messages,
      load,
      maxOutput,
      index: acceptedCounts[kind],
    }
  }

  async function selectReply(request: GatewayRequest): Promise<Reply> {
    const { api, kind, model, body, load, maxOutput } = request
    const violations = findViolations(api, body)
    const record = { api, kind, model, load, maxOutput, accepted: false, violations }
    if (requests.push(record) > 2 * MIN_RETAINED_RECORDS) requests.splice(0, MIN_RETAINED_RECORDS)
    last[kind] = request
    const errorResponse = options.interceptRequest?.(request)
    if (errorResponse) return { errorResponse }
    const rejection =
      checkCaps(options.caps ?? [], request) ?? (violations.length > 0 && createInvalidRequestReply(violations))
    if (rejection) return rejection

    record.accepted = true
    acceptedCounts[kind]++
    const { script = () => 'Done.', summarizer = briefSummarizer } = options
    const scripts: Record<RequestKind, Script> = {
      step: script,
      summary: summarizer,
      probe: options.probe ?? (() => 'OK'),
      title: () => 'A scripted session',
    }
    const reply = await scripts[kind](request)
    if (typeof reply === 'string') return { text: reply }
    record.accepted = !reply.errorResponse
    return reply
  }

  async function handleRequest(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const request = parseRequest(incoming, await buffer(incoming))
    if (!request) return void response.writeHead(404).end('Not found')
    const id = `${port}x${++requestCount}`
    await sendReply(response, request, await selectReply(request), id)
  }

  const server = createServer((incoming, response) =>
    handleRequest(incoming, response).catch((error) => {
      if (!response.headersSent) response.writeHead(500)
      response.end(`The scripted gateway failed: ${error.stack}`)
    }),
  )
  // A busy test may leave a connection idle for long; closing it would race with the client's next request.
  server.keepAliveTimeout = 0
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const { port } = server.address() as AddressInfo
  const origin = `http://127.0.0.1:${port}`
  const createRecordFilter = (accepted: boolean) => (kind?: RequestKind) =>
    requests.filter((record) => record.accepted === accepted && (!kind || record.kind === kind))

  return {
    origin,
    url: `${origin}/v1`,
    options,
    requests,
    listAccepted: createRecordFilter(true),
    listRejected: createRecordFilter(false),
    last,
    close: async () => {
      server.close().closeAllConnections()
      await once(server, 'close')
    },
  }
}
