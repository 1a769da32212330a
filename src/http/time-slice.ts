import { setTimeout as sleep } from 'node:timers/promises'

const TIME_SLICE_MS = 10

/** Resolves at once, unless the caller has used up its time slice; then other clients are served first. */
export type YieldControl = () => Promise<void>

/** Starts the first time slice of one request. */
export function startTimeSlice(): YieldControl {
  let startTime = performance.now()
  return async () => {
    if (performance.now() - startTime < TIME_SLICE_MS) return
    // Another client needs several turns of the event loop to connect and be answered. `setImmediate` grants one or none.
    await sleep(1)
    startTime = performance.now()
  }
}
