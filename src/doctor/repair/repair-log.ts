import { readFileSync, rmSync, statSync } from 'node:fs'
import writeFileAtomic from 'write-file-atomic'
import { InputError } from '../../core/errors.ts'
import { asCount } from '../../dsh/log/fields.ts'
import { isCompressed, type Damage } from '../../dsh/log/lines.ts'
import { readLog } from '../../dsh/log/reader.ts'
import { encodeFrame } from '../../dsh/log/zstd.ts'
import { describeFileError } from '../../runtime/files.ts'
import { describeDamage } from '../notes.ts'
import { EventRepairer } from './event-repairer.ts'
import { findProcessUsingLog } from './session-use.ts'

/** The approximate decoded length of each frame. A damaged frame loses only its own events. */
const FRAME_LENGTH = 1 << 18

export interface RepairResult {
  readonly removedFields: number
  readonly addedResults: number
  readonly backup: string
}

/**
 * Replaces the log at `path` with one that DSH can migrate, after writing a backup beside it.
 * @throws {InputError} If the log is in use, is damaged before its last write, or cannot be written. It is then unchanged.
 */
export function repairLog(path: string): RepairResult {
  const pid = findProcessUsingLog(path)
  if (pid !== undefined) throw new InputError(`the session may be in use by DSH (pid ${pid}); stop DSH and try again`)
  const backup = `${path}.${new Date().toISOString().replaceAll(/[-:.]/g, '')}.bak`
  try {
    const original = readFileSync(path)
    const { content, repairer } = buildRepairedLog(path)
    const { mode, uid, gid } = statSync(path)
    writeFileAtomic.sync(backup, original, { mode, chown: { uid, gid } })
    if (!readFileSync(path).equals(original))
      throw new InputError('the session is in use: its log changed during the repair; stop DSH and try again')
    writeFileAtomic.sync(path, content)
    return { removedFields: repairer.check.plimsollFields, addedResults: repairer.check.unansweredCalls, backup }
  } catch (error) {
    rmSync(backup, { force: true })
    throw error instanceof InputError ? error : new InputError(describeFileError(error), { cause: error })
  }
}

function buildRepairedLog(path: string): { content: Buffer; repairer: EventRepairer } {
  const damage: Damage[] = []
  const { header, format, events } = readLog(path, { onDamage: (part) => damage.push(part) })
  const createDamageError = (): InputError =>
    new InputError(`the log is damaged (${describeDamage(damage[0]!)}), and a rewrite would lose that part`)
  const encode = isCompressed(path) ? encodeFrame : (text: string) => Buffer.from(text)
  const repairer = new EventRepairer(header.version)
  const frames: Buffer[] = []
  let lines = ''
  for (const event of events) {
    if (damage.length > 0) throw createDamageError()
    for (const repaired of repairer.repair(event)) lines += `${JSON.stringify(format.encodeRow(repaired))}\n`
    if (lines.length < FRAME_LENGTH) continue
    frames.push(encode(lines))
    lines = ''
  }
  // A crash can leave an incomplete last write, which DSH also discards.
  if (damage.length > 1 || damage.some(({ kind }) => kind !== 'torn-frame' && kind !== 'bad-line'))
    throw createDamageError()
  if (lines !== '') frames.push(encode(lines))

  const seedLength = asCount(header.seedLength)
  const repairedHeader = seedLength ? { ...header, seedLength: repairer.mapSeq(seedLength - 1) + 1 } : header
  // DSH requires the header to be alone in the first frame.
  return { content: Buffer.concat([encode(`${JSON.stringify(repairedHeader)}\n`), ...frames]), repairer }
}
