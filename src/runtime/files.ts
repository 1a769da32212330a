import { getSystemErrorMap } from 'node:util'

/** Returns the system's message, such as "no such file or directory", without the syscall and path that Node adds. */
export const describeFileError = (error: unknown): string =>
  getSystemErrorMap().get((error as NodeJS.ErrnoException).errno ?? 0)?.[1] ?? (error as Error).message
