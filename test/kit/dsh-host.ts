// Locates the installed DSH versions, and configures a provider for the test gateway.
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { fileURLToPath, pathToFileURL } from 'node:url'
import type { Gateway } from './gateway.ts'

export const CHECKOUT = fileURLToPath(new URL('../..', import.meta.url))

export const PRIMARY_VERSION = '0.2.1-rc.2'

export const getHostDirectory = (version: string = PRIMARY_VERSION): string => join(CHECKOUT, 'hosts', version)

/** Imports the host's own copy of `@deepseek-ai/<name>`. */
export function importFromHost(name: string, hostDirectory: string = getHostDirectory()): Promise<any> {
  const file = createRequire(join(hostDirectory, 'package.json')).resolve(`@deepseek-ai/${name}`)
  return import(pathToFileURL(file).href)
}

/** An item of a provider's `models` in DSH's configuration. Sessions start with the first. */
export interface Model {
  id?: string
  contextWindow?: number
  maxTokens?: number
  [key: string]: unknown
}

export interface Route {
  models?: Model[]
  /** Default: `mock`. */
  providerName?: string
  /** Further keys of the provider, such as `api` or `compat`. */
  provider?: Record<string, unknown>
}

export const DEFAULT_ROUTE = { provider: 'mock', model: 'mock-1' }

/** Returns the `providers` of `llm-pi-ai`, with `gateway` as the only one. */
export const createProviders = (
  gateway: Gateway,
  { models = [{}], providerName = DEFAULT_ROUTE.provider, provider }: Route,
): object => ({
  [providerName]: {
    api: 'openai-completions',
    baseURL: provider?.api === 'anthropic-messages' ? gateway.origin : gateway.url,
    apiKeyEnv: 'MOCK_API_KEY',
    defaultInput: ['text', 'image'],
    retryPolicy: { mode: 'normal', maxRetries: 2, backoff: { initialDelayMs: 1, maxDelayMs: 5 } },
    models: models.map((model, index) => ({ id: `mock-${index + 1}`, ...model })),
    ...provider,
  },
})
