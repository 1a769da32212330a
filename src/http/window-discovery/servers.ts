import { asRecord, filterRecords, type JsonObject } from '../../core/json.ts'
import { getHeader, type HeaderList } from '../transport.ts'

/** What an exchange with a server reveals about its software, without an extra request. */
export interface ServerFingerprint {
  readonly baseUrl: URL
  readonly headers: HeaderList
  /** The first characters of the response body. */
  readonly bodyStart: string
}

/** Describes a model server that publishes its token limit. */
export interface ServerDescriptor {
  readonly name: string
  /** `window` limits input plus output; `input` limits the input alone. */
  readonly limitKind: 'window' | 'input'
  /** It answers an oversized request with status 200, after dropping messages. */
  readonly truncatesSilently?: boolean
  /** Its metadata is a large catalogue that seldom changes. */
  readonly isCatalogue?: boolean
  matches(fingerprint: ServerFingerprint): boolean
  /** Maps each metadata path, in order of preference, to a function that extracts the limit of `model`. */
  readonly endpoints: Readonly<Record<string, (metadata: JsonObject, model: string) => unknown>>
}

/** Ollama sets no header of its own. These are its Chat fingerprint and its Messages and Responses ids. */
const OLLAMA_BODY = /"fp_ollama"|"id":"(?:msg_[\da-f]{24}|resp_\d{4,6})"/

function findRecord(list: unknown, key: string, value: string): JsonObject | undefined {
  return filterRecords(list).find((record) => record[key] === value)
}

export const SERVERS: readonly ServerDescriptor[] = [
  {
    name: 'LiteLLM',
    limitKind: 'input',
    isCatalogue: true,
    matches: ({ headers }) => headers.some(([name]) => /^x-litellm-/i.test(name)),
    endpoints: { '/model_group/info': ({ data }, model) => findRecord(data, 'model_group', model)?.max_input_tokens },
  },
  {
    name: 'OpenRouter',
    limitKind: 'window',
    isCatalogue: true,
    matches: ({ baseUrl, bodyStart }) =>
      /(?:^|\.)openrouter\.ai$/.test(baseUrl.hostname) || /^\s*: OPENROUTER|"id":"gen-\d+-/.test(bodyStart),
    endpoints: {
      // A routing suffix such as `:nitro` has no record of its own.
      '/v1/models': ({ data }, model) =>
        (findRecord(data, 'id', model) ?? findRecord(data, 'id', model.replace(/:\w+$/, '')))?.context_length,
    },
  },
  {
    name: 'llama.cpp',
    limitKind: 'window',
    matches: ({ headers, bodyStart }) =>
      getHeader(headers, 'server') === 'llama.cpp' || /"b\d+-[\da-f]+"/.test(bodyStart),
    endpoints: {
      // With one model loaded, the server ignores the request's model name, and only /props applies.
      '/v1/models': ({ data }, model) => asRecord(findRecord(data, 'id', model)?.meta).n_ctx,
      '/props': ({ default_generation_settings: settings }) => asRecord(settings).n_ctx,
    },
  },
  {
    name: 'Ollama',
    limitKind: 'window',
    truncatesSilently: true,
    matches: ({ baseUrl, bodyStart }) => baseUrl.port === '11434' || OLLAMA_BODY.test(bodyStart),
    endpoints: {
      // Only a loaded model is listed. /api/show has the training maximum, which is not the window.
      '/api/ps': ({ models }, model) =>
        filterRecords(models).find(({ name }) =>
          [model, `${model}:latest`].some((candidate) => candidate.toLowerCase() === String(name).toLowerCase()),
        )?.context_length,
    },
  },
  {
    name: 'vLLM',
    limitKind: 'window',
    matches: ({ headers, bodyStart }) =>
      getHeader(headers, 'server') === 'uvicorn' || /"id":"chatcmpl-(?:[\da-f]{16}){1,2}"/.test(bodyStart),
    endpoints: { '/v1/models': ({ data }, model) => findRecord(data, 'id', model)?.max_model_len },
  },
  {
    name: 'LM Studio',
    limitKind: 'window',
    truncatesSilently: true,
    matches: ({ baseUrl, headers }) => baseUrl.port === '1234' || getHeader(headers, 'x-powered-by') === 'Express',
    endpoints: {
      // `max_context_length` is the training maximum, which is not the window.
      '/api/v1/models': ({ models }, model) => {
        const allInstances = filterRecords(models).flatMap((record) => record.loaded_instances)
        const modelInstances = filterRecords(findRecord(models, 'key', model)?.loaded_instances)
        return asRecord((findRecord(allInstances, 'id', model) ?? modelInstances[0])?.config).context_length
      },
    },
  },
]
