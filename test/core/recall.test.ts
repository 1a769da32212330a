import { expect, test } from 'vitest'
import { createSyntheticMessage } from '../../src/core/parts.ts'
import { searchParts } from '../../src/core/recall/search.ts'

const createParts = (texts: readonly string[]) => texts.map((text) => createSyntheticMessage('user', text).parts[0]!)
const search = (texts: readonly string[], query: string) =>
  searchParts(createParts(texts), query).map(({ part }) => part.text)

test.each(['NFC', 'NFD'])('a query in %s finds composed and decomposed text', (form) => {
  const texts = ['NFC', 'NFD'].map((textForm) => 'see Résumé.md'.normalize(textForm))
  expect(search(texts, 'résumé'.normalize(form)).toSorted()).toEqual(texts.toSorted())
})

test('the number of texts examined for a common word does not grow with the history', () => {
  function countTextReads(textCount: number): number {
    let readCount = 0
    const parts = createParts(Array(textCount).fill('the other one, then the last')).map((part) => ({
      ...part,
      get text() {
        readCount += 1
        return part.text
      },
    }))
    searchParts(parts, 'absent')
    readCount = 0
    searchParts(parts, 'the')
    return readCount
  }
  expect(countTextReads(5000)).toBe(countTextReads(1000))
})

test('an old file is listed although its base name is common', () => {
  const texts = ['lib/old/index.ts', ...Array(5000).fill('index.ts and src/index.ts')]
  expect(search(texts, 'index.ts').slice(0, 3)).toContain('lib/old/index.ts')
})
