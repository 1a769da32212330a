// Fits one request from JSON text to JSON text. With `shouldRepeat`, a new compactor then fits it again, in optimized code.
import { readFileSync } from 'node:fs'
import { METHODS } from './methods.js'

const { method, libraryUrl, bodyPath, settings, shouldRepeat } = JSON.parse(process.argv[2])
const json = readFileSync(bodyPath, 'utf8')
const loadStartTime = performance.now()
const createFitter = await METHODS[method](libraryUrl)
const loadMs = performance.now() - loadStartTime

async function measureFit() {
  const startTime = performance.now()
  const fittedBody = await createFitter(settings)(JSON.parse(json))
  const outputLength = JSON.stringify(fittedBody ?? null).length
  return { fitMs: performance.now() - startTime, outputLength, irreducibleCount: fittedBody ? 0 : 1 }
}

const metrics = await measureFit()
const repeatedFitMs = shouldRepeat ? (await measureFit()).fitMs : undefined
console.log(JSON.stringify({ ...metrics, loadAndFitMs: loadMs + metrics.fitMs, repeatedFitMs }))
