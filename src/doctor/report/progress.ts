const TERMINAL_DELAY_MS = 500
const TERMINAL_INTERVAL_MS = 100
const FILE_INTERVAL_MS = 5000
const CLEAR_LINE = '\r\u001B[K'

export interface ProgressReporter extends Disposable {
  update(logIndex: number, fraction: number): void
}

/** Redraws one line on a terminal, and appends lines to any other stream. A short analysis prints nothing. */
export function createProgressReporter(
  logCount: number,
  stream: Pick<NodeJS.WriteStream, 'isTTY' | 'write'>,
): ProgressReporter {
  let nextUpdateTime = performance.now() + (stream.isTTY ? TERMINAL_DELAY_MS : FILE_INTERVAL_MS)
  let needsClearing = false
  return {
    update(logIndex, fraction) {
      const now = performance.now()
      if (now < nextUpdateTime) return
      nextUpdateTime = now + (stream.isTTY ? TERMINAL_INTERVAL_MS : FILE_INTERVAL_MS)
      const line = `Reading log ${logIndex + 1} of ${logCount}: ${Math.floor(100 * fraction)}%`
      stream.write(stream.isTTY ? CLEAR_LINE + line : `${line}\n`)
      needsClearing = stream.isTTY
    },
    [Symbol.dispose]() {
      if (needsClearing) stream.write(CLEAR_LINE)
    },
  }
}
