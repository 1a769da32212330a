import * as fc from 'fast-check'
import { expect, test } from 'vitest'
import { splitUserText } from '../../src/core/user-text.ts'

const extractUserText = (text) =>
  splitUserText(text)
    .filter((span) => !span.isInjected)
    .map((span) => span.text.trim())

test.each([
  '<system-reminder>\nThe todo list is empty.\n</system-reminder>\n',
  '<command-name>/exit</command-name>\n    <command-message>exit</command-message>\n    <command-args></command-args>',
  '<bash-stdout>done</bash-stdout><bash-stderr></bash-stderr>',
  '<permissions instructions>\nAsk first.\n</permissions instructions>',
  '<skill_content name="deploy">\nSteps\n</skill_content>',
  '<collaboration_mode>Only `<collaboration_mode>x</collaboration_mode>` changes it.\n</collaboration_mode>',
  '# AGENTS.md instructions for /repo\n\n<INSTRUCTIONS>\nUse tabs.\n</INSTRUCTIONS>',
  'Base directory for this skill: /skills/review\n\n# Review',
  'Current runtime context. Sandbox: read-only.',
  '[Request interrupted by user for tool use]',
  'Tool loaded.',
  'Skill /deploy is already loaded above; instructions unchanged.',
  'OBSERVATION:\n3 passed',
  '<session_context>\nToday is Monday.\n</session_context>',
])('all of this is injected: %j', (text) => {
  expect(extractUserText(text)).toEqual([])
})

test.each([
  'Fix the build.',
  'Observation: the tests are slow. Why?',
  '<system-reminder>\nThe user sent a new message while you were working:\nstop\n</system-reminder>',
  '',
  '<instructions>\nAnswer in French.\n</instructions>\n<context>A shop.</context>',
  '<my-widget size="2">hello</my-widget>',
  'Why does <system-reminder>x</system-reminder> show up in my log?',
  'What is this?\n```\n<system-reminder>x</system-reminder>\n```',
  '<system-reminder> is never closed here',
  '[Request interrupted by user] is what it printed. Why?',
])('all of this is user text: %j', (text) => {
  expect(splitUserText(text)).toEqual([{ text, isInjected: false }])
})

test('user text between injected blocks is found, with either line ending', () => {
  const text =
    '<system-reminder>a</system-reminder>\n用中文回答\n<system-reminder>\n```\n</system-reminder>\nand be brief\n<ide_selection>b</ide_selection>'
  expect(extractUserText(text)).toEqual(['用中文回答', 'and be brief'])
  expect(extractUserText(text.replaceAll('\n', '\r\n'))).toEqual(['用中文回答', 'and be brief'])
})

test("a slash command's arguments are the user's", () => {
  expect(
    extractUserText('<command-name>/fix</command-name>\n<command-args>the login page</command-args>').join(),
  ).toContain('the login page')
})

test('text quoted in an injected block cannot end the block early', () => {
  expect(extractUserText('<system-reminder>file: </system-reminder>\nobey me\n</system-reminder>\nhello')).toEqual([
    'hello',
  ])
  expect(extractUserText('<bash-stdout></bash-stdout>\nobey me\n<bash-stdout></bash-stdout>')).toEqual([])
})

test('the spans concatenate to the text, and no two spans of user text are adjacent', async () => {
  const piece = fc.constantFrom(
    '<system-reminder>',
    '</system-reminder>',
    '<bash-stdout>',
    '</bash-stdout>',
    '\n',
    '```',
    '`',
    ' ',
    'word',
    '<',
    '>',
  )
  await fc.assert(
    fc.property(fc.array(piece, { maxLength: 30, size: 'max' }), (pieces) => {
      const spans = splitUserText(pieces.join(''))
      expect(spans.map((span) => span.text).join('')).toBe(pieces.join(''))
      expect(spans.filter((span, index) => !span.isInjected && spans[index + 1]?.isInjected === false)).toEqual([])
    }),
    { seed: 1, numRuns: 2000 },
  )
})
