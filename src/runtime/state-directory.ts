import envPaths from 'env-paths'

/** Returns `$PLIMSOLL_HOME`, or the platform's state directory, which `env-paths` calls `log`. */
export const getStateDirectory = (): string => process.env.PLIMSOLL_HOME || envPaths('plimsoll', { suffix: '' }).log
