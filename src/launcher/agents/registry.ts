import { parse } from 'node:path'
import { claude } from './claude.ts'
import { codex } from './codex.ts'
import type { AgentDescriptor } from './descriptor.ts'
import { gemini } from './gemini.ts'
import { opencode } from './opencode.ts'
import { pi } from './pi.ts'
import { qwen } from './qwen.ts'

export const AGENTS: ReadonlyMap<string, AgentDescriptor> = new Map(
  Object.entries({ claude, codex, opencode, pi, qwen, gemini }),
)

/** Selects a descriptor by the executable's name, without directory or extension. */
export const findAgent = (command: string): AgentDescriptor | undefined => AGENTS.get(parse(command).name)
