import { filterRecords, isRecord, type JsonObject } from '../core/json.ts'
import type { Endpoint } from '../formats/registry.ts'
import { formatRouteName, type LimitScope, type ScopeRegistry } from '../limits/scope.ts'
import { hashCredentials } from './credentials.ts'
import type { HeaderList } from './transport.ts'

/** The client chooses the model name, so its length is bounded before it is stored. */
export const MAX_MODEL_NAME_LENGTH = 200
/** Beta flags enable larger windows, and gateways select a backend by the other headers. */
const WINDOW_HEADER = /beta|provider|tier|config|(?:target|base)-url|custom-host|context-(?:length|window)/i
/** The same in a body, where gateways also take fallback models. `config` would match the sampling parameters. */
const WINDOW_FIELD = /beta|provider|tier|rout(?:e|ing)|fallback|^models$|preset|context_?(?:length|window)|num_ctx/i
/** The objects in which a client passes fields through to the backend. */
const PASSTHROUGH_FIELDS = ['extra_body', 'options']

/** Serializes `value` independently of the order of its keys. */
const stringifySorted = (value: unknown): string =>
  JSON.stringify(value, (_, child: unknown) =>
    isRecord(child)
      ? Object.fromEntries(Object.entries(child).sort(([left], [right]) => (left < right ? -1 : 1)))
      : child,
  )

/** Returns the fields of a request body that can change the window, as sorted `name=value` strings. */
export function listWindowFields(body: JsonObject): string[] {
  return [body, ...filterRecords(PASSTHROUGH_FIELDS.map((name) => body[name]))]
    .flatMap((object) => Object.entries(object))
    .filter(([name, value]) => value !== null && WINDOW_FIELD.test(name))
    .flatMap(([name, value]) => [value].flat().map((element) => `${name}=${stringifySorted(element)}`))
    .sort()
}

/** Returns the scope whose learned limits apply to a request for `model`. All APIs of one base URL share it. */
export function resolveLimitScope(
  scopes: ScopeRegistry,
  { base }: Endpoint,
  model: string,
  headers: HeaderList,
  windowFields: readonly string[],
): LimitScope {
  const windowFlags = headers
    .filter(([name]) => WINDOW_HEADER.test(name))
    .flatMap(([name, value]) => value.split(',').map((flag) => `${name.toLowerCase()}: ${flag.trim()}`))
  return scopes.get(
    formatRouteName(base, model.slice(0, MAX_MODEL_NAME_LENGTH)),
    JSON.stringify([hashCredentials(base, headers), [...windowFlags.sort(), ...windowFields]]),
  )
}
