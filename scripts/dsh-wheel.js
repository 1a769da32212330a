// DSH's makers publish 0.2 as one executable inside a Python wheel. Python is needed only to download it.
import { execFileSync, spawnSync } from 'node:child_process'
import { cpSync, globSync, mkdtempDisposableSync, readdirSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'

const PYTHON_COMMANDS = ['python3', 'python']

/** Returns the path of the DSH executable in `hostDirectory`. Its name includes the platform. */
export function findDshExecutable(hostDirectory) {
  const runtimeDirectory = resolve(hostDirectory, 'wheel/deepseek_harness_runtime/runtime')
  const name = readdirSync(runtimeDirectory).find((name) => /^deepseek-.*-(x64|arm64)(\.exe)?$/.test(name))
  return join(runtimeDirectory, name)
}

function findPythonWithPip() {
  const command = PYTHON_COMMANDS.find((command) => spawnSync(command, ['-m', 'pip', '--version']).status === 0)
  if (command) return command
  throw new Error(
    `Python with pip was not found on PATH (tried ${PYTHON_COMMANDS.join(' and ')}). DeepSeek Harness is published ` +
      'as a Python wheel, which the demo and the tests install with pip. Install Python 3.15 and run the command again.',
  )
}

/** Only code inside the executable can read its virtual file system, so the unpacker runs as a DSH plugin. */
function unpackExecutable(executable, outputDirectory) {
  using home = mkdtempDisposableSync(join(tmpdir(), 'plimsoll-unpack-'))
  const unpacker = { id: 'unpacker', name: join(import.meta.dirname, 'dsh-unpacker.js'), config: { outputDirectory } }
  const disabledRows = ['headless-startup', 'headless-runner'].map((id) => ({ id, disabled: true }))
  writeFileSync(join(home.path, 'cordis.patch.yml'), JSON.stringify([...disabledRows, { insert: [unpacker] }]))
  const env = { DSH_HOME: home.path, HOME: home.path, DSH_TELEMETRY_DISABLED: '1' }
  execFileSync(executable, ['headless'], { cwd: home.path, env, stdio: 'inherit', timeout: 600_000 })
}

/** The executable nests this package where the web profile cannot resolve it, and the web page then does not load. */
function hoistDirectoryPicker(packagesDirectory) {
  const name = '@deepseek-ai/dsh-host-directory-picker'
  const [nestedPath] = globSync(`@deepseek-ai/dsh/node_modules/*/*-browse/node_modules/${name}`, {
    cwd: packagesDirectory,
  })
  cpSync(join(packagesDirectory, nestedPath), join(packagesDirectory, name), { recursive: true })
}

/** Installs the wheel of `hostDirectory`/requirements.txt in wheel/, and unpacks its packages to node_modules/. */
export function installDshWheel(hostDirectory) {
  const python = findPythonWithPip()
  const wheelDirectory = resolve(hostDirectory, 'wheel')
  const packagesDirectory = resolve(hostDirectory, 'node_modules')
  for (const directory of [wheelDirectory, packagesDirectory]) rmSync(directory, { recursive: true, force: true })
  const pipOptions = ['--quiet', '--no-deps', '--no-compile', '--root-user-action=ignore', '--target', wheelDirectory]
  const requirementsPath = join(hostDirectory, 'requirements.txt')
  execFileSync(python, ['-m', 'pip', 'install', ...pipOptions, '--requirement', requirementsPath], { stdio: 'inherit' })
  unpackExecutable(findDshExecutable(hostDirectory), packagesDirectory)
  hoistDirectoryPicker(packagesDirectory)
}
