import type { SessionEvent } from '../log/events.ts'
import type { VersionAdapter } from './host.ts'

/** DSH 0.1.0, log version 0. */
export const DSH_0_1_0: VersionAdapter = {
  getEvent(session, seq) {
    // The public `events` is a copy of `log`, made again after each append.
    const { log } = session as { log?: readonly SessionEvent[] }
    return (log ?? (session as { events?: readonly SessionEvent[] }).events)?.[seq]
  },
  createReplaceOperation: (start, end) => ({ op: 'replace', start, end }),
  readSettings: (service, namespace) => (service as { get(namespace: string): unknown }).get(namespace),
  modelConfigLocation: '$DSH_HOME/settings.yaml',
  exitsOnPluginError: true,
  canOffloadImages: false,
}
