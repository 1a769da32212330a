// Fits the history before each assistant message of each session, and prints the mean time.
import { readFileSync } from 'node:fs'
import { METHODS } from './methods.js'

const { method, libraryUrl, sessionsPath, settings } = JSON.parse(process.argv[2])
const createFitter = await METHODS[method](libraryUrl)
let totalMs = 0
let stepCount = 0
for (const session of JSON.parse(readFileSync(sessionsPath, 'utf8'))) {
  const fit = createFitter(settings)
  for (const [index, { role }] of session.messages.entries()) {
    if (role !== 'assistant' || index === 0) continue
    const request = { ...session, messages: session.messages.slice(0, index) }
    const startTime = performance.now()
    await fit(request)
    totalMs += performance.now() - startTime
    stepCount++
  }
}
console.log(JSON.stringify({ stepMs: totalMs / stepCount, stepCount }))
