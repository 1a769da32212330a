// The API accepts each field name in camel case and in snake case.
import type { JsonObject } from '../../core/json.ts'

const snakeCaseKeys = new Map<string, string>()

export function toSnakeCase(key: string): string {
  if (!snakeCaseKeys.has(key)) snakeCaseKeys.set(key, key.replaceAll(/[A-Z]/g, '_$&').toLowerCase())
  return snakeCaseKeys.get(key)!
}

/** Returns the spelling of the camel-case `key` that `object` uses, or `key` if it has neither. */
export const findKey = (object: JsonObject, key: string): string =>
  object[key] === undefined && toSnakeCase(key) in object ? toSnakeCase(key) : key

export const getField = (object: JsonObject, key: string): unknown => object[findKey(object, key)]
