import { extractStatements } from './extraction.ts'
import { normalizeErrorText } from './normalization.ts'
import { extractQuantities, type Quantity } from './quantities.ts'

/** A provider's error, normalized for the expressions in `patterns.ts`. */
export interface ErrorText {
  readonly sentences: readonly string[]
  /** Codes and types, such as `rate_limit_error`. Gateways often set these wrongly, so a sentence takes precedence. */
  readonly labels: readonly string[]
  readonly quantities: readonly Quantity[]
}

const isLabel = (statement: string): boolean => /^[\w.-]+$/.test(statement)

export function parseErrorText(body: string): ErrorText {
  const statements = extractStatements(body)
  const messages = statements.filter((statement) => !isLabel(statement)).map(normalizeErrorText)
  return {
    sentences: messages.flatMap((message) => message.split(/[.!] /)),
    labels: statements.filter(isLabel).map(normalizeErrorText),
    quantities: messages.flatMap(extractQuantities),
  }
}

export const matchesAny = (texts: readonly string[], pattern: RegExp): boolean =>
  texts.some((text) => pattern.test(text))
