// Workloads for a scripted model: rounds of `read` calls on generated files.
import type { Reply, Script } from './gateway-script.ts'

const WORDS = 'order stock price total count index value state queue batch range limit table field store'.split(' ')

/** Generates one line of source code, of about 50 characters and 15 tokens. */
function generateLine(number: number): string {
  const pickWord = (salt: number) => WORDS[(Math.imul(number + salt, 2_654_435_761) >>> (salt + 8)) % WORDS.length]
  return `const ${pickWord(1)} = update(${pickWord(2)}, ${pickWord(3)}, ${number}) // ${pickWord(4)}`
}

export const generateSourceLines = (count: number, first: number = 1): string =>
  Array.from({ length: count }, (_, index) => generateLine(first + index)).join('\n')

/** Generates source code of exactly `characterCount` characters. */
export const generateSourceText = (characterCount: number): string =>
  generateSourceLines(Math.ceil(characterCount / 40)).slice(0, characterCount)

export const SOURCE_FILE = { name: 'source.txt', lines: 2000 }

let readCount = 0

/** Creates a reply with parallel reads. Their arguments differ, because DSH warns a model that repeats a call. */
export const createReadReply = (lines: number, parallel: number = 1): Reply => ({
  calls: Array.from({ length: parallel }, () => ({
    name: 'read',
    arguments: { file_path: SOURCE_FILE.name, offset: 1 + ((++readCount * 7919) % 1000), limit: lines },
  })),
})

/** Creates a script that gives `rounds` replies from `createReply` in each turn, and then ends the turn. */
export function createTurnScript(rounds: number, createReply: (index: number) => Reply): Script {
  let replyCount = 0
  return () => {
    if (replyCount < rounds) return createReply(replyCount++)
    replyCount = 0
    return 'Done.'
  }
}
