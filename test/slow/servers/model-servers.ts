// Starts the real llama-server and ollama on loopback, with a generated model.
import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { mkdtemp, rm, writeFile } from 'node:fs/promises'
import { createServer } from 'node:http'
import type { AddressInfo, Server } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { promisify } from 'node:util'
import { generateModel } from './gguf-model.ts'

export const MODEL_NAME = 'generated'
export const VOCABULARY = 'the order was shipped to a customer on time and in good condition'.split(' ')
const SERVERS_DIRECTORY = process.env.PLIMSOLL_SERVERS_DIRECTORY ?? join(import.meta.dirname, '../../../hosts/servers')

/** Each program has its own conda prefix: in a shared one, ollama loads llama.cpp's incompatible ggml and crashes. */
const getBinaryPath = (program: string): string => join(SERVERS_DIRECTORY, program, 'bin', program)

export const areServersInstalled = ['llama-server', 'ollama'].map(getBinaryPath).every(existsSync)

export function startLlamaServer(contextWindow: number) {
  return startServer('llama-server', '/health', (port) => ({
    args: `--model model.gguf --host 127.0.0.1 --port ${port} --ctx-size ${contextWindow} --threads 1 --offline`.split(
      ' ',
    ),
    env: {},
  }))
}

export async function startOllama(contextWindow: number) {
  const server = await startServer('ollama', '/api/version', (port) => ({
    args: ['serve'],
    env: { OLLAMA_HOST: `127.0.0.1:${port}`, OLLAMA_NO_CLOUD: '1', OLLAMA_CONTEXT_LENGTH: String(contextWindow) },
  }))
  const template = '{{ range .Messages }}{{ .Role }}: {{ .Content }}\n{{ end }}assistant:'
  const modelfile = `FROM ./model.gguf\nTEMPLATE """${template}"""\nPARAMETER num_thread 1\n`
  await writeFile(join(server.processOptions.cwd, 'Modelfile'), modelfile)
  const runCommand = (...args: string[]) => promisify(execFile)(getBinaryPath('ollama'), args, server.processOptions)
  await runCommand('create', MODEL_NAME)
  return { ...server, unloadModel: () => runCommand('stop', MODEL_NAME) }
}

async function startServer(
  program: string,
  healthPath: string,
  configure: (port: number) => { args: string[]; env: Record<string, string> },
) {
  const directory = await mkdtemp(join(tmpdir(), 'plimsoll-server-'))
  await writeFile(join(directory, 'model.gguf'), generateModel(VOCABULARY))

  // A forward proxy that forwards nothing keeps the program from reaching any other host.
  const blockedTargets: string[] = []
  const blockingProxy = createServer()
  for (const eventName of ['request', 'connect'])
    blockingProxy.on(eventName, ({ url, socket }) => (blockedTargets.push(url), socket.destroy()))
  const proxyUrl = `http://127.0.0.1:${await listen(blockingProxy)}`

  const portReservation = createServer()
  const port = await listen(portReservation)
  await once(portReservation.close(), 'close')
  const { args, env } = configure(port)
  const processOptions = {
    cwd: directory,
    env: { HOME: directory, HTTP_PROXY: proxyUrl, HTTPS_PROXY: proxyUrl, ...env },
  }
  const child = spawn(getBinaryPath(program), args, { ...processOptions, stdio: ['ignore', 'ignore', 'pipe'] })
  const exited = once(child, 'exit')
  let stderr = ''
  child.stderr.on('data', (text) => (stderr += text))

  const origin = `http://127.0.0.1:${port}`
  while (!(await fetch(origin + healthPath).catch(() => undefined))?.ok) {
    if (child.exitCode !== null || child.signalCode !== null) throw new Error(`${program} exited:\n${stderr}`)
    await sleep(100)
  }
  return {
    origin,
    processOptions,
    blockedTargets,
    async stop() {
      child.kill()
      await exited
      blockingProxy.close()
      await rm(directory, { recursive: true })
    },
  }
}

async function listen(server: Server): Promise<number> {
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return (server.address() as AddressInfo).port
}
