import { InputError } from '../core/errors.ts'
import { formatInteger } from '../core/text.ts'

/** Bounds on the time and memory that one request can cost. Each is far above real use. */
export const REQUEST_LIMITS = {
  // Anthropic's own limit.
  messages: 100_000,
  parts: 250_000,
  'parts in one message': 50_000,
  'JSON values': 5_000_000,
  'levels of nesting': 500,
} as const

/** The request exceeds one of `REQUEST_LIMITS`. */
export class RequestLimitError extends InputError {
  constructor(quantity: keyof typeof REQUEST_LIMITS) {
    super(`the request has more than ${formatInteger(REQUEST_LIMITS[quantity])} ${quantity}, which is Plimsoll's limit`)
  }
}

export function checkRequestLimit(quantity: keyof typeof REQUEST_LIMITS, count: number): void {
  if (count > REQUEST_LIMITS[quantity]) throw new RequestLimitError(quantity)
}
