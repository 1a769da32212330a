import { assert, expect, test } from 'vitest'
import { DRIVERS, type AgentName } from './drivers.ts'
import { createSession, SUMMARY_TEXT } from './session.ts'

const CONTEXT_WINDOW = 60_000

test.each(Object.keys(DRIVERS) as AgentName[])(
  "%s compacts a history that has outgrown the provider's window, and then continues without the proxy",
  { timeout: 900_000 },
  async (name) => {
    await using session = await createSession(name, { caps: [{ measure: 'tokens', limit: CONTEXT_WINDOW }] })
    const { driver, gateway, steps } = session
    const runFlags = ['--context-window', `${CONTEXT_WINDOW}`]
    async function runTurn(...args: Parameters<typeof session.runTurn>) {
      const { status, stdout, stderr } = await session.runTurn(...args)
      assert.equal(status, 0, stdout + stderr)
    }

    await runTurn('Review the modules.', {
      runFlags,
      *script() {
        // pi and opencode cut each result to 2,000 characters in a summary request, so it takes many to overflow.
        for (let step = 0; step < 28; step++)
          yield Array.from({ length: 5 }, (_, index) => session.readModule(5 * step + index, 40))
      },
    })
    // An agent that has no command for it compacts when its last reported usage is near its window.
    if (!driver.compactPrompt) session.setContextWindow(Math.floor(steps.at(-1)!.load.tokens))
    await runTurn(driver.compactPrompt ?? 'Continue.', { runFlags })
    session.setContextWindow(1_000_000)
    await runTurn('Finish the review.', {})

    expect(gateway.listRejected()).toEqual([])
    expect(JSON.stringify(steps.at(-1)!.body)).toContain('Finish the review.')
    expect(JSON.stringify(steps.at(-1)!.body)).toContain(SUMMARY_TEXT)
  },
)
