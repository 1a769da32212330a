import { join } from 'node:path'
import { asRecord, asString } from '../../core/json.ts'
import { parseBaseUrl } from '../../http/upstream.ts'
import { listAncestors, readConfigText, readJsonConfig } from '../agent-config.ts'
import { createAmbiguousUpstreamError, toUnversionedBaseUrl } from '../base-url.ts'
import { addPreload } from '../fetch-hook.ts'
import type { AgentDescriptor, Invocation } from './descriptor.ts'

export const gemini: AgentDescriptor = {
  async configure(context) {
    const { env, upstream } = context
    const codeAssistUrl = upstream ? toUnversionedBaseUrl(upstream) : getCodeAssistUrl(context)
    const resolverUrl = await context.getResolverUrl()
    return {
      env: {
        NODE_OPTIONS: addPreload(env.NODE_OPTIONS, { resolverUrl, packageName: 'gemini-cli', hookUndici: false }),
        // With a Google login, requests do not use `fetch`.
        CODE_ASSIST_ENDPOINT: await context.getProxiedUrl(codeAssistUrl),
      },
    }
  },
  // The project's temporary directory. Gemini CLI registers its name at startup.
  findReadableDirectory(invocation) {
    const geminiDirectory = join(getGeminiHome(invocation), '.gemini')
    const { projects } = readJsonConfig(join(geminiDirectory, 'projects.json'))
    const projectName = asString(asRecord(projects)[invocation.workingDirectory])
    return projectName && join(geminiDirectory, 'tmp', projectName)
  },
}

const getGeminiHome = ({ env, homeDirectory }: Invocation): string => env.GEMINI_CLI_HOME || homeDirectory

function getCodeAssistUrl(invocation: Invocation): URL {
  const { env, workingDirectory } = invocation
  if (env.CODE_ASSIST_ENDPOINT) return parseBaseUrl(env.CODE_ASSIST_ENDPOINT, 'CODE_ASSIST_ENDPOINT')
  // Which of these files Gemini CLI loads depends on its folder trust.
  const envPath = [...listAncestors(workingDirectory), getGeminiHome(invocation)]
    .flatMap((directory) => [join(directory, '.gemini/.env'), join(directory, '.env')])
    .find((path) => /^\s*(?:export\s+)?CODE_ASSIST_ENDPOINT\b/m.test(readConfigText(path)))
  if (envPath) throw createAmbiguousUpstreamError(`${envPath} sets CODE_ASSIST_ENDPOINT`)
  return new URL('https://cloudcode-pa.googleapis.com')
}
