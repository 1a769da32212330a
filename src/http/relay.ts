import type { Report } from '../compactor/report.ts'
import { resolvePolicy } from '../config/policy.ts'
import type { Settings } from '../config/settings.ts'
import { InputError } from '../core/errors.ts'
import { formatQuantity } from '../core/text.ts'
import { getOutputLimit } from '../formats/read-body.ts'
import { getModelUrl, isUnsupportedModelPath, type Endpoint } from '../formats/registry.ts'
import { RequestLimitError } from '../formats/request-limits.ts'
import { LimitResolver, type LimitResolverOptions } from '../limits/limit-resolver.ts'
import { formatRouteName, ScopeRegistry } from '../limits/scope.ts'
import { describeLimit } from '../limits/stored-limit.ts'
import { resolveSummaryOptions } from '../summary/options.ts'
import { buildErrorResponse } from './api-error.ts'
import { withCompactionHeader } from './compaction-header.ts'
import { BodyTooLargeError } from './content-encoding.ts'
import { listWindowFields, resolveLimitScope } from './limit-scope.ts'
import { getRecoveryState, type ModelCall, type RecallArchive } from './model-call.ts'
import type { SummaryModel } from './model-client.ts'
import { RelayLog } from './relay-log.ts'
import { createRequestEvent, type RequestEvent } from './request-event.ts'
import { RequestReader, UnfittableRequestError, type ParsedRequest } from './request-reader.ts'
import { sendWithRecovery } from './send-with-recovery.ts'
import { startTimeSlice } from './time-slice.ts'
import type { HttpRequest, HttpResponse, SendRequest, Transport } from './transport.ts'
import { createLimitDiscoverer } from './window-discovery/discover-over-http.ts'
import { WindowDiscovery } from './window-discovery/window-discovery.ts'

interface RelayOptions {
  readonly settings: Settings
  /** A request whose decoded body is larger gets status 413. */
  readonly maxBodyBytes: number
  readonly log: (line: string) => void
  readonly archive?: RecallArchive | undefined
  /** Called once for each fitted request, when the status of its response is known. */
  readonly onRequest?: ((event: RequestEvent) => void) | undefined
}

/** A client's model request, and the means to send it. */
interface RelayedRequest {
  readonly endpoint: Endpoint
  readonly request: HttpRequest
  readonly transport: Transport
  readonly signal: AbortSignal | undefined
}

