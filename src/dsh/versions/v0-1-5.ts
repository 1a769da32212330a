import type { EventAt } from '../log/events.ts'
import type { Session, VersionAdapter } from './host.ts'
import { DSH_0_1_0 } from './v0-1-0.ts'

/** DSH 0.1.5, log version 3. */
export const DSH_0_1_5: VersionAdapter = {
  ...DSH_0_1_0,
  getEvent: (session, seq) => (session as Session & { eventAt: EventAt }).eventAt(seq),
  createReplaceOperation: (startSeq, endSeq) => ({ op: 'replace', startSeq, endSeq }),
  exitsOnPluginError: false,
}
