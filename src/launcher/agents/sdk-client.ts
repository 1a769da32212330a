import { toOpenAiBaseUrl, toUnversionedBaseUrl } from '../base-url.ts'
import type { AgentDescriptor } from './descriptor.ts'

/** Describes any other command: sets the base URL variables of the official SDKs. */
export const createSdkClientDescriptor = (upstream: URL): AgentDescriptor => ({
  async configure({ getProxiedUrl }) {
    const unversionedUrl = await getProxiedUrl(toUnversionedBaseUrl(upstream))
    return {
      env: {
        OPENAI_BASE_URL: await getProxiedUrl(toOpenAiBaseUrl(upstream)),
        ANTHROPIC_BASE_URL: unversionedUrl,
        GOOGLE_GEMINI_BASE_URL: unversionedUrl,
      },
    }
  },
})
