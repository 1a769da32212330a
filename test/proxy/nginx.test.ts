import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { delimiter, join } from 'node:path'
import { expect, onTestFinished, test, vi } from 'vitest'
import { getLimitsDirectory, readStoredLimits } from '../../src/limits/store.ts'
import { ADAPTERS, openAdapter, startRawServer, startStrictGateway } from '../http/adapters.ts'
import { createSessionBody } from '../http/histories.ts'

const MAX_BODY_BYTES = 256 * 1024
const NGINX_PATH = [...process.env.PATH.split(delimiter), '/usr/sbin']
  .map((directory) => join(directory, 'nginx'))
  .find(existsSync)

async function startNginx(upstream) {
  const prefix = mkdtempSync(join(tmpdir(), 'plimsoll-nginx-'))
  const { origin, close } = await startRawServer()
  close()
  const temporaryPaths = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (name) => `${name}_temp_path ${name};`,
  )
  writeFileSync(
    join(prefix, 'nginx.conf'),
    `daemon off; master_process off; pid pid; events {}
    http { access_log off; ${temporaryPaths.join(' ')}
      server { listen ${new URL(origin).host}; client_max_body_size ${MAX_BODY_BYTES}; location / { proxy_pass ${upstream}; } } }`,
  )
  const nginx = spawn(NGINX_PATH, ['-p', prefix, '-c', 'nginx.conf', '-e', 'stderr'])
  const closed = once(nginx, 'close')
  let stderr = ''
  nginx.stderr.on('data', (text) => (stderr += text))
  onTestFinished(async () => {
    nginx.kill()
    await closed
    rmSync(prefix, { recursive: true })
  })
  await vi.waitFor(() => fetch(origin), 20_000)
  return { origin, countRejections: () => stderr.split('too large body').length - 1 }
}

test.for(ADAPTERS)("nginx's body limit is learned through the %s, and stored", async (kind, { skip }) => {
  skip(NGINX_PATH === undefined, 'nginx is not installed')
  const gateway = await startStrictGateway()
  const nginx = await startNginx(gateway.origin)
  let adapter = await openAdapter(kind, nginx.origin)
  for (let step = 1; step <= 70; step++) {
    if (step === 50) adapter = await openAdapter(kind, nginx.origin)
    expect(
      (await adapter.postAndRead('chat', createSessionBody('chat', step, { lines: 200, stream: true }))).text,
    ).toContain('Done.')
  }
  expect([1, 2, 3, 4]).toContain(nginx.countRejections())
  const [{ fact, value }] = readStoredLimits(getLimitsDirectory(), Date.now())
  expect([fact, value <= MAX_BODY_BYTES, value > 0.9 * MAX_BODY_BYTES]).toEqual(['bytes', true, true])
})

test.for(ADAPTERS)("a session far over nginx's body limit recovers through the %s", async (kind, { skip }) => {
  skip(NGINX_PATH === undefined, 'nginx is not installed')
  const nginx = await startNginx((await startStrictGateway({ count: (text) => text.length / 4 })).origin)
  const adapter = await openAdapter(kind, nginx.origin)
  expect((await adapter.postAndRead('chat', createSessionBody('chat', 400, { lines: 200 }))).text).toContain('Done.')
  expect(nginx.countRejections()).toBeLessThanOrEqual(6)
})
