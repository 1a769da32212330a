/** `setTimeout` treats a longer delay as 1 ms. */
export const MAX_TIMER_MS = 2 ** 31 - 1

/** Resolves to undefined on timeout, on abort, or if `promise` rejects. Awaiting `promise` later still throws. */
export function awaitWithTimeout<Value>(
  promise: Promise<Value>,
  timeoutMs: number,
  signal?: AbortSignal,
): Promise<Value | undefined> {
  return new Promise((resolve) => {
    const settle = (value?: Value): void => {
      clearTimeout(timer)
      signal?.removeEventListener('abort', settleEmpty)
      resolve(value)
    }
    const settleEmpty = (): void => settle()
    const timer = setTimeout(settleEmpty, signal?.aborted ? 0 : Math.max(0, Math.min(timeoutMs, MAX_TIMER_MS)))
    signal?.addEventListener('abort', settleEmpty)
    void promise.then(settle, settleEmpty)
  })
}
