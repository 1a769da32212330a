import { readdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { resolvePolicy } from '../../src/config/policy.ts'
import { LimitResolver } from '../../src/limits/limit-resolver.ts'
import { formatRouteName, ScopeRegistry } from '../../src/limits/scope.ts'
import { getLimitsDirectory } from '../../src/limits/store.ts'

const DAY_MS = 86_400_000
const createMessageLimit = (value, source = 'tested') => ({ fact: 'messages', value, source })
/** Each call stands for a new process. */
const openScope = (options = {}, route = 'route', key = 'key') => new ScopeRegistry(options).get(route, key)

test('two processes that store different limits of one scope lose neither', () => {
  const [first, second] = [openScope(), openScope()]
  first.getLimit('bytes')
  second.storeLimit({ fact: 'bytes', value: 5000, source: 'stated' })
  first.storeLimit(createMessageLimit(50))
  expect([openScope().getLimit('messages').value, openScope().getLimit('bytes').value]).toEqual([50, 5000])
  expect([openScope({}, 'other').getLimit('bytes'), openScope({}, 'route', 'other').getLimit('bytes')]).toEqual([
    undefined,
    undefined,
  ])
})

test.each([
  ['guessed', 900_000],
  ['tested', 900_000],
  ['stated', 30 * DAY_MS],
])('a %s limit expires after %i ms', (source, lifetimeMs) => {
  let now = Date.now()
  const scope = openScope({ now: () => now })
  scope.storeLimit(createMessageLimit(50, source))
  now += lifetimeMs - 1
  expect(scope.getLimit('messages').value).toBe(50)
  now += 1
  expect(scope.getLimit('messages')).toBeUndefined()
})

test.each(['', '{"version":1', 'null', '{"version":1,"route":"route","fact":"messages","value":-1}'])(
  'a file damaged to %j is ignored and replaced',
  (text) => {
    openScope().storeLimit(createMessageLimit(50))
    writeFileSync(join(getLimitsDirectory(), readdirSync(getLimitsDirectory())[0]), text)
    const scope = openScope()
    expect(scope.getLimit('messages')).toBeUndefined()
    scope.storeLimit(createMessageLimit(60))
    expect(openScope().getLimit('messages').value).toBe(60)
  },
)

test('a limit that cannot be written applies from memory', () => {
  writeFileSync(getLimitsDirectory(), 'a file at the path of the directory')
  const scope = openScope()
  scope.storeLimit(createMessageLimit(50))
  expect(scope.getLimit('messages').value).toBe(50)
})

test('correcting an inferred limit does not postpone its revalidation', () => {
  let now = Date.now()
  const scope = openScope({ now: () => now })
  scope.storeLimit(createMessageLimit(50))
  now += 600_000
  scope.storeLimit(createMessageLimit(40))
  now += 300_000
  expect([scope.getLimit('messages'), scope.getExpiredLimits()]).toMatchObject([undefined, [{ value: 40 }]])
})

test('a quota is not stored', () => {
  const scope = openScope()
  scope.setQuota('tokens', 6000)
  expect([scope.getQuota('tokens'), openScope().getQuota('tokens')]).toEqual([6000, undefined])
})

test('a route name contains no credentials', () => {
  const name = formatRouteName(new URL('https://user:secret@host.example:8443/sk-secret/v1/?key=secret'), 'm')
  expect(name).toMatch(/^host\.example:8443\/~[\da-f]{8}\/v1\/m$/)
})

const serverLimit = (kind) => ({ getServerLimit: () => ({ kind, tokens: 50_000, server: 'vLLM' }) })

test.each([
  [{}, {}, undefined, 'tokens', undefined],
  [{}, {}, undefined, 'messages', { value: 1600, source: 'default' }],
  [{ maxBytes: 9000 }, {}, undefined, 'bytes', { value: 9000, source: 'settings' }],
  [{ contextWindow: 80_000 }, serverLimit('window'), undefined, 'tokens', { value: 79_000, source: 'settings' }],
  [{}, { hostWindow: 30_000 }, undefined, 'tokens', { value: 29_000, source: 'host' }],
  [{}, { hostWindow: 90_000, ...serverLimit('window') }, undefined, 'tokens', { value: 49_000, source: 'server' }],
  [{}, serverLimit('input'), undefined, 'tokens', { value: 50_000, source: 'server' }],
  [
    { contextWindow: 80_000 },
    {},
    { fact: 'window', value: 20_000, source: 'stated' },
    'tokens',
    { value: 19_000, source: 'stated' },
  ],
  [{}, {}, createMessageLimit(50), 'messages', { value: 50, source: 'inferred' }],
  [{}, {}, createMessageLimit(50, 'probed'), 'messages', { value: 50, source: 'probed' }],
])(
  'settings %j, options %j and the stored limit %j resolve %s to %j',
  (settings, options, stored, measure, expected) => {
    const scope = openScope()
    if (stored) scope.storeLimit(stored)
    const policy = resolvePolicy(settings, undefined, 'model')
    const resolved = new LimitResolver({ scope, policy, outputTokens: 1000, ...options }).resolveLimit(measure)
    expect(resolved && { value: resolved.value, source: resolved.source }).toEqual(expected)
  },
)
