// Authentication and errors, which OpenAI's two APIs share.
import type { WireFormat } from './wire-format.ts'

export const openAiConventions: Pick<WireFormat, 'createHeaders' | 'createErrorBody'> = {
  createHeaders: (apiKey): Record<string, string> => (apiKey ? { authorization: `Bearer ${apiKey}` } : {}),
  createErrorBody: (status, error) => ({
    error: { param: null, code: null, type: status >= 500 ? 'server_error' : 'invalid_request_error', ...error },
  }),
}
