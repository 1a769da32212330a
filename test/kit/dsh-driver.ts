// A DSH plugin that replaces the headless runner, which takes one prompt per process and no slash command.
// It serves one session's methods as JSON-RPC on standard input and output.
import { createInterface } from 'node:readline'
import { importFromHost } from './dsh-host.ts'
import { openSession, type SessionOptions } from './dsh-session.ts'
import { measurePluginHeap } from './plugin-heap.ts'

export type DriverOptions = Pick<SessionOptions, 'id' | 'resume'>

export const inject = ['agents', 'sessions', 'commands', 'tools', 'agentDefaultModel']

export function apply(ctx: any): void {
  const methods: Record<string, any> = {
    async open({ hostDirectory, ...options }: DriverOptions & { hostDirectory: string }) {
      await ctx.get('loader').await()
      const route = ctx.agentDefaultModel.currentSelection()
      const importPackage = (name: string) => importFromHost(name, hostDirectory)
      const session = await openSession(ctx, { ...options, route, importPackage, cwd: process.cwd() })
      Object.assign(methods, session, { measurePluginHeap })
    },
  }
  const respond = (response: object) => process.stdout.write(`${JSON.stringify(response)}\n`)
  createInterface(process.stdin)
    .on('line', (line) => {
      const { id, method, params } = JSON.parse(line)
      Promise.try(() => methods[method](params)).then(
        (result) => respond({ id, result }),
        (error) => respond({ id, error: { message: error.stack } }),
      )
    })
    .on('close', () => process.exit(1))
}
