// Formats the subjects of call lines, without repeating long paths.
import { describeCall, type CallDescription } from '../tool-calls/describe.ts'
import type { HistoryRecord } from './records.ts'

const MIN_ABBREVIATED_PATH_LENGTH = 30

function abbreviatePath(path: string): string {
  return path.length <= MIN_ABBREVIATED_PATH_LENGTH ? path : `…/${path.split(/[/\\]/).slice(-2).join('/')}`
}

/** Returns the working directory that most commands name, if there is one. */
function findMajorityDirectory(records: readonly HistoryRecord[]): string | undefined {
  const directories = records.flatMap((record) => (record.kind === 'call' && describeCall(record.call).directory) || [])
  return Map.groupBy(directories, (directory) => directory)
    .entries()
    .find(([, uses]) => uses.length > directories.length / 2)?.[0]
}

/**
 * Returns a function to call on each call of `records`, newest first. Only the newest use of a path shows all of it, and
 * only the newest use of the majority working directory shows it at all.
 */
export function createSubjectFormatter(records: readonly HistoryRecord[]): (call: CallDescription) => string {
  const majorityDirectory = findMajorityDirectory(records)
  const shownPaths = new Map<string, string>()
  function formatPath(path: string): string {
    const abbreviation = shownPaths.get(path)
    if (abbreviation === undefined) shownPaths.set(path, abbreviatePath(path))
    return abbreviation ?? path
  }
  return ({ subject, directory, paths }) => {
    const text = paths.reduce((result, path) => result.replace(path, formatPath), subject)
    const isHidden = directory === undefined || (directory === majorityDirectory && shownPaths.has(directory))
    return isHidden ? text : `cd ${formatPath(directory)} && ${text}`
  }
}
