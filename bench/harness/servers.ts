// The loopback servers of the HTTP benchmarks: a mock provider, and `plimsoll proxy` as a child process.
import { spawn, type ChildProcess } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync } from 'node:fs'
import { createServer, type RequestListener } from 'node:http'
import type { AddressInfo } from 'node:net'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { SERIALIZERS } from '../../test/kit/gateway-formats.ts'
import { APIS, type Api } from '../../test/kit/wire-messages.ts'
import { getRequestPath } from '../../test/http/histories.ts'
import { readPeakMegabytes } from '../programs/peak-memory.cjs'
import type { BenchmarkContext } from './context.ts'

const BYTES_PER_TOKEN = 3.5

export interface Server extends AsyncDisposable {
  readonly origin: string
}

export interface ProxyProcess extends Server {
  readonly startupMs: number
  readPeakMegabytes(): number
}

export interface Usage {
  readonly input: number
  readonly cached: number
}

export async function startServer(listener: RequestListener): Promise<Server> {
  const server = createServer({ keepAliveTimeout: 0 }, listener)
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return {
    origin: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    [Symbol.asyncDispose]: async () => server.close().closeAllConnections(),
  }
}

const estimateUsage = (_api: Api, body: Buffer): Usage => ({
  input: Math.ceil(body.length / BYTES_PER_TOKEN),
  cached: 0,
})

/** Starts a provider that accepts every model request in the four formats, and reports the usage from `getUsage`. */
export function startMockProvider(getUsage: (api: Api, body: Buffer) => Usage = estimateUsage): Promise<Server> {
  return startServer(async (request, response) => {
    const body = Buffer.concat(await request.toArray())
    const api = APIS.find((api) => request.url!.endsWith(getRequestPath(api)))
    if (api === undefined) return void response.writeHead(404).end()
    const { whole } = SERIALIZERS[api]({
      id: '1',
      model: 'mock-1',
      text: 'Done.',
      reasoning: '',
      calls: [],
      reachesOutputLimit: false,
      usage: { ...getUsage(api, body), output: 2 },
      streamsUsage: false,
      isWrapped: false,
    })
    response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(whole))
  })
}

/** Waits for a proxy that has just been spawned. `originPromise` resolves once it accepts requests. */
export async function waitForProxy(child: ChildProcess, originPromise: Promise<string>): Promise<ProxyProcess> {
  const startTime = performance.now()
  const stderr = text(child.stderr!)
  const exit = once(child, 'exit')
  const startupFailure = exit.then(async ([status]) => {
    throw new Error(`${child.spawnargs.join(' ')} exited with status ${status}: ${await stderr}`)
  })
  return {
    origin: await Promise.race([originPromise, startupFailure]),
    startupMs: performance.now() - startTime,
    readPeakMegabytes: () => readPeakMegabytes(child.pid),
    async [Symbol.asyncDispose]() {
      child.kill()
      await exit
    },
  }
}

/** Starts `plimsoll proxy` with an empty state directory. */
export function startProxy(
  context: BenchmarkContext,
  upstream: Server,
  flags: readonly string[] = [],
): Promise<ProxyProcess> {
  const args = [context.cliPath, 'proxy', '--port', '0', '--upstream', upstream.origin, ...flags]
  const env = { PLIMSOLL_HOME: mkdtempSync(join(context.temporaryDirectory, 'home-')) }
  const child = spawn(process.execPath, args, { env })
  return waitForProxy(
    child,
    once(child.stdout, 'data').then(([line]) => String(line).trim()),
  )
}
