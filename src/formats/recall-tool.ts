import { RECALL_TOOL } from '../core/recall/tool.ts'
import type { WireRequest } from './read-body.ts'
import { FORMATS } from './registry.ts'

type ToolDefinitions = { [Name in keyof typeof FORMATS]: ReturnType<(typeof FORMATS)[Name]['defineTool']> }

/** The recall tool's definition for the `tools` list of each API. */
export const recallTool = Object.fromEntries(
  Object.entries(FORMATS).map(([name, format]) => [name, format.defineTool(RECALL_TOOL)]),
) as ToolDefinitions

/** Whether the request offers Plimsoll's recall tool, and not another tool of the same name. */
export const offersRecallTool = ({ format, body }: WireRequest): boolean =>
  format
    .getFunctions(body)
    .some(({ name, description }) => name === RECALL_TOOL.name && String(description).includes('Plimsoll'))
