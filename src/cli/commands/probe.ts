import { createInterface } from 'node:readline/promises'
import { InputError, SETTING_BY_MEASURE } from '../../core/errors.ts'
import { formatInteger, formatQuantity } from '../../core/text.ts'
import { MAX_BODY_BYTES } from '../../formats/json.ts'
import { DEFAULT_FORMAT, findFormat, FORMAT_NAMES, matchEndpoint } from '../../formats/registry.ts'
import { MAX_ACCEPTED_PROBES, MAX_PROBED_MESSAGES } from '../../http/probe/bisection.ts'
import { Prober, type ProbeResult } from '../../http/probe/prober.ts'
import { openUpstream, parseBaseUrl } from '../../http/upstream.ts'
import { formatRouteName } from '../../limits/scope.ts'
import { deleteStoredLimit, getLimitsDirectory, readStoredLimits, writeStoredLimit } from '../../limits/store.ts'
import { createStoredLimit, describeLimit } from '../../limits/stored-limit.ts'
import { describeFileError } from '../../runtime/files.ts'
import { logNotice } from '../../runtime/logger.ts'
import { formatJson } from '../io.ts'
import { parseIntegerOption } from '../options.ts'

interface ProbeFlags {
  readonly model: string
  readonly api?: string
  readonly keyEnv?: string
  readonly tokens?: string | true
  readonly bytes?: string | true
  readonly yes?: boolean
  readonly json?: boolean
}

const LIMIT_KIND_BY_MEASURE = { messages: 'messages', tokens: 'window', bytes: 'bytes' } as const
type ProbedMeasure = keyof typeof LIMIT_KIND_BY_MEASURE

const DEFAULT_MAX_TOKENS = 1_100_000
const DEFAULT_MAX_BYTES = 64 << 20
const MIN_SIZE = 1024
const MAX_TOKENS = 20_000_000

/** Runs `plimsoll probe`, and resolves to the exit status. */
export async function runProbe(urlText: string, flags: ProbeFlags): Promise<number> {
  const { model, tokens, bytes } = flags
  const url = parseBaseUrl(urlText, 'the URL')
  const endpoint = matchEndpoint(url)
  const baseUrl = endpoint?.base ?? url
  const format = flags.api === undefined ? (endpoint?.format ?? DEFAULT_FORMAT) : findFormat(flags.api.toLowerCase())
  if (format === undefined) throw new InputError(`--api must be one of ${FORMAT_NAMES.join(', ')}`)
  if (model.trim() === '') throw new InputError('--model must name a model')
  const apiKey = readApiKey(flags.keyEnv)
  const maxTokens =
    tokens === true ? DEFAULT_MAX_TOKENS : tokens && parseIntegerOption(tokens, '--tokens', MIN_SIZE, MAX_TOKENS)
  const maxBytes =
    bytes === true ? DEFAULT_MAX_BYTES : bytes && parseIntegerOption(bytes, '--bytes', MIN_SIZE, MAX_BODY_BYTES)
  const billing = `up to ${MAX_ACCEPTED_PROBES} requests will be billed, each`
  if (maxTokens) {
    const total = formatQuantity(MAX_ACCEPTED_PROBES * maxTokens, 'tokens')
    logNotice(`--tokens: ${billing} at most the window or ${formatQuantity(maxTokens, 'tokens')}: ${total} at worst`)
  }
  if (maxBytes)
    logNotice(`--bytes: ${billing} one short message padded to at most ${formatQuantity(maxBytes, 'bytes')}`)
  if ((maxTokens || maxBytes) && !flags.yes && !(await confirmCost())) return 1

  const route = formatRouteName(baseUrl, model)
  const upstream = openUpstream(baseUrl)
  const prober = new Prober({ upstream, format, model, apiKey, logProgress: logNotice })
  const limits: Record<ProbedMeasure, number | null> = { messages: null, tokens: null, bytes: null }
  const settings: Record<string, number> = {}
  function recordResult(measure: ProbedMeasure, result: ProbeResult): void {
    const { observation, passed } = result
    const description = observation ? describeLimit(observation) : `no cap on ${measure} up to ${formatInteger(passed)}`
    logNotice(`${route}: ${description}`)
    storeResult(route, measure, result)
    if (observation) limits[measure] = settings[SETTING_BY_MEASURE[measure]] = observation.value
    else if (measure === 'messages' && passed === MAX_PROBED_MESSAGES) settings.maxMessages = passed
  }
  try {
    recordResult('messages', await prober.findMessageLimit())
    if (maxTokens) recordResult('tokens', await prober.findWindow(maxTokens, limits.messages ?? Infinity))
    if (maxBytes) recordResult('bytes', await prober.findByteLimit(maxBytes))
  } finally {
    await upstream.close()
  }

  const { usage } = prober
  const settingLines = Object.entries(settings).map(([name, value]) => `${name}: ${value}\n`)
  const hint = settingLines.length > 0 && !flags.json ? '. To paste into your settings:' : ''
  logNotice(`${usage.requests} requests, ${formatQuantity(usage.acceptedTokens, 'tokens')} accepted${hint}`)
  process.stdout.write(flags.json ? formatJson({ route, ...limits, settings, ...usage }) : settingLines.join(''))
  return 0
}

function readApiKey(variableName: string | undefined): string | undefined {
  const apiKey = process.env[variableName ?? 'PLIMSOLL_API_KEY']?.trim()
  // The message omits the name, since users may pass the key itself as the name.
  if (variableName !== undefined && !apiKey)
    throw new InputError('the variable that --key-env names is empty or not set')
  if (apiKey && /[^ -~]/.test(apiKey)) throw new InputError('the key contains a character that is invalid in a header')
  return apiKey || undefined
}

/** Without a terminal, the flag itself counts as confirmation. */
async function confirmCost(): Promise<boolean> {
  if (!process.stdin.isTTY) return true
  const terminal = createInterface({ input: process.stdin, output: process.stderr })
  const answer = await terminal.question('Continue? [y/N] ').catch(() => '')
  terminal.close()
  return /^\s*y/i.test(answer)
}

/** Stores the limit for every scope of `route`, and deletes the stored limits that the probe has disproved. */
function storeResult(route: string, measure: ProbedMeasure, { observation, passed }: ProbeResult): void {
  const directory = getLimitsDirectory()
  try {
    for (const limit of readStoredLimits(directory, -Infinity, route)) {
      const isSameMeasure = limit.fact === measure || limit.fact === LIMIT_KIND_BY_MEASURE[measure]
      if (isSameMeasure && limit.value < passed) deleteStoredLimit(directory, limit)
    }
    if (observation) writeStoredLimit(directory, createStoredLimit(observation, { route, now: Date.now() }))
  } catch (error) {
    logNotice(`cannot store the result in ${directory}: ${describeFileError(error)}`)
  }
}
