import type { Command } from 'commander'
import { SETTING_DEFINITIONS, type ValueKind } from '../config/settings.ts'

const PLACEHOLDERS: Record<ValueKind, string> = {
  nonNegativeInteger: '<n>',
  positiveInteger: '<n>',
  ratio: '<ratio>',
  string: '<name>',
  boolean: '[true|false]',
  summaryMode: '<model|none>',
}

/** Adds `--config` and one flag per setting, which `loadSettings` reads. */
export function addSettingFlags(command: Command): Command {
  command.option('--config <file>', 'a YAML or JSON file of settings; flags take precedence')
  for (const [key, { kind, help }] of Object.entries(SETTING_DEFINITIONS)) {
    const flag = key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)
    command.option(`--${flag} ${PLACEHOLDERS[kind]}`, help)
    if (kind === 'boolean') command.option(`--no-${flag}`, `the same as --${flag} false`)
  }
  return command
}
