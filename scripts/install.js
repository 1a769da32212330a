// Usage: node scripts/install.js DIRECTORY...
// Installs each directory's pinned dependencies, unless they are up to date: a DSH wheel if the directory has a
// requirements.txt, otherwise the packages of its package-lock.json. It runs before `npm ci`, so it imports no package.
import { execSync } from 'node:child_process'
import { existsSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { installDshWheel } from './dsh-wheel.js'

const getModifiedTime = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0

function installDirectory(directory) {
  const hasWheel = existsSync(join(directory, 'requirements.txt'))
  const manifestPath = join(directory, hasWheel ? 'requirements.txt' : 'package-lock.json')
  const stampPath = join(directory, 'node_modules', hasWheel ? '.unpacked' : '.package-lock.json')
  if (getModifiedTime(stampPath) >= getModifiedTime(manifestPath)) return
  console.error(`Installing the packages of ${manifestPath}`)
  if (hasWheel) {
    installDshWheel(directory)
    writeFileSync(stampPath, '')
  } else execSync('npm ci --include=dev --loglevel=error', { cwd: directory, stdio: ['ignore', 'ignore', 'inherit'] })
}

try {
  process.argv.slice(2).forEach(installDirectory)
} catch (error) {
  console.error(error.message)
  process.exitCode = 1
}
