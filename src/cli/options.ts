import { mergePolicies } from '../config/policy.ts'
import { parseSettings } from '../config/schema.ts'
import { SETTING_DEFINITIONS, type Policy, type Settings, type ValueKind } from '../config/settings.ts'
import { InputError } from '../core/errors.ts'
import { formatInteger } from '../core/text.ts'
import { readText } from './io.ts'

const MAX_CONFIG_BYTES = 1 << 20

export type SettingFlags = { readonly [Key in keyof Policy | 'config']?: string | boolean }

/** Merges the flags over the `--config` file. Throws an `InputError` that names the first invalid setting. */
export async function loadSettings(flags: SettingFlags): Promise<Settings> {
  const flagEntries = Object.entries(SETTING_DEFINITIONS).map(([key, { kind }]) => [
    key,
    parseFlagValue(flags[key as keyof Policy], kind),
  ])
  const fileSettings = typeof flags.config === 'string' ? await readConfigFile(flags.config) : {}
  return parseSettings(mergePolicies(fileSettings, Object.fromEntries(flagEntries)))
}

/** Returns an unparsable value unchanged, so that schema validation reports it with its key. */
function parseFlagValue(value: string | boolean | undefined, kind: ValueKind): unknown {
  if (typeof value !== 'string' || kind === 'string') return value
  const text = value.trim().toLowerCase()
  if (kind === 'summaryMode') return text
  if (kind === 'boolean') return text === 'true' || text === 'false' ? text === 'true' : value
  return /^-?\.?\d/.test(text) && Number.isFinite(Number(text)) ? Number(text) : value
}

async function readConfigFile(path: string): Promise<Settings> {
  const [text, { parse }] = await Promise.all([readText(path, MAX_CONFIG_BYTES), import('yaml')])
  try {
    return parseSettings(parse(text, { logLevel: 'error' }))
  } catch (error) {
    // The remaining lines of a YAML error quote the file.
    throw new InputError(`${path}: ${(error as Error).message.split('\n')[0]!.replace(/:$/, '')}`)
  }
}

/** Parses the value of `flag`. Throws an `InputError` unless it is an integer from `min` to `max`. */
export function parseIntegerOption(text: string, flag: string, min: number, max: number): number {
  const value = /\d/.test(text) ? Number(text) : NaN
  if (Number.isInteger(value) && value >= min && value <= max) return value
  throw new InputError(
    `${flag} must be a whole number from ${formatInteger(min)} to ${formatInteger(max)}, not ${JSON.stringify(text.slice(0, 40))}`,
  )
}
