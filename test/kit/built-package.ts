// The product as built from the current sources, in cache directories: dist/ may be rebuilt while tests run.
import { execFile } from 'node:child_process'
import { hash } from 'node:crypto'
import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { mkdir, mkdtemp, rename, rm, stat, symlink, writeFile } from 'node:fs/promises'
import { dirname, join, relative } from 'node:path'
import { pathToFileURL } from 'node:url'
import { promisify } from 'node:util'
import { build } from 'esbuild'
import { BUNDLE_OPTIONS } from '../../scripts/bundle-options.js'
import { CHECKOUT, getHostDirectory } from './dsh-host.ts'

const CACHE_DIRECTORY = join(CHECKOUT, 'node_modules/.cache/plimsoll')
const CACHE_MAX_AGE_MS = 86_400_000
/** What `npm pack` needs besides src/. */
const BUILD_INPUTS = [
  'package.json',
  'cordis.patch.yml',
  'tsconfig.json',
  'tsconfig.build.json',
  'scripts/build.js',
  'scripts/bundle-options.js',
]

type FileEntry = [path: string, text: string]

const readCheckoutFile = (path: string): FileEntry => [path, readFileSync(join(CHECKOUT, path), 'utf8')]

async function evictExpiredDirectories(): Promise<void> {
  for (const name of readdirSync(CACHE_DIRECTORY)) {
    const path = join(CACHE_DIRECTORY, name)
    const stats = await stat(path).catch(() => undefined)
    if (stats && Date.now() - stats.mtimeMs > CACHE_MAX_AGE_MS) await rm(path, { recursive: true, force: true })
  }
}

/**
 * Returns a directory that holds `files` and the output of `finalize`, cached by `key` and the files' content.
 * Concurrent test files may both build it; the first rename wins.
 */
async function getCachedDirectory(
  key: string,
  files: FileEntry[],
  finalize: (directory: string) => Promise<unknown>,
): Promise<string> {
  const directory = join(CACHE_DIRECTORY, hash('sha256', JSON.stringify([key, files])).slice(0, 16))
  if (existsSync(directory)) return directory
  await mkdir(CACHE_DIRECTORY, { recursive: true })
  await evictExpiredDirectories()
  const stagingDirectory = await mkdtemp(`${directory}-`)
  try {
    for (const [path, text] of files) {
      await mkdir(dirname(join(stagingDirectory, path)), { recursive: true })
      await writeFile(join(stagingDirectory, path), text)
    }
    await finalize(stagingDirectory)
    await rename(stagingDirectory, directory)
  } catch (error) {
    await rm(stagingDirectory, { recursive: true })
    if (!existsSync(directory)) throw error
  }
  return directory
}

async function buildAndImport(hostDirectory: string): Promise<any> {
  const { outputFiles } = await build({
    ...BUNDLE_OPTIONS,
    entryPoints: [join(CHECKOUT, 'src/index.ts')],
    outdir: join(CHECKOUT, 'dist'),
    write: false,
  })
  const files = outputFiles.map(({ path, text }): FileEntry => [relative(CHECKOUT, path), text])
  const directory = await getCachedDirectory(
    hostDirectory,
    [...files, readCheckoutFile('package.json')],
    async (root) => {
      await mkdir(join(root, 'node_modules'))
      await symlink(
        join(hostDirectory, 'node_modules/@deepseek-ai'),
        join(root, 'node_modules/@deepseek-ai'),
        'junction',
      )
    },
  )
  return import(pathToFileURL(join(directory, 'dist/index.js')).href)
}

const modulesByHost = new Map<string, Promise<any>>()

/** Imports the package's main module from a directory where `@deepseek-ai/*` resolves to the host's own copies. */
export function importPlimsoll(hostDirectory: string = getHostDirectory()): Promise<any> {
  return modulesByHost.getOrInsertComputed(hostDirectory, buildAndImport)
}

/** Returns the path of the tarball that `npm pack` makes. */
export async function packTarball(): Promise<string> {
  const sourcePaths = readdirSync(join(CHECKOUT, 'src'), { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => relative(CHECKOUT, join(entry.parentPath, entry.name)))
  const files = [...BUILD_INPUTS, ...sourcePaths].map(readCheckoutFile)
  const directory = await getCachedDirectory('tarball', files, (cwd) =>
    promisify(execFile)('npm', ['pack'], { cwd }).catch((error) => {
      throw new Error(`npm pack failed:\n${error.stdout}${error.stderr}`)
    }),
  )
  const tarballName = readdirSync(directory).find((name) => name.endsWith('.tgz'))!
  return join(directory, tarballName)
}
