import { defineConfig } from 'vitest/config'

/** Each runs large third-party programs, so it has its own npm script: `test:<name>`. */
const SLOW_PROJECTS = ['dsh', 'agents', 'servers']

export default defineConfig({
  test: {
    setupFiles: ['test/kit/temporary-home.ts'],
    // The default leaves one core idle, which is half of a two-core machine.
    maxWorkers: '100%',
    testTimeout: 180_000,
    hookTimeout: 180_000,
    // DSH's packages must load once, by Node itself, or the host's `instanceof` checks fail.
    server: { deps: { external: [/\/hosts\//, /\/dist\//] } },
    projects: [
      { extends: true, test: { name: 'default', include: ['test/**/*.test.ts'], exclude: ['test/slow/**'] } },
      ...SLOW_PROJECTS.map((name) => ({
        extends: true as const,
        // These programs have their own timers and random ids, so no two runs are the same.
        test: { name, include: [`test/slow/${name}/**/*.test.ts`], testTimeout: 400_000, retry: 1 },
      })),
    ],
  },
})
