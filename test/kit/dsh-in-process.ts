// Boots DSH's real packages and agent loop in this process.
import { join } from 'node:path'
import { importPlimsoll } from './built-package.ts'
import { createProviders, getHostDirectory, importFromHost, PRIMARY_VERSION, type Route } from './dsh-host.ts'
import { openSession, type Session, type SessionOptions } from './dsh-session.ts'
import type { Gateway } from './gateway.ts'
import { generateSourceLines } from './workload.ts'

export interface HostOptions extends Route {
  gateway: Gateway
  /** Default: `plimsoll`. An object is mounted as a plugin. */
  engine?: 'stock' | 'plimsoll' | object
  config?: object
  /** The system prompt. */
  persona?: string
  /** The directory for sessions and images. Without it, nothing is stored. */
  home?: string
  /** Default: the primary version. */
  version?: '0.1.0-rc.8' | typeof PRIMARY_VERSION
  /** Runs before the engine is mounted. */
  setup?: (host: Pick<Host, 'ctx' | 'mount'>) => unknown
}

export interface Host {
  ctx: any
  /** Mounts the package `dsh-<name>`. */
  mount: (name: string, config?: object) => Promise<void>
  importPackage: (name: string) => Promise<any>
  open: (options?: SessionOptions) => Promise<Session>
  /** Adds a tool that takes any arguments, and returns text or content blocks. */
  addTool: (name: string, execute: (args: any) => unknown) => void
  stop: () => Promise<void>
}

const SERVICES = ['llm', 'session', 'tools', 'agent', 'token-meter', 'commands', 'llm-retry']
/** They make a malformed event throw. Later versions validate in `append` and on load instead. */
const INVARIANTS = ['invariants', 'session/invariant', 'compaction/invariant', 'agent-loop/invariant']

export async function bootHost(options: HostOptions): Promise<Host> {
  const { gateway, engine = 'plimsoll', config, persona = 'You are a coding agent.', home } = options
  const { version = PRIMARY_VERSION } = options
  process.env.MOCK_API_KEY = 'none'
  const hostDirectory = getHostDirectory(version)
  const importPackage = (name: string) => importFromHost(name, hostDirectory)
  const { Context } = await importPackage('cordis')
  const ctx = new Context()
  const mount: Host['mount'] = async (name, pluginConfig) => {
    const plugin = await importPackage(`dsh-${name}`)
    await ctx.plugin(plugin.default ?? plugin, pluginConfig)
  }

  const isPrimary = version === PRIMARY_VERSION
  await mount('system-prompt', isPrimary ? { personaPrefix: persona } : { persona })
  const packages = isPrimary
    ? ['session-projection', ...SERVICES, 'compaction-image-offload']
    : [...SERVICES, ...INVARIANTS]
  for (const name of packages) await mount(name)
  if (home) {
    await mount('session-persistence-jsonl', { root: join(home, 'sessions') })
    await mount('attachment-local', { dshHome: home })
  }
  await mount('agent-loop', { agents: [] })
  await mount('llm-pi-ai', { providers: createProviders(gateway, options) })
  await mount('compaction-tool-result-pruner')
  await options.setup?.({ ctx, mount })
  if (engine === 'stock') await mount('compaction-basic', config)
  else await ctx.plugin(engine === 'plimsoll' ? (await importPlimsoll(hostDirectory)).default : engine, config)
  await mount('command-compact')

  const addTool: Host['addTool'] = (name, execute) =>
    ctx.tools.register({
      name,
      description: `The ${name} tool.`,
      parameters: { type: 'object', properties: {} },
      output: {
        schema: {},
        render: (_: unknown, value: unknown) => (typeof value === 'string' ? [{ type: 'text', text: value }] : value),
      },
      execute: async (args: unknown) => execute(args),
    })
  addTool('read', ({ offset, limit }) => generateSourceLines(limit, offset))

  return {
    ctx,
    mount,
    importPackage,
    addTool,
    open: (sessionOptions) => openSession(ctx, { importPackage, ...sessionOptions }),
    stop: () => ctx.fiber.dispose(),
  }
}
