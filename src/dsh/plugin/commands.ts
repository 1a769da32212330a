import type { PluginServices } from '../session/services.ts'
import type { SessionStore } from '../session/state.ts'
import type { Agent, Command, Context } from '../versions/host.ts'
import { formatStatus, formatWindowNotice } from './status.ts'

export function registerStatusCommand({ ctx, errors }: PluginServices, sessions: SessionStore): void {
  const command: Command = {
    name: 'plimsoll',
    description: 'Show the load against each limit, and the last compactions',
    async handler({ agent }) {
      if (errors.hasFallenBack)
        return {
          kind: 'error',
          text: "Plimsoll stopped after internal errors, and DSH's own engine compacts. See DSH's standard error.",
        }
      const state = sessions.get(agent.session)
      return { kind: 'success', text: formatStatus(state, state.step ?? (await state.beginAgentStep(agent))) }
    },
  }
  ctx.inject(['commands'], ({ commands }) => void errors.callOptional('/plimsoll', () => commands.register(command)))
}

/** Appends the undeclared-window notice to the result of `/compact`, until `scope` is disposed of. */
export class CompactCommandExtension {
  readonly #services: PluginServices
  readonly #sessions: SessionStore
  readonly #disposers = new Map<Agent, () => void>()

  constructor(scope: Context, services: PluginServices, sessions: SessionStore) {
    this.#services = services
    this.#sessions = sessions
    scope.on('agent/disposed', ({ agent }: { agent: Agent }) => void this.#disposers.delete(agent))
    scope.effect(() => () => this.#disposers.forEach((dispose) => dispose()))
  }

  /** DSH writes the result text, so `agent` gets a command of its own that wraps DSH's. */
  add(agent: Agent): void {
    this.#services.errors.callOptional('the window notice of /compact', () => {
      const commands = agent.ctx?.get('commands')
      const compact = commands?.find(agent, 'compact')
      if (commands === undefined || compact === undefined) return
      const handler: Command['handler'] = async (call) => {
        const result = await compact.handler(call)
        const step = result.kind === 'success' ? this.#sessions.get(agent.session).step : undefined
        const notice = step && formatWindowNotice(this.#services, step)
        return notice ? { ...result, text: `${result.text}\n${notice}` } : result
      }
      this.#disposers.set(agent, commands.register({ ...compact, handler }))
    })
  }
}
