import { openArchive, type Archive } from '../proxy/archive.ts'

/** Opens the archive at the first model request. If that fails, the agent runs without recall. */
export function openArchiveLazily(getDirectory: () => string, log: (line: string) => void): Archive {
  let archive: Archive | undefined
  return {
    fitWithRecall(originals, fit) {
      try {
        archive ??= openArchive({ directory: getDirectory(), log })
      } catch (error) {
        log(`recall is disabled: ${(error as Error).message}`)
        archive = { fitWithRecall: (_, fitRequest) => fitRequest(false), deleteFiles() {} }
      }
      return archive.fitWithRecall(originals, fit)
    },
    deleteFiles() {
      try {
        archive?.deleteFiles()
      } catch (error) {
        log(`cannot delete the archive: ${(error as Error).message}`)
      }
    },
  }
}
