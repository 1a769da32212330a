// A conservative reading of shell commands: a command counts as read-only only if every step is known to be.

const DIRECTORY_CHANGE = /^cd (["']?[/~][^&;\n]{0,300})(?:&&|;)\s*/

const READ_ONLY_STEP =
  /^(?:cat|sed -n|head|tail|nl|ls|pwd|cd|wc|find(?!.* -(?:delete|exec))|fd|tree|grep|rg|echo|printf|sleep|which|test|true|sort|uniq|cut|jq|stat|file|diff|git (?:diff|log|show|status|grep|blame|rev-parse|ls-files))(?!\S)/
const FILE_READ_STEP = /^(?:cat|sed -n|head|tail|nl) /
const OUTPUT_REDIRECT = />(?!&| ?\/dev\/null)|<\(| --(?:output|in-place)\b|\bsort [^|;&]*-o |\bsed [^|;&]*-i\b/
/** Runs a command also between double quotes. */
const COMMAND_SUBSTITUTION = /\$\(|`/
const QUOTED = /'[^']*'|"(?:[^"\\]|\\.)*"/g
const FILE_NAME = /^[^-*$][^*$]*\.[A-Za-z]\w{0,7}$/
const MAX_READ_ONLY_LENGTH = 1000

/** Separates a leading `cd` to an absolute path. A relative one stays in the command. */
export function splitDirectoryChange(command: string): { directory?: string; command: string } {
  const match = DIRECTORY_CHANGE.exec(command)
  return match ? { directory: match[1]!.trim(), command: command.slice(match[0].length) } : { command }
}

/** In a persistent shell, the same command reads other files after such a command. */
export const changesDirectory = (command: string): boolean => /(?:^|[&;\n] ?)cd /.test(command)

export function isReadOnlyCommand(command: string): boolean {
  if (command.length > MAX_READ_ONLY_LENGTH || !READ_ONLY_STEP.test(command)) return false
  const unquoted = command.replace(QUOTED, "''")
  return (
    !COMMAND_SUBSTITUTION.test(command.replace(QUOTED, (quoted) => (quoted.startsWith('"') ? quoted : ''))) &&
    !OUTPUT_REDIRECT.test(unquoted) &&
    unquoted.split(/(?<!>)&(?!>)|[|;\n]/).every((step) => step.trim() === '' || READ_ONLY_STEP.test(step.trim()))
  )
}

/** Returns the files that a read-only command prints. */
export const findPrintedFiles = (command: string): string[] =>
  command
    .split(/&&|; |\n/)
    .filter((step) => FILE_READ_STEP.test(step.trim()))
    .flatMap((step) => step.split('|', 1)[0]!.split(/[ '"]/))
    .filter((word) => FILE_NAME.test(word))
