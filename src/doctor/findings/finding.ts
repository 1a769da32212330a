// The field names of these types are part of `doctor --json`.

export interface Remediation {
  readonly text: string
  /** A command or configuration lines, to be copied verbatim. */
  readonly code?: string
}

/** Why the load stays above the threshold when the stock engine can compact only a checkpoint. */
export type LoopCause = 'large-message' | 'low-estimate' | 'unanswered-call' | 'unknown'

export interface MessageCountBounds {
  /** The highest message count that was accepted, or null if no request was. */
  readonly accepted: number | null
  /** The lowest message count that was rejected. */
  readonly rejected: number
}

interface FindingBase {
  readonly confidence: 'certain' | 'likely' | 'possible'
  /** `fatal`: it makes requests fail now. `ongoing`: it persists, but requests succeed. `past`: it is resolved. */
  readonly state: 'fatal' | 'ongoing' | 'past'
  readonly summary: string
  readonly evidence: readonly string[]
  readonly cure: readonly Remediation[]
}

export type Finding = FindingBase &
  (
    | { readonly kind: 'message-cap'; readonly bracket: MessageCountBounds; readonly limit: number | null }
    | { readonly kind: 'checkpoint-loop'; readonly cause: LoopCause }
    | { readonly kind: 'unclosed-compaction'; readonly harmless: boolean; readonly seqs: readonly number[] }
    | { readonly kind: 'overflow'; readonly measure: 'tokens' | 'bytes' | 'images'; readonly count: number }
    | { readonly kind: 'undeclared-window'; readonly largestAccepted: number | null; readonly limit: number | null }
    | { readonly kind: 'unanswered-call'; readonly calls: number }
    | { readonly kind: 'migration-blocked'; readonly plimsollFields: number; readonly unansweredCalls: number }
  )

/** Drops the statements whose condition is false. */
export const listEvidence = (...statements: (string | false)[]): string[] =>
  statements.filter((statement) => statement !== false)