/** Handles model requests for both `createFetch` and the proxy. */
export class Relay {
  readonly #options: RelayOptions
  readonly #log: RelayLog
  readonly #reader: RequestReader
  readonly #scopes = new ScopeRegistry({
    onLearned: ({ route }, limit) => this.#log.write(`${route}: learned ${describeLimit(limit)}`),
    onDropped: ({ route }, limit) =>
      this.#log.write(`${route}: a larger request was accepted, so dropped ${describeLimit(limit)}`),
  })
  readonly #discovery = new WindowDiscovery({
    onDiscovered: ({ baseUrl, model }, { server, kind, tokens }) => {
      const limit = `${kind === 'window' ? 'a window' : 'an input limit'} of ${formatQuantity(tokens, 'tokens')}`
      this.#log.write(`${formatRouteName(baseUrl, model)}: ${server} reports ${limit}`)
    },
  })

  constructor(options: RelayOptions) {
    this.#options = options
    this.#log = new RelayLog(options.log)
    this.#reader = new RequestReader(options.maxBodyBytes)
  }

  /**
   * Fits and sends a request, and resolves to the response for the client. If the request cannot be fitted, or an
   * internal error occurs, it is sent unchanged. Rejects only with an error of the transport, or if `signal` aborts.
   */
  async send(relayed: RelayedRequest): Promise<HttpResponse> {
    const { endpoint, request, transport, signal } = relayed
    const transportErrors = new Set<unknown>()
    const send: SendRequest = (outgoing, sendSignal) =>
      transport.send(outgoing, sendSignal).catch((error: unknown) => {
        transportErrors.add(error)
        throw error
      })
    const yieldControl = startTimeSlice()
    try {
      const parsed = await this.#reader.read(endpoint, request, yieldControl)
      const call = this.#createModelCall({ ...relayed, transport: { ...transport, send } }, parsed)
      if (call.limits.options.policy.auto) return await this.#fitAndSend({ ...call, fitOptions: { yieldControl } })
    } catch (error) {
      if (transportErrors.has(error)) throw error
      signal?.throwIfAborted()
      if (error instanceof BodyTooLargeError || error instanceof RequestLimitError)
        return buildErrorResponse(endpoint.format, 413, error.message)
      // The message of any other InputError may quote the request.
      if (error instanceof UnfittableRequestError) this.#logUnfitted(endpoint.url, error.message)
      else if (error instanceof InputError) this.#logUnfitted(endpoint.url, 'its body cannot be parsed')
      else this.#log.writeInternalError(error)
    }
    return transport.send(request, signal)
  }

  /** Call for a POST that matches no endpoint. Logs once if it is nevertheless a model request. */
  logIfUnsupported(url: URL): void {
    if (isUnsupportedModelPath(url)) this.#logUnfitted(url, 'its API is not supported')
  }

  #logUnfitted({ host }: URL, reason: string): void {
    this.#log.writeOnce(`${host}: a model request is forwarded without compaction, because ${reason}`)
  }

  async #fitAndSend(call: ModelCall): Promise<HttpResponse> {
    const result = await sendWithRecovery(call)
    try {
      this.#options.onRequest?.(createRequestEvent(call, result))
      this.#logIfTruncated(call.limits, result.report)
    } catch (error) {
      // The provider has answered, so the request must not be sent again.
      this.#log.writeInternalError(error)
    }
    return withCompactionHeader(result)
  }

  /** Such a server answers 200, so nothing else tells the user that the model saw only part of the request. */
  #logIfTruncated({ options: { scope, getServerLimit } }: LimitResolver, { after, limit }: Report): void {
    const serverLimit = getServerLimit?.()
    if (!serverLimit?.truncatesSilently || after.tokens <= limit.tokens) return
    const { server, tokens } = serverLimit
    this.#log.writeOnce(
      `${scope.route}: a request does not fit in ${formatQuantity(tokens, 'tokens')} even in its smallest form, so ${server} may truncate it. Raise the context length in ${server}.`,
    )
  }

  /** Callbacks that outlive the call are bound, since a closure would retain the client's body during a stream. */
  #createModelCall(relayed: RelayedRequest, parsed: ParsedRequest): ModelCall {
    const { endpoint, request: clientRequest, transport, signal } = relayed
    const { request, conversation } = parsed
    const { send, sendAuxiliary } = transport
    const windowFields = listWindowFields(request.body)
    const resolverOptions = this.#resolveRoute(relayed, request.model, windowFields)
    const { scope, policy, getServerLimit } = resolverOptions
    const limits = new LimitResolver({
      ...resolverOptions,
      conversation: getRecoveryState(conversation, scope),
      outputTokens: getOutputLimit(request),
    })
    const discoveryRoute = {
      baseUrl: endpoint.base,
      model: request.model,
      clientHeaders: clientRequest.headers,
      sendAuxiliary,
    }
    const summaryUrl = getModelUrl(endpoint, policy.summarizationModel || request.model)
    return {
      ...parsed,
      clientRequest,
      limits,
      archive: this.#options.archive,
      resolveSummaryModel:
        policy.summary === 'model' ? () => this.#resolveSummaryModel(relayed, limits, windowFields) : undefined,
      discoverLimit: getServerLimit && createLimitDiscoverer(this.#discovery, discoveryRoute),
      send,
      sendSummary:
        summaryUrl === endpoint.url
          ? send
          : (outgoing, sendSignal) =>
              sendAuxiliary({ ...outgoing, method: 'POST', url: summaryUrl, signal: sendSignal }),
      signal,
      log: (line) => this.#log.write(`${scope.route}: ${line}`),
      onInternalError: this.#log.writeInternalError.bind(this.#log),
    }
  }

  #resolveRoute(
    { endpoint, request }: RelayedRequest,
    model: string,
    windowFields: readonly string[],
  ): LimitResolverOptions {
    const policy = resolvePolicy(this.#options.settings, endpoint.base.host, model)
    const shouldDiscover = policy.contextWindow === undefined && policy.learnLimits
    return {
      scope: resolveLimitScope(this.#scopes, endpoint, model, request.headers, windowFields),
      policy,
      getServerLimit: shouldDiscover ? this.#discovery.getLimit.bind(this.#discovery, endpoint.base, model) : undefined,
    }
  }

  #resolveSummaryModel(
    relayed: RelayedRequest,
    requestLimits: LimitResolver,
    windowFields: readonly string[],
  ): SummaryModel {
    const { policy } = requestLimits.options
    const model = policy.summarizationModel || undefined
    const limits = model ? new LimitResolver(this.#resolveRoute(relayed, model, windowFields)) : requestLimits
    const getBudgetInputs = limits.getBudgetInputs.bind(limits)
    return { model, ...resolveSummaryOptions(policy, limits.options.policy, getBudgetInputs) }
  }
}
