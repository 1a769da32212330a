// The fixture is a file that release 0.1.0 wrote. Do not change it: every later release must load all its fields.
import { cpSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { ScopeRegistry } from '../../src/limits/scope.ts'

test('a learned limit of format version 1 is loaded with all its fields, and is revalidated later', () => {
  const file = new URL('limit-1.json', import.meta.url)
  cpSync(file, join(process.env.PLIMSOLL_HOME, 'limits', '54c18d3e1bdd292a.messages.json'))
  const expected = JSON.parse(readFileSync(file, 'utf8'))
  const openScope = (time) => new ScopeRegistry({ now: () => Date.parse(time) }).get(expected.route, 'any key')
  expect(openScope('2027-01-05T12:10Z').getLimit('messages')).toEqual(expected)
  expect(openScope('2027-01-06').getExpiredLimits()).toEqual([expected])
})
