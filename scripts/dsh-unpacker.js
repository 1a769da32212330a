// A DSH plugin that copies the packages embedded in DSH's executable to `outputDirectory`, and then exits.
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'

const EMBEDDED_PACKAGES = '/snapshot/node/node_modules'

export function apply(_context, { outputDirectory }) {
  // The virtual file system supports neither cpSync nor a recursive listing.
  const pendingDirectories = ['.']
  for (const directory of pendingDirectories) {
    mkdirSync(join(outputDirectory, directory))
    for (const name of readdirSync(join(EMBEDDED_PACKAGES, directory))) {
      const relativePath = join(directory, name)
      const sourcePath = join(EMBEDDED_PACKAGES, relativePath)
      if (statSync(sourcePath).isDirectory()) pendingDirectories.push(relativePath)
      else writeFileSync(join(outputDirectory, relativePath), readFileSync(sourcePath))
    }
  }
  process.exit(0)
}
