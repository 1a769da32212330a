// Classifies a tool call by the shape of its arguments, since every harness names its tools differently.
import { PLAN_TOOL, SCRIPT_TOOL_CALL, SKILL_TOOL, SUBAGENT_TOOL, USER_INPUT_TOOL } from '../agent-markers.ts'
import type { Part } from '../history.ts'
import { decodeEscapes, isRecord, tryParseJson, type JsonObject } from '../json.ts'
import {
  EDIT_LIST_KEY,
  filterStrings,
  formatArguments,
  formatEdit,
  formatPlan,
  formatValue,
  NEW_TEXT_KEY,
  PATH_KEY,
} from './arguments.ts'
import { findPrintedFiles, isReadOnlyCommand, splitDirectoryChange } from './shell.ts'

/**
 * `read` prints files and `query` is any other call without side effects. `write` changes files, and `action` is any
 * other call, which may have side effects.
 */
export type CallKind = 'read' | 'query' | 'write' | 'action' | 'plan' | 'skill' | 'subagent' | 'question'

export interface CallDescription {
  readonly kind: CallKind
  /** What the call acts on: a command, paths, or else its arguments. Equal for two calls that read the same thing. */
  readonly subject: string
  /** The working directory that a command names. */
  readonly directory?: string | undefined
  /** The files that it reads or writes. */
  readonly paths: readonly string[]
  /** Returns the content that the call supplies and `subject` leaves out, such as an edit or a plan. */
  readonly getContent?: (() => string) | undefined
}

const COMMAND_KEY = /^(?:cmd|command(?:_?line)?|commands|script|code)$/i
const ARGUMENT_LIST_KEY = /^arg(?:s|v|uments)$/i
const DIRECTORY_KEY = /^(?:cwd|work(?:ing)?_?dir(?:ectory)?|dir(?:ectory)?(?:_?path)?)$/i
/** Arguments that tell the harness how to run or present a command, and do not change what it does. */
const EXECUTION_OPTION_KEY =
  /descri|expla|justif|summary|reason|timeout|yield|max_|background|block|wait|tty|login|shell|approv|permission|sandbox|risk|prefix|^is_?input$/i
const REMOTE_LOCATION_KEY = /^(?:owner|repo(?:sitory)?(?:_?name)?|project(?:_?id)?|ur[il]|host)$/i
const MUTATING_VERB =
  /write|edit|creat|replac|insert|patch|delet|remov|renam|move|append|save|updat|send|mark|(?:^|_)(?:set|add|put|post)(?:$|_)/i
