// The `tools` and `tool_choice` parameters, on which the Chat, Messages and Responses APIs agree.
import { filterRecords, isRecord, omitFields, type JsonObject } from '../core/json.ts'

const SERVER_TOOL_TYPE_PATTERN = /search|fetch|code_|mcp/

export const hasServerTools = ({ tools, mcp_servers: mcpServers }: JsonObject): boolean =>
  mcpServers !== undefined || filterRecords(tools).some((tool) => SERVER_TOOL_TYPE_PATTERN.test(String(tool.type)))

/** Removes a `tool_choice` that forces a tool call. */
export function omitForcedToolChoice(body: JsonObject): JsonObject {
  const choice = isRecord(body.tool_choice) ? body.tool_choice.type : body.tool_choice
  return choice === 'auto' || choice === 'none' ? body : omitFields(body, ['tool_choice'])
}
