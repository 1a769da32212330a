// Two sessions fail under stock DeepSeek Harness. After one `dsh plugin add`, the same two sessions finish.
// Exits with 1 if a session does not fail under stock DSH, or does not finish with Plimsoll.
import { styleText } from 'node:util'
import { packTarball } from '../test/kit/built-package.ts'
import { createDshHome } from '../test/kit/dsh-cli.ts'
import { runHeadlessTask } from '../test/kit/dsh-headless.ts'
import { countCompactions } from '../test/kit/dsh-log.ts'
import { startGateway } from '../test/kit/gateway.ts'
import {
  configureFailure,
  REPORTED_FAILURES,
  type ReportedFailure,
  runScriptedTurn,
  type ScriptedTurn,
} from '../test/kit/reported-failures.ts'
import { formatCommand, formatError, formatTurnStatistics } from './format.ts'

const gateway = await startGateway()
const home = createDshHome(gateway)
const sessionIds = new Map<ReportedFailure, string>()
process.once('SIGINT', () => home.remove().finally(() => process.exit(130)))

/** Runs one `dsh headless` command in the session of `failure`, and prints it with its result. */
async function runAndPrintTurn(failure: ReportedFailure, turn: ScriptedTurn): Promise<{ finished: boolean }> {
  const sessionId = sessionIds.get(failure)
  console.log(`  ${styleText('dim', formatCommand(turn.prompt, sessionId))}`)
  const previousEventCount = sessionId ? home.readEvents(sessionId).length : 0
  const result = await runScriptedTurn(turn, gateway, (prompt) => runHeadlessTask(home, prompt, sessionId))
  sessionIds.set(failure, result.sessionId)
  const finished = result.code === 0
  const status = finished ? styleText('green', '✓ finished') : `${styleText('red', '✗')} ${formatError(result.stderr)}`
  const compactions = countCompactions(home.readEvents(result.sessionId).slice(previousEventCount))
  console.log(`    ${status}\n      ${formatTurnStatistics(gateway, compactions)}`)
  return { finished }
}

try {
  console.log(`Running the real DeepSeek Harness (DSH) ${home.installation.version}. Only the model is scripted.`)
  console.log(styleText('bold', '\n1. Stock DSH: two sessions fail, and cannot be continued'))
  for (const failure of REPORTED_FAILURES) {
    console.log(`\n${failure.name}: ${failure.description}.`)
    configureFailure(failure, home, gateway)
    for (const turn of failure.turns) await runAndPrintTurn(failure, turn)
    if ((await runAndPrintTurn(failure, failure.nextTurn)).finished) process.exitCode = 1
  }

  console.log(styleText('bold', '\n2. Add Plimsoll, with no configuration\n'))
  const tarballPath = await packTarball()
  console.log(`  ${styleText('dim', '$ dsh plugin --profile headless add ./plimsoll.tgz')}`)
  await home.addPlimsoll('headless', tarballPath)
  console.log(`    ${styleText('green', '✓ installed')}`)

  console.log(styleText('bold', '\n3. The same two sessions, with the command that has just failed'))
  for (const failure of REPORTED_FAILURES) {
    console.log(`\n${failure.name}`)
    configureFailure(failure, home, gateway)
    if (!(await runAndPrintTurn(failure, failure.nextTurn)).finished) process.exitCode = 1
  }
} finally {
  await home.remove()
  await gateway.close()
}
