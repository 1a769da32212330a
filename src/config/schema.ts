import { closest, distance } from 'fastest-levenshtein'
import { InputError } from '../core/errors.ts'
import { isRecord } from '../core/json.ts'
import { DEFAULTS, mergePolicies } from './policy.ts'
import { SETTING_DEFINITIONS, type Policy, type Settings, type ValueKind } from './settings.ts'
import * as v from 'valibot'

const createIntegerSchema = (min: number, expected: string): v.GenericSchema =>
  v.pipe(v.number(expected), v.safeInteger(expected), v.minValue(min, expected))

const EXPECTED_RATIO = 'a number above 0 and at most 1'
const VALUE_SCHEMAS: Record<ValueKind, v.GenericSchema> = {
  nonNegativeInteger: createIntegerSchema(0, 'a non-negative integer'),
  positiveInteger: createIntegerSchema(1, 'a positive integer'),
  ratio: v.pipe(v.number(EXPECTED_RATIO), v.gtValue(0, EXPECTED_RATIO), v.maxValue(1, EXPECTED_RATIO)),
  string: v.string('a string'),
  boolean: v.boolean('true or false'),
  summaryMode: v.picklist(['model', 'none'], '"model" or "none"'),
}

const policySchemas = Object.fromEntries(
  Object.entries(SETTING_DEFINITIONS).map(([key, { kind }]) => [key, v.optional(VALUE_SCHEMAS[kind])]),
)
const nameSchema = v.pipe(v.string('a name'), v.nonEmpty('a name'))
const modelPolicySchema = v.strictObject(
  { ...policySchemas, provider: v.optional(nameSchema), model: nameSchema },
  'a mapping of settings',
)
const settingsSchema = v.strictObject({
  ...policySchemas,
  modelPolicies: v.optional(v.array(modelPolicySchema, 'a list')),
})

/** Validates settings for every adapter. Throws an `InputError` that names the first invalid key. */
export function parseSettings(input: unknown): Settings {
  if (!isRecord(input ?? {})) throw new InputError('the settings must be a mapping of keys to values')
  const result = v.safeParse(settingsSchema, input ?? {})
  if (!result.success) throw new InputError(describeIssue(result.issues.find(isUnknownKey) ?? result.issues[0]))

  const settings = result.output as Settings
  validateCombination(settings, settings, '')
  const seenRoutes = new Set<string>()
  for (const [index, policy] of (settings.modelPolicies ?? []).entries()) {
    validateCombination(policy, mergePolicies(settings, policy), `modelPolicies[${index}]: `)
    const route = [policy.provider, policy.model].filter(Boolean).join('/')
    if (seenRoutes.has(route))
      throw new InputError(`modelPolicies[${index}]: a duplicate policy for ${JSON.stringify(route)}`)
    seenRoutes.add(route)
  }
  return settings
}

const isUnknownKey = (issue: v.BaseIssue<unknown>): boolean => issue.expected === 'never'

function describeIssue(issue: v.BaseIssue<unknown>): string {
  const keys = (issue.path ?? []).map(({ key }) => key)
  const keyPath = keys
    .map((key, index) => (typeof key === 'number' ? `[${key}]` : `${index > 0 ? '.' : ''}${String(key)}`))
    .join('')
  if (isUnknownKey(issue))
    return `unknown setting ${JSON.stringify(keyPath.slice(0, 80))}${suggestKey(String(keys.at(-1)), keys.length > 1 ? ['provider', 'model'] : ['modelPolicies'])}`
  if (issue.input === undefined) return `${keyPath} is missing`
  return `${keyPath} must be ${issue.message}, not ${typeof issue.input === 'string' ? JSON.stringify(issue.input.slice(0, 40)) : issue.received}`
}

function suggestKey(unknownKey: string, additionalKeys: readonly string[]): string {
  const knownKeys = [...Object.keys(SETTING_DEFINITIONS), ...additionalKeys]
  const lowercaseKeys = knownKeys.map((key) => key.toLowerCase())
  const normalizedKey = unknownKey.slice(0, 80).toLowerCase().replace(/[-_ ]/g, '')
  const closestKey = closest(normalizedKey, lowercaseKeys)
  return distance(normalizedKey, closestKey) <= Math.max(2, closestKey.length / 4)
    ? `; did you mean "${knownKeys[lowercaseKeys.indexOf(closestKey)]}"?`
    : ''
}

function validateCombination(policy: Policy, resolved: Policy, errorPrefix: string): void {
  if (policy.retainRatio !== undefined && policy.retainTokens !== undefined) {
    throw new InputError(`${errorPrefix}set retainRatio or retainTokens, not both`)
  }
  const {
    retainRatio = 0,
    retainTokens = 0,
    thresholdRatio = DEFAULTS.thresholdRatio,
    contextWindow = Infinity,
  } = resolved
  if (retainRatio >= thresholdRatio) {
    throw new InputError(
      `${errorPrefix}retainRatio (${retainRatio}) must be less than thresholdRatio (${thresholdRatio})`,
    )
  }
  if (retainTokens >= contextWindow * thresholdRatio) {
    throw new InputError(
      `${errorPrefix}retainTokens (${retainTokens}) must be less than contextWindow × thresholdRatio`,
    )
  }
  if (policy.summarizationProvider && !policy.summarizationModel) {
    throw new InputError(`${errorPrefix}summarizationProvider needs summarizationModel`)
  }
}
