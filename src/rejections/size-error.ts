import { matchesAny, type ErrorText } from './error-text.ts'
import type { ParsedRejection, RejectionKind } from './parsed-rejection.ts'
import * as patterns from './patterns.ts'
import { findSizes, type Quantity } from './quantities.ts'

/** No conversation fits in fewer tokens or bytes, so a lower limit is on something else. */
const MIN_HISTORY_LIMIT = 500

const SYSTEM_PROMPT_GLOBAL = new RegExp(patterns.SYSTEM_PROMPT, 'g')
const ATTACHMENT_GLOBAL = new RegExp(patterns.ATTACHMENT, 'g')
/** Phrases that locate the fault or introduce the message, and do not name what is too large. */
const LOCATION =
  /\b(?:messages|input|contents)[.[]\d|\bmessage ?:|\b(?:per|in (?:a|one|each|the)) (?:message|prompt|conversation)\b/g
const TRAILING_ADVICE = /[,;:(-] ?(?:please|try|consider|reduce|remove|shorten)\b.*/

const withQuantities = (kind: RejectionKind, limit: number | undefined, used: number | undefined): ParsedRejection => ({
  kind,
  ...(limit !== undefined && { limit }),
  ...(used !== undefined && { used }),
})

function parseCountedLimit(
  kind: RejectionKind,
  quantities: readonly Quantity[],
  units: readonly string[],
): ParsedRejection {
  const { limit, used, input } = findSizes(quantities, units)
  return withQuantities(kind, limit, used ?? input)
}

function parseWindowError(quantities: readonly Quantity[]): ParsedRejection {
  const { limit, used, input, output } = findSizes(quantities, ['token'])
  // No history is short enough for an output that alone fills the window.
  if (limit && output && output >= limit) return { kind: 'output', limit, used: output }
  const isTotal = used && output && (input !== undefined || quantities.some(({ value }) => value === used - output))
  return { ...withQuantities('tokens', limit, used ?? input), ...(isTotal && used > output && { output }) }
}

/** In "exceeds max tokens", `max tokens` names a limit and not the parameter, unless the output is what exceeds it. */
function isMaxTokensALimit(statement: string): boolean {
  const index = statement.search(/(?:exceed\w*|than|>) (?:\w+ ){0,3}max tokens?\b|max tokens of \d+ (?:\w+ )?exceeded/)
  return index >= 0 && !/\b(?:max tokens|output|completion)/.test(statement.slice(0, index))
}

/** A turn may be any number of messages, so a count of turns is not a message limit. */
function parseMessageCountError(statement: string, quantities: readonly Quantity[]): ParsedRejection {
  const counts = patterns.TURNS.test(statement) ? quantities.filter(({ unit }) => unit === 'message') : quantities
  return parseCountedLimit('messages', counts, ['message', 'item', 'element'])
}

/** A statement that names the output is about either the output alone, or the output plus the input. */
function parseOutputError(statement: string, quantities: readonly Quantity[]): ParsedRejection {
  const { limit, used, output } = findSizes(quantities, ['token'])
  if (limit === undefined && isMaxTokensALimit(statement))
    return parseWindowError(quantities.map((each) => (each.role === 'output' ? { ...each, role: 'limit' } : each)))
  const namesInput = patterns.INPUT.test(statement.replace(patterns.INCIDENTAL_INPUT_MENTION, ''))
  const exceedsOutput = patterns.WINDOW.test(statement) && used !== undefined && output !== undefined && used > output
  return namesInput || exceedsOutput ? parseWindowError(quantities) : withQuantities('output', limit, output ?? used)
}

function parseImageError(statement: string, quantities: readonly Quantity[]): ParsedRejection {
  if (patterns.IMAGE_GENERATION.test(statement)) return { kind: 'other' }
  if (!patterns.IMAGE_SIZE.test(statement)) return parseCountedLimit('images', quantities, ['image', 'item'])
  if (patterns.MANY_IMAGES.test(statement)) return { kind: 'images', appliesTo: 'all-images' }
  const { limit } = findSizes(
    quantities.filter(({ unit }) => unit === 'byte'),
    ['byte'],
  )
  return { kind: 'images', appliesTo: 'item', ...(limit !== undefined && { maxImageBytes: limit }) }
}

/** Determines what `statement` says is too large, testing specific subjects first. Returns undefined if it names none. */
function parseExcessStatement(statement: string, quantities: readonly Quantity[]): ParsedRejection | undefined {
  if (!statement) return undefined
  const matches = (pattern: RegExp): boolean => pattern.test(statement)
  const hasUnit = (...units: string[]): boolean => quantities.some(({ unit = '' }) => units.includes(unit))
  const hasTokenQuantity = hasUnit('token')
  const hasByteQuantity = hasUnit('byte', 'char')
  const namesTokens = matches(patterns.TOKENS) || matches(patterns.WINDOW)

  if (matches(patterns.FIXED_PARAMETERS) && !hasTokenQuantity && !matches(patterns.WINDOW) && !hasUnit('image'))
    return { kind: 'other' }
  if (matches(patterns.IMAGES) && !namesTokens && !matches(patterns.WHOLE_BODY))
    return parseImageError(statement, quantities)
  if (!hasTokenQuantity && !hasByteQuantity && !matches(patterns.TOKENS)) {
    if (matches(patterns.MESSAGE_COUNT) && !matches(patterns.MESSAGE_FIELD_PATH))
      return parseMessageCountError(statement, quantities)
    if (matches(patterns.LIST)) return { kind: 'other' }
  }
  if (matches(patterns.OUTPUT)) return parseOutputError(statement, quantities)
  if (hasTokenQuantity || matches(patterns.WINDOW) || (namesTokens && !hasByteQuantity))
    return parseWindowError(quantities)
  if (matches(patterns.STRING_LENGTH) && !matches(patterns.WHOLE_BODY))
    return { ...parseCountedLimit('bytes', quantities, ['byte', 'char']), appliesTo: 'item' }
  if (matches(patterns.BODY) || hasByteQuantity) return parseCountedLimit('bytes', quantities, ['byte', 'char'])
  return matches(patterns.INPUT) && matches(patterns.LENGTH) ? parseWindowError(quantities) : undefined
}

/** Quantities can show an excess that no word states: "the window is 8192 tokens, and the prompt has 9000". */
function hasQuantityAboveLimit(quantities: readonly Quantity[]): boolean {
  const limit = quantities.find(({ role }) => role === 'limit')
  return limit !== undefined && quantities.some(({ role, value }) => role === 'used' && value > limit.value)
}

function findExcess({ sentences, labels, quantities }: ErrorText): ParsedRejection | undefined {
  const excessSentences = sentences.filter((sentence) => patterns.EXCESS.test(sentence))
  const parse = (texts: readonly string[]): ParsedRejection | undefined =>
    parseExcessStatement(texts.join('. '), quantities)
  // Advice such as "remove images or tools" names subjects that are not the cause, so it is parsed last.
  return (
    parse(excessSentences.filter((sentence) => !patterns.ADVICE.test(sentence))) ??
    (excessSentences.length > 0 || hasQuantityAboveLimit(quantities) ? parse(sentences) : undefined) ??
    parse(labels.filter((label) => patterns.EXCESS.test(label)))
  )
}

/** Whether the error names something that a shorter history would not shrink, and does not also name the history. */
function refersToOtherField(sentences: readonly string[]): boolean {
  // The subject may be in an earlier sentence, as in "Bad audio. The maximum is 25 MB". Later sentences are advice.
  const lastIndex = sentences.findLastIndex(
    (sentence) => patterns.EXCESS.test(sentence) && !patterns.ADVICE.test(sentence),
  )
  const text = sentences
    .slice(0, lastIndex < 0 ? undefined : lastIndex + 1)
    .filter((sentence) => !patterns.ADVICE.test(sentence))
    .map((sentence) => sentence.replace(TRAILING_ADVICE, ''))
    .join('. ')
  if (patterns.NON_CHAT_REQUEST.test(text) || patterns.OVERSIZED_WINDOW.test(text)) return true
  const remainder = text.replace(SYSTEM_PROMPT_GLOBAL, ' ').replace(ATTACHMENT_GLOBAL, ' ').replace(LOCATION, ' ')
  if ([patterns.HISTORY, patterns.IMAGES, patterns.WHOLE_BODY].some((pattern) => pattern.test(remainder))) return false
  if (patterns.SYSTEM_PROMPT.test(text)) return true
  // A file that overflows the window is part of the history.
  if (patterns.WINDOW.test(remainder) || patterns.OUTPUT.test(remainder)) return false
  return [patterns.ATTACHMENT, patterns.FIXED_PARAMETERS, patterns.NAMED_FIELD, patterns.UNRELATED_SUBJECT].some(
    (pattern) => pattern.test(text),
  )
}

/** Parses the size errors that state no limit on a measure of the request. */
function parseIndirectError({ sentences }: ErrorText): ParsedRejection | undefined {
  // A server that defaults `max_tokens` to the window minus the input reports an overflow as a negative value.
  const excessTokens = sentences.map((sentence) => patterns.NEGATIVE_OUTPUT.exec(sentence)?.[1]).find(Boolean)
  if (excessTokens) return { kind: 'tokens', excessTokens: Number(excessTokens) }
  const isPageLimit = sentences.some((sentence) => patterns.EXCESS.test(sentence) && patterns.PDF_PAGES.test(sentence))
  return isPageLimit ? { kind: 'images', appliesTo: 'pages' } : undefined
}

/** Parses an error which says that something is too large. Returns undefined for any other error. */
export function parseSizeError(errorText: ErrorText): ParsedRejection | undefined {
  const { sentences } = errorText
  const indirectError = parseIndirectError(errorText)
  if (indirectError) return indirectError
  const rejection = findExcess(errorText)
  if ((rejection || matchesAny(sentences, patterns.EXCESS)) && refersToOtherField(sentences)) return { kind: 'other' }
  if (rejection?.limit === undefined || rejection.limit >= MIN_HISTORY_LIMIT) return rejection
  const { kind, limit, used } = rejection
  if (kind === 'bytes') return { kind: 'other' }
  // A server's own `n_ctx` is its window, however small.
  const isServerSetting = sentences.includes(`n ctx: ${limit}`)
  return kind === 'tokens' && !isServerSetting ? withQuantities(kind, undefined, used) : rejection
}
