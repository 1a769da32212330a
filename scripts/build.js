// Writes dist/: the bundles of the library and the CLI, and the library's type declarations.
import { execSync } from 'node:child_process'
import { globSync, rmSync } from 'node:fs'
import { resolve } from 'node:path'
import { build } from 'esbuild'
import { BUNDLE_OPTIONS } from './bundle-options.js'

rmSync('dist', { recursive: true, force: true })
// Code splitting loads a command or the plugin only when it runs. One build for both entry points would split the
// library into twenty chunks, which load more slowly.
for (const entryPoints of [{ index: 'src/index.ts' }, { cli: 'src/cli/main.ts' }])
  await build({ ...BUNDLE_OPTIONS, entryPoints, outdir: 'dist' })
execSync('tsc -p tsconfig.build.json', { stdio: 'inherit' })

// tsc emits a declaration for every module. Keep only those that the public types import.
const fileListing = execSync('tsc --ignoreConfig --listFilesOnly --module nodenext dist/types/index.d.ts', {
  encoding: 'utf8',
})
const importedFiles = new Set(fileListing.split(/\r?\n/).map((file) => resolve(file)))
for (const file of globSync('dist/types/**/*.d.ts')) if (!importedFiles.has(resolve(file))) rmSync(file)
