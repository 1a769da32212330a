// Measures the time that DSH spends in a compaction engine's event listeners.

/** The token meter follows a session only once the stock engine has asked it to. */
const ENGINE_NAME_PATTERN = /plimsoll|BasicCompaction|TokenMeter/i

type Listener = (...args: any[]) => any

/** Wraps the engine's listeners in `ctx`. The returned function gives their time since its previous call. */
export function startListenerTimer(ctx: any): () => number {
  let depth = 0
  let totalMs = 0
  let lastChangeTime = 0

  function changeDepth(delta: number): void {
    const now = performance.now()
    if (depth > 0) totalMs += now - lastChangeTime
    lastChangeTime = now
    depth += delta
  }

  /** Adds `delta` to the depth while `callback` runs, and while its promise or stream is pending. */
  function withDepth(delta: number, callback: Listener): Listener {
    return function (this: unknown, ...args) {
      changeDepth(delta)
      const result = callback.apply(this, args)
      if (result instanceof Promise) return result.finally(() => changeDepth(-delta))
      changeDepth(-delta)
      const iterator = result?.[Symbol.asyncIterator]?.()
      if (iterator === undefined) return result
      const next = withDepth(delta, () => iterator.next())
      return { [Symbol.asyncIterator]: () => ({ next, return: () => iterator.return() }) }
    }
  }

  const hooksByEvent = ctx.events._hooks
  const isEngineHook = (hook: any): boolean => ENGINE_NAME_PATTERN.test(hook.ctx.fiber.name)
  if (!hooksByEvent['agent/pre-step']?.some(isEngineHook)) throw new Error('no engine listens to agent/pre-step')
  for (const hook of Object.values<any[]>(hooksByEvent).flat().filter(isEngineHook)) {
    const listener = hook.callback
    hook.callback = withDepth(1, function (this: unknown, ...args) {
      // A waterfall's last argument runs the remaining listeners, whose time is not the engine's.
      const next = args.at(-1)
      return listener.apply(this, typeof next === 'function' ? args.with(-1, withDepth(-1, next)) : args)
    })
  }

  return () => {
    const elapsedMs = totalMs
    totalMs = 0
    return elapsedMs
  }
}
