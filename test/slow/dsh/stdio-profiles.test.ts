// The profiles that serve JSON-RPC on standard output, with DSH's default provider. Any other output there fails them.
import { expect, test } from 'vitest'
import { addReasoning, createDshFixture, createOpaqueMessageCap } from '../../kit/dsh-fixture.ts'
import { createRpcClient } from '../../kit/dsh-rpc.ts'
import { createReadReply, createTurnScript } from '../../kit/workload.ts'

const STEP_COUNT = 50
const PROMPT = [{ type: 'text', text: 'Check the source.' }]

async function runSdkTurn(call, cwd) {
  const sessionId = 'sdk-session'
  await call('initialize', { cwd, provider: 'deepseek-official', model: 'deepseek-flash' })
  await call('session/prompt', { sessionId, contentBlocks: PROMPT })
  await call('session/wait', { sessionId })
}

async function runAcpTurn(call, cwd) {
  await call('initialize', { protocolVersion: 1, clientCapabilities: {} })
  const { sessionId } = await call('session/new', { cwd, mcpServers: [] })
  expect(await call('session/prompt', { sessionId, prompt: PROMPT })).toMatchObject({ stopReason: 'end_turn' })
}

const createReadStep = () => createReadReply(20)
/** The minimal profile has no `read` tool. */
const createBashStep = (index) => ({ calls: [{ name: 'bash', arguments: { command: `seq ${index} ${index + 200}` } }] })

test.for([
  { profile: 'sdk', runTurn: runSdkTurn, createStep: createReadStep },
  { profile: 'sdk-minimal', runTurn: runSdkTurn, createStep: createBashStep },
  { profile: 'acp', runTurn: runAcpTurn, createStep: createReadStep },
])('$profile: a long turn finishes behind an undeclared message cap', async ({ profile, runTurn, createStep }) => {
  const { gateway, home } = await createDshFixture('deepseek', {
    caps: [createOpaqueMessageCap(60)],
    script: addReasoning(createTurnScript(STEP_COUNT, createStep)),
  })
  await home.addPlimsoll(profile)
  const dsh = home.spawn(['--profile', profile])
  await runTurn(createRpcClient(dsh), home.workspace)
  await dsh.stop()

  expect(gateway.listAccepted('step')).toHaveLength(STEP_COUNT + 1)
  expect(gateway.listRejected('step').length).toBeLessThanOrEqual(2)
  expect(dsh.getStderr()).not.toMatch(/plimsoll: .*(fail|error)/i)
})
