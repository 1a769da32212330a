import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { expect, test } from 'vitest'
import { CHECKOUT } from '../../kit/dsh-host.ts'

test('the demo shows both reported failures in headless, and both sessions finishing with no rejection', async () => {
  const { stdout } = await promisify(execFile)(process.execPath, ['demo/main.ts'], { cwd: CHECKOUT })
  const [stockOutput, plimsollOutput] = stdout.split('dsh plugin --profile headless add')
  expect(stockOutput.match(/✗ dsh: INVALID_REQUEST/g)).toHaveLength(2)
  expect(stockOutput.match(/✗ dsh: CONTEXT_WINDOW_EXCEEDED/g)).toHaveLength(2)
  expect(stockOutput, 'stock DSH loops').toMatch(/compactions \([2-9]\d failed\)/)
  expect(plimsollOutput.match(/ 0 rejected requests, [12] compactions?;/g)).toHaveLength(2)
})
