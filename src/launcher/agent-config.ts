// Reads agents' configuration files. No error message quotes their content, which may include keys.
import { readFileSync } from 'node:fs'
import { dirname } from 'node:path'
import { parse as parseJsonc, printParseErrorCode, type ParseError } from 'jsonc-parser'
import { parse as parseToml, type TomlError } from 'smol-toml'
import { InputError } from '../core/errors.ts'
import { asRecord, type JsonObject } from '../core/json.ts'
import { describeFileError } from '../runtime/files.ts'

/** `EISDIR` because `.env` is also a common name for a Python virtual environment. */
const MISSING_FILE_CODES = new Set<unknown>(['ENOENT', 'ENOTDIR', 'EISDIR'])

/** Returns an empty string for a missing file, unless `isRequired` is set. */
export function readConfigText(path: string, { isRequired = false } = {}): string {
  try {
    return new TextDecoder().decode(readFileSync(path))
  } catch (error) {
    if (!isRequired && MISSING_FILE_CODES.has((error as NodeJS.ErrnoException).code)) return ''
    throw new InputError(`cannot read ${path}: ${describeFileError(error)}`)
  }
}

/** Parses JSON with comments and trailing commas. `source` names the text in an error. */
export function parseJsonConfig(text: string, source: string): JsonObject {
  const errors: ParseError[] = []
  const value: unknown = parseJsonc(text, errors, { allowTrailingComma: true, allowEmptyContent: true })
  if (errors[0] === undefined) return asRecord(value)
  const lineNumber = text.slice(0, errors[0].offset).split('\n').length
  throw new InputError(`${source} is not valid JSON: ${printParseErrorCode(errors[0].error)} on line ${lineNumber}`)
}

export function parseTomlConfig(text: string, source: string): JsonObject {
  try {
    return parseToml(text, { integersAsBigInt: 'asNeeded' })
  } catch (error) {
    throw new InputError(`${source} is not valid TOML: syntax error on line ${(error as TomlError).line}`)
  }
}

export const readJsonConfig = (path: string, options?: { isRequired: boolean }): JsonObject =>
  parseJsonConfig(readConfigText(path, options), path)

export const readTomlConfig = (path: string): JsonObject => parseTomlConfig(readConfigText(path), path)

/** Returns `directory` and its ancestors, the nearest first. */
export const listAncestors = (directory: string): string[] =>
  dirname(directory) === directory ? [directory] : [directory, ...listAncestors(dirname(directory))]

/** Formats the permission rule of Claude Code and Qwen Code that allows reading and searching an absolute path. */
export const formatReadRule = (directory: string): string => `Read(/${directory}/**)`
