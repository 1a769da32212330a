// Adapts `--upstream` to each SDK's convention, so that a trailing `/v1` is optional for every agent.
import { InputError } from '../core/errors.ts'

function replacePath(url: URL, pathname: string): URL {
  const result = new URL(url)
  result.pathname = pathname
  return result
}

/** OpenAI's SDKs expect the API version in the base URL. A URL that has a path is assumed to include it. */
export const toOpenAiBaseUrl = (upstream: URL): URL =>
  upstream.pathname === '/' ? replacePath(upstream, '/v1') : upstream

/** Anthropic's and Google's SDKs append the API version themselves. */
export const toUnversionedBaseUrl = (upstream: URL): URL =>
  replacePath(upstream, upstream.pathname.replace(/\/v1(?:beta)?\/?$/, ''))

/** Returns `url` with `upstream` in place of its base URL. */
export function replaceBaseUrl(url: URL, upstream: URL): URL {
  const openAiPath = /\/(?:chat\/completions|responses)$/.exec(url.pathname)?.[0]
  const apiPath = openAiPath ?? /^.*(\/v1\w*[/:].*)$/.exec(url.pathname)?.[1] ?? url.pathname
  const baseUrl = openAiPath ? toOpenAiBaseUrl(upstream) : toUnversionedBaseUrl(upstream)
  const result = replacePath(baseUrl, baseUrl.pathname.replace(/\/$/, '') + apiPath)
  for (const [name, value] of url.searchParams) if (!result.searchParams.has(name)) result.searchParams.set(name, value)
  return result
}

export const createAmbiguousUpstreamError = (reason: string, example = "the provider's base URL"): InputError =>
  new InputError(`cannot determine the upstream: ${reason}. Pass --upstream with ${example}.`)
