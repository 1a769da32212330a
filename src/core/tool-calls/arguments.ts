// Formats a call's arguments as text: a list of values, an edit or a plan.
import { isRecord, type JsonObject } from '../json.ts'

export const PATH_KEY = /^(?:(?:target|absolute|relative|notebook)_?)?(?:file_?(?:path|name)?|path)s?$/i
const OLD_TEXT_KEY = /^(?:old_?(?:str|string|text|source|content)|search)$/i
export const NEW_TEXT_KEY =
  /^(?:(?:new|insert|replace)_?(?:str|string|text|source|content)|contents?|file_?text|code_?edit|diff|patch|replace(?:ment)?)$/i
export const EDIT_LIST_KEY = /^(?:edits|replacements)$/i
const STEP_TITLE_KEYS = ['subject', 'step', 'content', 'title', 'text', 'task', 'description']
const MAX_SHORT_VALUE_LENGTH = 100

export const filterStrings = (value: unknown): string[] =>
  (Array.isArray(value) ? value : [value]).filter((item): item is string => typeof item === 'string' && item !== '')

export const formatValue = (value: unknown): string => (typeof value === 'string' ? value : JSON.stringify(value))

/** Short values come first, so that a cut removes a long body and keeps a recipient or an id. */
export function formatArguments(args: JsonObject): string {
  const entries = Object.entries(args).map(([key, value]) => ({
    key,
    text: formatValue(value),
  }))
  if (entries.length === 1) return entries[0]!.text
  return entries
    .sort((a, b) => Number(a.text.length > MAX_SHORT_VALUE_LENGTH) - Number(b.text.length > MAX_SHORT_VALUE_LENGTH))
    .map(({ key, text }) => (PATH_KEY.test(key) ? text : `${key}=${text}`))
    .join(', ')
}

/** Returns the lines that an edit adds (`+`) and removes (`-`), or the whole text of a new file. */
export function formatEdit(args: JsonObject): string {
  const findText = (pattern: RegExp): string =>
    filterStrings(Object.entries(args).flatMap(([key, value]) => (pattern.test(key) ? [value] : []))).join('\n')
  const edits = Object.entries(args).find(([key]) => EDIT_LIST_KEY.test(key))?.[1]
  if (Array.isArray(edits)) return edits.filter(isRecord).map(formatEdit).join('\n')
  const [oldText, newText] = [findText(OLD_TEXT_KEY), findText(NEW_TEXT_KEY)]
  if (oldText === '') return newText
  const [oldLines, newLines] = [oldText, newText].map(
    (text) => new Set(text.split('\n').map((line) => line.trimEnd())),
  ) as [Set<string>, Set<string>]
  const markLines = (lines: Set<string>, mark: string): string[] =>
    [...lines].filter(Boolean).map((line) => mark + line)
  return [...markLines(newLines.difference(oldLines), '+'), ...markLines(oldLines.difference(newLines), '-')].join('\n')
}

/** Returns a whole plan, which is a document or a list of steps with a status each. */
export function formatPlan(args: JsonObject): string | undefined {
  for (const [key, value] of Object.entries(args)) {
    if (typeof value === 'string' && (key === 'plan' || key === 'todos')) return value
    if (!Array.isArray(value)) continue
    return value
      .map((step: unknown) => {
        if (!isRecord(step)) return String(step)
        const title = STEP_TITLE_KEYS.map((name) => step[name]).find((text) => typeof text === 'string')
        return title === undefined
          ? JSON.stringify(step)
          : `[${String(step.status ?? step.state ?? (step.done ? 'done' : 'pending'))}] ${title}`
      })
      .join('\n')
  }
  return undefined
}
