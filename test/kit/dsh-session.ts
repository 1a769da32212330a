// Drives one session of a booted host. It runs in the test process, and inside DSH's executable.
import { DEFAULT_ROUTE, importFromHost } from './dsh-host.ts'

/** The `reason` of a `turn/end` event. */
export interface TurnOutcome {
  kind: 'completed' | 'error' | 'aborted' | 'max-tokens' | 'blocked' | 'interrupted'
  error?: { code: string; message: string }
}

export interface CommandResult {
  kind: 'success' | 'error'
  text: string
}

/** Text, or content blocks. */
export type Prompt = string | object[]

export interface Conversation {
  runTurn: (prompt: Prompt) => Promise<TurnOutcome>
  runCommand: (line: string) => Promise<CommandResult>
}

export interface Session extends Conversation {
  agent: any
  createUserMessage: (prompt: Prompt) => unknown
  getEvents: () => any[]
  /** Runs a turn whose tool runner throws. DSH 0.1.0 then leaves the calls without results. */
  runTurnWithoutResults: (prompt: Prompt) => Promise<TurnOutcome>
  abort: () => void
  switchModel: (model: string) => void
}

export interface SessionOptions {
  id?: string
  resume?: boolean
  cwd?: string
  /** Makes the session a subagent's. */
  parentSession?: string
  route?: { provider: string; model: string }
  /** Imports `@deepseek-ai/<name>` from the running host. */
  importPackage?: (name: string) => Promise<any>
}

export async function openSession(ctx: any, options: SessionOptions): Promise<Session> {
  const {
    id = 'session-1',
    resume,
    cwd,
    parentSession,
    route = DEFAULT_ROUTE,
    importPackage = importFromHost,
  } = options
  const llm = await importPackage('dsh-llm')
  const { installModelSelection } = await importPackage('dsh-agent')
  const selection = { current: route, assembled: undefined }
  const shared = { agentOptions: route, setup: (scope: any) => void installModelSelection(scope, selection) }
  const { agent } = await (resume
    ? ctx.agents.resume({ resumeSessionId: id, ...shared })
    : ctx.agents.create({ sessionId: id, meta: { cwd, ...(parentSession && { parentSession }) }, ...shared }))
  await agent.whenIdle()
  const getEvents = () => agent.session.snapshotEvents?.() ?? agent.session.events
  const createUserMessage = (prompt: Prompt) =>
    llm.createUserMessage({
      content: typeof prompt === 'string' ? [{ type: 'text', text: prompt }] : prompt,
      source: { kind: 'user' },
    })

  async function runTurn(prompt: Prompt): Promise<TurnOutcome> {
    agent.followup(createUserMessage(prompt))
    await agent.whenIdle()
    await ctx.sessions.flush(agent.session)
    return getEvents().findLast((event: any) => event.type === 'turn/end').data.reason
  }

  async function runTurnWithoutResults(prompt: Prompt): Promise<TurnOutcome> {
    const { tools } = ctx
    const { executionMode } = Object.getPrototypeOf(tools)
    tools.executionMode = () => {
      throw new Error('The tool runner failed')
    }
    return runTurn(prompt).finally(() => (tools.executionMode = executionMode))
  }

  return {
    agent,
    createUserMessage,
    getEvents,
    runTurn,
    runTurnWithoutResults,
    runCommand: async (line) => (await ctx.commands.execute(agent, line, [], new AbortController().signal))?.result,
    abort: () => agent.cancel({ kind: 'user' }),
    switchModel: (model) => (selection.current = { ...route, model }),
  }
}
