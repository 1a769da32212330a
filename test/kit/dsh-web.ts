// DSH's web profile, driven through the API that its own page uses.
import { randomUUID } from 'node:crypto'
import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'
import { DSH_0_1_0, type DshHome, type DshProcess } from './dsh-cli.ts'
import { DEFAULT_ROUTE } from './dsh-host.ts'
import { filterEvents } from './dsh-log.ts'
import type { Conversation, Prompt, TurnOutcome } from './dsh-session.ts'

export interface WebSession extends Conversation {
  id: string
  switchModel: (model: string) => Promise<void>
}

export interface WebServer extends DshProcess {
  /** The URL that DSH printed. From 0.2, it contains the login token. */
  url: string
  /** Creates a session, or opens the stored session `id`. */
  openSession: (id?: string) => Promise<WebSession>
}

const MAX_POLL_INTERVAL_MS = 500

function waitForUrl({ child }: DshProcess): Promise<string> {
  return new Promise((resolve) =>
    createInterface(child.stdout!).on('line', (line) => {
      const url = /^dsh web: (http:\S+)/.exec(line)?.[1]
      if (url) resolve(url)
    }),
  )
}

export async function startWeb(home: DshHome): Promise<WebServer> {
  const dsh = home.spawn(['--profile', 'web', '--host', '127.0.0.1', '--port', '0', '--no-open'])
  const url = await dsh.rejectOnExit(waitForUrl(dsh))
  const login = await fetch(url, { redirect: 'manual' })
  const cookie = login.headers.get('set-cookie')?.split(';')[0] ?? ''
  const hasOldApi = home.installation === DSH_0_1_0

  async function call(method: string, payload: object): Promise<any> {
    const response = await fetch(new URL(`/api/${method}`, url), {
      method: 'POST',
      headers: { 'content-type': 'application/json', cookie },
      body: JSON.stringify({ type: 'client-request', rpcId: randomUUID(), method, payload }),
    })
    const { result } = (await response.json()) as any
    if (!result.ok) throw new Error(`${method} failed: ${JSON.stringify(result.error)}`)
    return result.value
  }

  const callSession = (method: string, request: object) =>
    hasOldApi ? call(`session.${method}`, request) : call(`session/${method}`, { args: { request } })

  function readTurnEnds(sessionId: string): any[] {
    return home.findLogs(sessionId).length > 0 ? filterEvents(home.readEvents(sessionId), 'turn/end') : []
  }

  async function runTurn(sessionId: string, prompt: Prompt): Promise<TurnOutcome> {
    const turnIndex = readTurnEnds(sessionId).length
    const content = typeof prompt === 'string' ? [{ type: 'text', text: prompt }] : prompt
    await callSession('prompt', { sessionId, mode: 'queue', content, ...(!hasOldApi && { requestId: randomUUID() }) })
    // Each poll decodes the whole log, so the interval grows with the turn's duration.
    for (let intervalMs = 50; ; intervalMs = Math.min(1.5 * intervalMs, MAX_POLL_INTERVAL_MS)) {
      await dsh.rejectOnExit(sleep(intervalMs))
      const turnEnd = readTurnEnds(sessionId)[turnIndex]
      if (turnEnd) return turnEnd.data.reason
    }
  }

  async function openSession(storedId?: string): Promise<WebSession> {
    const id = storedId ?? (await callSession('create', { cwd: home.workspace })).sessionId
    const attachments = hasOldApi ? { images: [] } : { submittedAttachments: [] }
    return {
      id,
      runTurn: (prompt) => runTurn(id, prompt),
      runCommand: async (line) =>
        (await call('commands/execute', { args: { agentId: id, line, ...attachments } }))?.result,
      switchModel: (model) => callSession('selectModel', { sessionId: id, ...DEFAULT_ROUTE, model }),
    }
  }

  return { ...dsh, url, openSession }
}
