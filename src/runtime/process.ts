/** Whether a process with this id exists and belongs to the current user. */
export function isProcessRunning(pid: number): boolean {
  try {
    return pid > 0 && process.kill(pid, 0)
  } catch {
    return false
  }
}
