import { insertOptions } from '../arguments.ts'
import { createPluginSource } from '../fetch-hook.ts'
import type { AgentDescriptor } from './descriptor.ts'

/** With a ChatGPT login, pi tries a WebSocket first, which the proxy cannot fit. On failure it falls back to HTTP. */
const WEBSOCKET_BLOCKER_SOURCE = `globalThis.WebSocket &&= new Proxy(WebSocket, {
  construct(target, args) {
    if (String(args[0]).endsWith('/codex/responses')) throw new Error('plimsoll run requires HTTP')
    return Reflect.construct(target, args)
  },
})
`

// pi has no permission system, so the archive needs no permission rule.
export const pi: AgentDescriptor = {
  async configure({ args, getResolverUrl, writeTemporaryFile }) {
    const source = WEBSOCKET_BLOCKER_SOURCE + createPluginSource(await getResolverUrl())
    const extensionPath = writeTemporaryFile('plimsoll.js', source)
    return { args: insertOptions(args, ['--extension', extensionPath]) }
  },
}
