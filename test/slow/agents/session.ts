// A real agent in a new project and home directory, whose provider is the scripted gateway.
import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { delimiter, dirname, join } from 'node:path'
import { text } from 'node:stream/consumers'
import type { GatewayRequest } from '../../kit/gateway-script.ts'
import { createCharacterCounter, startGateway, type GatewayOptions } from '../../kit/gateway.ts'
import { DRIVERS, type AgentDriver, type AgentName, type ToolCall } from './drivers.ts'

const CHECKOUT = join(import.meta.dirname, '../../..')
const AGENTS_DIRECTORY = join(CHECKOUT, 'hosts/agents/node_modules')
const TURN_TIMEOUT_MS = 600_000

export const PROJECT_RULES = [
  'Indent with three spaces.',
  'Never edit the files under vendor/.',
  'Prefix every commit subject with the ticket number.',
]
export const SKILL_STEPS = ['Bump the version in VERSION.txt.', 'Sign the tag with the key named harbor.']
const SKILL_NAME = 'release'

/** A turn's script: yields each step's tool calls, and receives the request that carries their results. */
export type TurnScript = (firstRequest: GatewayRequest) => Generator<ToolCall | ToolCall[], void, GatewayRequest>

export interface SessionOptions extends Pick<GatewayOptions, 'caps' | 'count'> {
  /** The context window that the agent is told. Default: 1,000,000. */
  contextWindow?: number
  /** Replaces the driver's. */
  getArgs?: AgentDriver['getArgs']
}

export async function createSession(
  name: AgentName,
  { contextWindow = 1_000_000, getArgs, ...options }: SessionOptions = {},
) {
  const driver: AgentDriver = DRIVERS[name]
  const gateway = await startGateway({ count: createCharacterCounter(1), ...options })
  const projectDirectory = realpathSync(mkdtempSync(join(tmpdir(), 'plimsoll-project-')))
  const homeDirectory = realpathSync(mkdtempSync(join(tmpdir(), 'plimsoll-agent-home-')))
  const skillPath = join(projectDirectory, driver.skillsDirectory, SKILL_NAME, 'SKILL.md')
  createFile(join(projectDirectory, driver.rulesFile), `# Rules\n\n${PROJECT_RULES.join('\n')}\n`)
  createFile(
    skillPath,
    `---\nname: ${SKILL_NAME}\ndescription: Publishes a release.\n---\n\n${SKILL_STEPS.join('\n')}\n`,
  )
  execFileSync('git', ['init', '--quiet', projectDirectory])
  const env = {
    HOME: homeDirectory,
    PATH: [join(AGENTS_DIRECTORY, '.bin'), dirname(process.execPath), '/usr/bin', '/bin'].join(delimiter),
  }
  function setContextWindow(tokenCount: number): void {
    const { files = {}, env: agentEnv } = driver.configure({ origin: gateway.origin, contextWindow: tokenCount })
    for (const [path, content] of Object.entries(files)) createFile(join(homeDirectory, path), content)
    Object.assign(env, agentEnv)
  }
  setContextWindow(contextWindow)
  /** The accepted requests of the agent's main loop, and all others, such as for titles and summaries. */
  const steps: GatewayRequest[] = []
  const sideRequests: GatewayRequest[] = []
  let turnCount = 0

  /** Runs one turn, through `plimsoll run` with `runFlags` if they are given. Later turns resume the first. */
  async function runTurn(
    prompt: string,
    { script, runFlags }: { script?: TurnScript; runFlags?: string[] | undefined },
  ) {
    let calls: ReturnType<TurnScript> | undefined
    gateway.options.script = gateway.options.summarizer = (request) => {
      if (!isAgentStep(request)) {
        sideRequests.push(request)
        return SUMMARY_REPLY
      }
      steps.push(request)
      const toolCalls = (calls ??= script?.(request))?.next(request).value
      return toolCalls ? { calls: [toolCalls].flat() } : 'The turn is complete.'
    }
    const agentCommand = [name, ...(getArgs ?? driver.getArgs)(prompt, { isResume: turnCount++ > 0 })]
    const launcher = runFlags ? [process.execPath, join(CHECKOUT, 'src/cli/main.ts'), 'run', ...runFlags, '--'] : []
    const [command, ...args] = [...launcher, ...agentCommand]
    const child = spawn(command!, args, {
      cwd: projectDirectory,
      env,
      stdio: ['ignore', 'pipe', 'pipe'],
      timeout: TURN_TIMEOUT_MS,
    })
    const [stdout, stderr, [status]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'exit')])
    return { status, stdout, stderr }
  }

  return {
    driver,
    gateway,
    env,
    homeDirectory,
    projectDirectory,
    steps,
    sideRequests,
    runTurn,
    setContextWindow,
    loadSkill: (): ToolCall => driver.loadSkill(SKILL_NAME, skillPath),
    /** Creates a source file in the project, and returns the call that reads it. */
    readModule(index: number, lineCount: number): ToolCall {
      const path = join(projectDirectory, `src/module${index}.js`)
      createFile(path, createModuleLines(index, lineCount).join('\n'))
      return driver.readFile(path)
    },
    async [Symbol.asyncDispose]() {
      await gateway.close()
      for (const directory of [projectDirectory, homeDirectory]) rmSync(directory, { recursive: true, maxRetries: 5 })
    },
  }
}

export const createModuleLines = (index: number, lineCount: number): string[] =>
  Array.from({ length: lineCount }, (_, line) => `export const value${index}x${line} = 'the default of this option'`)

/** Valid for every agent's summary prompt. */
export const SUMMARY_TEXT = 'The modules were read in order, and none needed a change.'
const SUMMARY_REPLY = `<summary><state_snapshot>${SUMMARY_TEXT} Continue with the next module.</state_snapshot></summary>`

const SUMMARY_PROMPT = /create a detailed summary of|CONTEXT CHECKPOINT COMPACTION|<state_snapshot>/i

/** Some agents offer their tools in a summary request too, to keep the cached prefix. */
function isAgentStep({ body, messages }: GatewayRequest): boolean {
  const lastText = messages.findLast(({ role }) => role !== 'system')!.texts.at(-1) ?? ''
  return body.tools?.length > 0 && (lastText.includes(SUMMARY_TEXT) || !SUMMARY_PROMPT.test(lastText))
}

function createFile(path: string, content: string | object): void {
  mkdirSync(dirname(path), { recursive: true })
  writeFileSync(path, typeof content === 'string' ? content : JSON.stringify(content))
}
