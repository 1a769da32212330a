import { ConversationStore } from '../../compactor/conversation-store.ts'
import { InputError } from '../../core/errors.ts'
import type { HistoryMessage } from '../../core/history.ts'
import { recallText } from '../../core/recall/recall.ts'
import { escapeControlCharacters } from '../../core/text.ts'
import { findSessionLog } from '../../doctor/find-logs.ts'
import { isDshLog, readLog } from '../../dsh/log/reader.ts'
import { readOriginalMessages } from '../../dsh/session/originals.ts'
import { readRequest } from '../../formats/registry.ts'
import { logNotice } from '../../runtime/logger.ts'
import { parseIntegerOption } from '../options.ts'
import { readRequestFile } from '../request-file.ts'

const MAX_PAGE = 1_000_000

/** Prints one page of what `query` names or matches in `target`, a file or a DSH session. Returns the exit status. */
export async function runRecall(target: string, query: string, flags: { readonly page: string }): Promise<number> {
  const page = parseIntegerOption(flags.page, '--page', 1, MAX_PAGE)
  if (query.trim() === '')
    throw new InputError('the query is empty: give a handle such as m123, or words to search for')
  const path = target === '-' ? target : (findSessionLog(target) ?? target)
  const originals = path !== '-' && isDshLog(path) ? readLogMessages(path) : await readRequestMessages(path)
  const { found, text } = recallText({ originals }, query, page)
  if (found) process.stdout.write(`${process.stdout.isTTY ? escapeControlCharacters(text) : text}\n`)
  else logNotice(text)
  return found ? 0 : 1
}

async function readRequestMessages(path: string): Promise<readonly HistoryMessage[]> {
  const { body } = await readRequestFile(path)
  return new ConversationStore().read(readRequest(body)).messages
}

function readLogMessages(path: string): HistoryMessage[] {
  let isDamaged = false
  const onDamage = (): void => void (isDamaged = true)
  const originals = readOriginalMessages(readLog(path, { onDamage }).events, onDamage)
  if (isDamaged)
    logNotice(
      'a damaged part of the log was skipped, so later handles may be shifted; plimsoll doctor lists the damage',
    )
  return originals
}
