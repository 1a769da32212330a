// One run on the real DSH executable. The full matrix is in test/slow/dsh.
import { expect, test } from 'vitest'
import {
  createDshFixture,
  createOpaqueMessageCap,
  createTenMessageSteps,
  expectCleanFolds,
  MILLION_TOKEN_ROUTE,
} from '../kit/dsh-fixture.ts'
import { runHeadlessTask } from '../kit/dsh-headless.ts'

test('a session that failed at an undeclared cap under stock DSH finishes a long turn after `dsh plugin add`', async () => {
  const { gateway, home } = await createDshFixture(MILLION_TOKEN_ROUTE, {
    caps: [createOpaqueMessageCap(80)],
    script: createTenMessageSteps(20),
  })
  const { code, sessionId } = await runHeadlessTask(home, 'Check the source.')
  expect(code).toBe(1)

  await home.addPlimsoll('headless')
  gateway.requests.length = 0
  gateway.options.script = createTenMessageSteps(25)
  expect(await runHeadlessTask(home, 'Continue.', sessionId)).toMatchObject({ code: 0 })
  expect(gateway.listAccepted('step')).toHaveLength(26)
  expect(gateway.listRejected('step').length).toBeLessThanOrEqual(2)
  expect(gateway.last.step.body.tools.map((tool) => tool.function.name)).toEqual(
    expect.arrayContaining(['read', 'recall']),
  )
  expectCleanFolds(home, sessionId)
})
