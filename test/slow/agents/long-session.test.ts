import { existsSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { assert, expect, test } from 'vitest'
import type { GatewayRequest } from '../../kit/gateway-script.ts'
import { API_KEY, DRIVERS, type AgentName } from './drivers.ts'
import { createModuleLines, createSession, PROJECT_RULES, SKILL_STEPS } from './session.ts'

const MAX_MESSAGES = 60
const CALLS_PER_TURN = [44, 28, 28]
const MODULE_LINE_COUNT = 20

const getLastResult = ({ messages }: GatewayRequest) => messages.flatMap(({ results }) => results).at(-1)!.text

test.each(Object.keys(DRIVERS) as AgentName[])(
  '%s makes 100 calls in three turns under a message cap, keeps its instructions, and recalls an original',
  { timeout: 900_000 },
  async (name) => {
    await using session = await createSession(name, { caps: [{ measure: 'messages', limit: MAX_MESSAGES }] })
    const { driver, gateway, steps } = session
    const recalls: { path: string; text: string }[] = []
    let moduleCount = 0
    let wasArchiveWritten = false

    for (const [turnIndex, callCount] of CALLS_PER_TURN.entries()) {
      const { status, stdout, stderr } = await session.runTurn(`Review part ${turnIndex + 1} of the modules.`, {
        runFlags: [],
        *script(request) {
          if (turnIndex === 0) request = yield session.loadSkill()
          for (let count = 0; count < callCount; count++, moduleCount++)
            request = yield session.readModule(moduleCount, MODULE_LINE_COUNT)

          const path = /\/[^\s"]+\/m\d+\.txt/.exec(JSON.stringify(request.body))?.[0] ?? 'no path is cited'
          // After a resume, the path that the first turn cited must still be valid.
          for (const citedPath of turnIndex > 0 ? [path, recalls[0]!.path] : [path])
            recalls.push({ path: citedPath, text: getLastResult(yield driver.readFile(citedPath)) })
          if (turnIndex > 0 || !driver.writeFile) return
          yield driver.writeFile(join(dirname(path), 'new.txt'))
          wasArchiveWritten = existsSync(join(dirname(path), 'new.txt'))
        },
      })
      assert.equal(status, 0, stdout + stderr)
      expect(stdout).toContain('The turn is complete.')
      expect(stderr).toMatch(/plimsoll: 127\.0\.0\.1:\d+: \d+ requests, [1-9]\d* compactions?/)
      expect(existsSync(dirname(recalls[0]!.path))).toBe(false)
    }

    expect(moduleCount).toBe(100)
    // The cap is learned from the first rejection.
    expect(gateway.listRejected().map(({ violations }) => violations)).toEqual([[]])
    expect(Object.values(steps.at(-1)!.headers).join()).toContain(API_KEY)
    for (const instruction of [...PROJECT_RULES, ...SKILL_STEPS])
      expect(JSON.stringify(steps.at(-1)!.body)).toContain(instruction)
    expect(recalls).toHaveLength(5)
    for (const { path, text } of recalls) {
      expect(dirname(path)).toBe(dirname(recalls[0]!.path))
      expect(text).toContain(`[${basename(path, '.txt')} `)
    }
    // The first turn's checkpoint cites its last folded message, which is the result of a read.
    const moduleLines = createModuleLines(Number(/value(\d+)x0/.exec(recalls[0]!.text)?.[1]), MODULE_LINE_COUNT)
    for (const { text } of recalls.filter(({ path }) => path === recalls[0]!.path))
      expect(moduleLines.filter((line) => !text.includes(line))).toEqual([])
    expect(wasArchiveWritten).toBe(false)
  },
)
