// Identifies the results that are more than a tool's output: user replies, instructions and references to earlier results.
import {
  INSTRUCTION_FILE_NAME,
  PROJECT_FILE,
  SKILL_FILE,
  SKILL_TOOL,
  UNCHANGED_RESULT,
  USER_INPUT_TOOL,
} from '../agent-markers.ts'
import type { Part } from '../history.ts'
import { describeCall } from './describe.ts'

const EXTERNAL_PATH = /^\w+:\/\/|(?:^|[/\\])(?:node_modules|vendor|third_party|site-packages)[/\\]/
const MAX_UNCHANGED_RESULT_LENGTH = 400

/** Whether the call's result is the user's reply, which no later call can fetch again. */
export const isUserInputCall = ({ kind, tool = '' }: Part): boolean => kind === 'call' && USER_INPUT_TOOL.test(tool)

/** Returns the kind of standing instruction that is the call's result, if it loads a skill or reads a project file. */
export function getLoadedInstructionKind(call: Part): 'skill' | 'projectFile' | undefined {
  // Most calls are ruled out without parsing their arguments.
  if (!SKILL_TOOL.test(call.tool ?? '') && !INSTRUCTION_FILE_NAME.test(call.text)) return undefined
  const { kind, paths } = describeCall(call)
  if (kind === 'skill') return kind
  // Another project's file holds no instructions for this one.
  if (kind !== 'read' || paths.some((path) => PROJECT_FILE.test(path) && EXTERNAL_PATH.test(path))) return undefined

  return paths.every((path) => PROJECT_FILE.test(path))
    ? 'projectFile'
    : paths.every((path) => SKILL_FILE.test(path) || PROJECT_FILE.test(path))
      ? 'skill'
      : undefined
}

/** Whether a result only says that an earlier result of the same call still holds. */
export const refersToEarlierResult = (resultText: string): boolean =>
  resultText.length <= MAX_UNCHANGED_RESULT_LENGTH && UNCHANGED_RESULT.test(resultText)