const READING_VERB = /^(?:get|ls|read|describe|search|find|grep|glob|lookup|fetch|recall|think|calculate)$/
/** These are nouns too, so they count only as the first word of a name. */
const AMBIGUOUS_READING_VERB = /^(?:list|view|cat|show)$/
const SEARCH_VERB = /grep|glob|search|find|list|^ls$/i
const PATCHED_FILE = /^(?:\*\*\* (?:(?:Add|Update|Delete) File|Move to): |\+\+\+ b\/)(.{1,300})$/gm
const SCRIPT_COMMAND = /^\s*\{[^]{0,200}?\b(?:cmd|command)"?\s*:\s*(["'`])((?:\\.|(?!\1)[^\\]){0,4000})\1/

const descriptionCache = new WeakMap<Part, CallDescription>()

export const hasSideEffects = (kind: CallKind): boolean => kind === 'write' || kind === 'action' || kind === 'subagent'

/** Describes a part of kind `call`. The result is cached for the part. */
export function describeCall(call: Part): CallDescription {
  let description = descriptionCache.get(call)
  if (description === undefined) {
    const value = tryParseJson(call.text)
    const tool = call.tool ?? ''
    description = isRecord(value) ? describeArguments(tool, value) : describeFreeText(tool, call.text)
    descriptionCache.set(call, description)
  }
  return description
}

/** Returns a key that two calls share if they act on the same thing. */
export function getCallKey(call: Part): string {
  const { subject, directory = '' } = describeCall(call)
  return `${call.tool} ${directory} ${subject}`
}

function describeArguments(tool: string, args: JsonObject): CallDescription {
  const describeAs = (kind: CallKind, paths: readonly string[] = []): CallDescription => ({
    kind,
    subject: formatArguments(args),
    paths,
  })
  if (USER_INPUT_TOOL.test(tool)) return describeAs('question')
  if (SKILL_TOOL.test(tool)) return describeAs('skill')
  const plan = PLAN_TOOL.test(tool) || 'todos' in args ? formatPlan(args) : undefined
  if (plan !== undefined)
    return { kind: args.merge === true ? 'action' : 'plan', subject: '', paths: [], getContent: () => plan }

  let paths: string[] = []
  let commandKey: string | undefined
  let hasContent = false
  for (const key in args) {
    if (PATH_KEY.test(key)) paths = filterStrings(args[key]).map((path) => path.replace(/^\.\//, ''))
    else if (COMMAND_KEY.test(key)) commandKey = key
    else hasContent ||= NEW_TEXT_KEY.test(key) || EDIT_LIST_KEY.test(key)
  }
  const command = commandKey ? filterStrings(args[commandKey]).join(commandKey === 'commands' ? '\n' : ' ') : ''
  // An editor tool takes its verb as `command`, beside a path.
  const editorVerb = paths.length > 0 && /^\w+$/.test(command) ? command : undefined
  if (command !== '' && editorVerb === undefined) return describeCommandCall(command, commandKey!, args)
  const patch = args.patch ?? args.diff ?? args.input
  const patchDescription = paths.length === 0 && typeof patch === 'string' ? describePatch(patch) : undefined
  if (patchDescription) return patchDescription

  const isMutating = MUTATING_VERB.test(editorVerb ?? tool) || /^(?:POST|PUT|PATCH|DELETE)$/i.test(String(args.method))
  if (paths.length > 0 && hasContent)
    return { kind: 'write', subject: paths.join(' '), paths, getContent: () => formatEdit(args) }
  if (isMutating) return describeAs(paths.length > 0 ? 'write' : 'action', paths)
  if (SUBAGENT_TOOL.test(tool)) return describeAs('subagent')
  if (!isReadingName(editorVerb ?? tool, paths.length > 0)) return describeAs('action')
  const isLocal = !Object.keys(args).some((key) => REMOTE_LOCATION_KEY.test(key))
  return paths.length > 0 && isLocal && !SEARCH_VERB.test(tool) ? describeAs('read', paths) : describeAs('query')
}

/** Whether a tool's name, after any MCP server's prefix, says that it only reads. Opening a ticket does not. */
function isReadingName(name: string, hasPath: boolean): boolean {
  const words = name
    .replace(/^.*(?:__|\.)/, '')
    .split(/[^A-Za-z]+|(?<=[a-z])(?=[A-Z])/)
    .filter(Boolean)
    .map((word) => word.toLowerCase())
  if (words.includes('and')) return false
  const [firstWord = ''] = words
  return firstWord === 'open'
    ? hasPath
    : AMBIGUOUS_READING_VERB.test(firstWord) || words.some((word) => READING_VERB.test(word))
}

/** The other arguments of a command can decide what it acts on, as a namespace or a host does. */
function describeCommandCall(command: string, commandKey: string, args: JsonObject): CallDescription {
  let directory: string | undefined
  let options = ''
  for (const [key, value] of Object.entries(args)) {
    if (key === commandKey || value === null || value === '' || EXECUTION_OPTION_KEY.test(key)) continue
    if (ARGUMENT_LIST_KEY.test(key) && Array.isArray(value)) command = [command, ...value.map(formatValue)].join(' ')
    else if (DIRECTORY_KEY.test(key)) directory = formatValue(value)
    else options += `${key}=${formatValue(value)}, `
  }
  const description = describeCommand(command)
  return {
    ...description,
    subject: options + description.subject,
    directory: description.directory ?? directory,
  }
}

function describeCommand(text: string): CallDescription {
  const patch = text.includes('*** Begin Patch') ? describePatch(text) : undefined
  if (patch) return patch
  const { directory, command: subject } = splitDirectoryChange(text.trim())
  if (!isReadOnlyCommand(subject)) return { kind: 'action', subject, directory, paths: [] }
  const paths = findPrintedFiles(subject)
  return { kind: paths.length > 0 ? 'read' : 'query', subject, directory, paths }
}

function describePatch(patch: string): CallDescription | undefined {
  const paths = Array.from(patch.matchAll(PATCHED_FILE), (match) => match[1]!)
  if (paths.length === 0) return undefined
  const getContent = (): string => patch.match(/^(?:[-+]|\*\*\* \w+ File: ).*$/gm)?.join('\n') ?? ''
  return { kind: 'write', subject: paths.join(' '), paths, getContent }
}

/** Free text is a patch, a script that calls other tools, or unknown. */
function describeFreeText(tool: string, text: string): CallDescription {
  const matches = [...text.matchAll(SCRIPT_TOOL_CALL)]
  const calls = matches.map((match, index): CallDescription => {
    const argument = text.slice(match.index + match[0].length, matches[index + 1]?.index)
    const command = SCRIPT_COMMAND.exec(argument)?.[2]
    if (command !== undefined) return describeCommand(decodeEscapes(command))
    // A script may build its patch in a variable before the call.
    const patch = /patch/i.test(match[1]!) ? describePatch(decodeEscapes(text)) : undefined
    return patch ?? { kind: 'action', subject: `${match[1]}(${argument}`, paths: [] }
  })
  if (calls.length <= 1)
    return (
      calls[0] ??
      describePatch(text) ?? { kind: USER_INPUT_TOOL.test(tool) ? 'question' : 'action', subject: text, paths: [] }
    )
  const kinds = new Set(calls.map(({ kind }) => kind))
  return {
    kind: kinds.size === 1 ? calls[0]!.kind : kinds.has('write') || kinds.has('action') ? 'action' : 'query',
    subject: calls.map(({ subject }) => subject).join(' ; '),
    paths: calls.flatMap(({ kind, paths }) => (kind === 'write' || kinds.size === 1 ? paths : [])),
    getContent: () => [...new Set(calls.flatMap(({ getContent }) => getContent?.() ?? []))].join('\n'),
  }
}
