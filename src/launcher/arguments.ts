// Reads and edits an agent's argument list. Arguments after `--` are never options.

interface OptionOccurrence {
  readonly value: string
  readonly startIndex: number
  /** The index after the option's last argument. */
  readonly endIndex: number
}

const countOptionArguments = (args: readonly string[]): number =>
  args.includes('--') ? args.indexOf('--') : args.length

/** Finds each `--name value`, `--name=value`, `-n value` and `-nvalue` with one of `names`. */
export function findOptions(args: readonly string[], ...names: string[]): OptionOccurrence[] {
  return args.slice(0, countOptionArguments(args)).flatMap((arg, startIndex) => {
    if (names.includes(arg)) return { value: args[startIndex + 1] ?? '', startIndex, endIndex: startIndex + 2 }
    const name = names.find((candidate) => arg.startsWith(candidate.startsWith('--') ? `${candidate}=` : candidate))
    return name ? { value: arg.slice(name.length).replace(/^=/, ''), startIndex, endIndex: startIndex + 1 } : []
  })
}

/** Returns the value of the last occurrence. */
export const findOption = (args: readonly string[], ...names: string[]): string | undefined =>
  findOptions(args, ...names).at(-1)?.value

export const removeOption = (args: readonly string[], name: string): readonly string[] =>
  findOptions(args, name).reduceRight(
    (remaining, { startIndex, endIndex }) => remaining.toSpliced(startIndex, endIndex - startIndex),
    args,
  )

/** Inserts `options` at `index`, by default after the user's options. */
export const insertOptions = (
  args: readonly string[],
  options: readonly string[],
  index: number = countOptionArguments(args),
): string[] => args.toSpliced(index, 0, ...options)
