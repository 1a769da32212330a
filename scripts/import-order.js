// Fails if a directory of src/ imports from its own layer or a higher one, or if core imports a package.
import { readdirSync, readFileSync } from 'node:fs'
import { dirname, join, sep } from 'node:path'

const LAYERS = [
  ['cli'],
  ['doctor', 'launcher'],
  ['dsh', 'proxy'],
  ['http'],
  ['compactor'],
  ['formats', 'recovery', 'summary'],
  ['limits'],
  ['rejections', 'config', 'runtime', 'html'],
  ['core'],
]
const getDirectory = (path) => path.split(sep)[0]
const getLayerIndex = (path) => LAYERS.findIndex((layer) => layer.includes(getDirectory(path)))

function isAllowed(file, specifier) {
  if (getLayerIndex(file) < 0) return false
  if (!specifier.startsWith('.')) return getDirectory(file) !== 'core'
  if (specifier.endsWith('/package.json')) return true
  const target = join(dirname(file), specifier)
  return getDirectory(target) === getDirectory(file) || getLayerIndex(target) > getLayerIndex(file)
}

for (const file of readdirSync('src', { recursive: true })) {
  if (!file.endsWith('.ts') || file === 'index.ts') continue
  const source = readFileSync(join('src', file), 'utf8')
  for (const [, specifier] of source.matchAll(
    /(?:^(?:import|export|\}) [^'\n]*from |^import |\bimport\()'([^']+)'/gm,
  )) {
    if (isAllowed(file, specifier)) continue
    const order = LAYERS.map((layer) => layer.join(', ')).join(' > ')
    console.error(`src/${file} may not import ${specifier}: the layer order is ${order}`)
    process.exitCode = 1
  }
}
