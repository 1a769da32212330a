// JSON-RPC in newline-delimited JSON over standard input and output, as DSH's sdk and acp profiles serve it.
import { createInterface } from 'node:readline'
import type { DshProcess } from './dsh-cli.ts'

/** Resolves to the call's `result`. Rejects on an `error` response, or if DSH exits first. */
export type RpcCall = (method: string, params?: unknown) => Promise<any>

export function createRpcClient(dsh: DshProcess): RpcCall {
  const pendingCalls = new Map<number, (response: any) => void>()
  let nextId = 1
  createInterface(dsh.child.stdout!).on('line', (line) => {
    const message = JSON.parse(line)
    if (!('method' in message)) pendingCalls.get(message.id)!(message)
  })
  // A write fails only after DSH has exited, which rejectOnExit reports.
  dsh.child.stdin!.on('error', () => {})

  return async (method, params) => {
    const id = nextId++
    const { promise, resolve } = Promise.withResolvers<any>()
    pendingCalls.set(id, resolve)
    dsh.child.stdin!.write(`${JSON.stringify({ jsonrpc: '2.0', id, method, params })}\n`)
    const { result, error } = await dsh.rejectOnExit(promise)
    pendingCalls.delete(id)
    if (error) throw new Error(`${method} failed: ${error.message}`, { cause: error })
    return result
  }
}
