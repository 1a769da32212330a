import { expect, test } from 'vitest'
import { createError, createMessages, createOpaqueError, createProvider, listStoredLimits } from './mock-provider.ts'

const createImage = (url) => ({ type: 'image_url', image_url: { url } })
const createInlineImage = (name, size) => createImage(`data:image/png;base64,${name}${'A'.repeat(size)}`)
const createDocument = (name) => ({
  type: 'file',
  file: { file_data: `data:application/pdf;base64,${name}${'A'.repeat(9000)}` },
})
const createUserMessage = (...media) => ({ role: 'user', content: [{ type: 'text', text: 'Look at this.' }, ...media] })
const ANSWER = { role: 'assistant', content: 'Seen.' }

const createScreenshotRound = (id, image) => [
  { role: 'assistant', tool_calls: [{ id, type: 'function', function: { name: 'screenshot', arguments: '{}' } }] },
  { role: 'tool', tool_call_id: id, content: [image] },
]

test.each([
  'image exceeds 50 KB maximum: 60000 bytes > 51200 bytes',
  'At least one of the image dimensions exceed max allowed size: 8000 pixels',
])('an oversized screenshot costs one rejection, and only it is masked: %s', async (message) => {
  const provider = createProvider(({ text }) => (text.includes('HUGE') ? createError(message) : undefined))
  const messages = createMessages(1)
  for (const name of ['FIRST', 'HUGE', 'THIRD', 'FOURTH']) {
    messages.push(
      ...createScreenshotRound(`call_${messages.length}`, createInlineImage(name, name === 'HUGE' ? 60_000 : 9000)),
    )
    expect(await provider.send(messages)).toBe(200)
  }
  expect(provider.listRejected()).toHaveLength(1)
  expect(provider.getLastRequest().text.match(/FIRST|HUGE|THIRD|FOURTH/g)).toEqual(['FIRST', 'THIRD', 'FOURTH'])
})

test('a size limit for requests with many images masks the oldest, not the newest', async () => {
  const message = 'At least one of the image dimensions exceed max allowed size for many-image requests: 2000 pixels'
  const provider = createProvider(({ text }) => (text.match(/SHOT/g)?.length > 4 ? createError(message) : undefined))
  const rounds = [1, 2, 3, 4, 5].flatMap((index) =>
    createScreenshotRound(`call_${index}`, createInlineImage(`SHOT${index}`, 9000)),
  )
  expect(await provider.send([...createMessages(1), ...rounds])).toBe(200)
  expect(provider.getLastRequest().text.match(/SHOT\d/g)).toEqual(['SHOT3', 'SHOT4', 'SHOT5'])
})

test('a PDF page limit masks the oldest documents', async () => {
  const provider = createProvider(({ text }) =>
    text.match(/DOC/g).length > 3 ? createError('A maximum of 100 PDF pages may be provided.') : undefined,
  )
  const messages = []
  for (const index of [1, 2, 3, 4, 5]) {
    messages.push(createUserMessage(createDocument(`DOC${index}`)))
    expect(await provider.send(messages)).toBe(200)
    messages.push(ANSWER)
  }
  expect([provider.getLastRequest().text.match(/DOC\d/g), provider.listRejected().length]).toEqual([
    ['DOC3', 'DOC4', 'DOC5'],
    1,
  ])
})

test.each([
  ['an opaque error', createOpaqueError],
  ['a download error', () => createError('Error while downloading the image.')],
])('an expired image URL behind %s is masked, and stores no limit', async (_, createRejection) => {
  const provider = createProvider(() => undefined)
  const messages = [
    createUserMessage(createImage('https://cdn.example/signed.png')),
    ...createMessages(24, 200).slice(1),
  ]
  await provider.send(messages.slice(0, 19))
  provider.respond = ({ text }) => (text.includes('signed.png') ? createRejection() : undefined)
  expect(await provider.send(messages.slice(0, 21))).toBe(200)
  const rejectionCount = provider.listRejected().length
  expect(await provider.send(messages.slice(0, 23))).toBe(200)
  expect([provider.getLastRequest().messages.length, provider.listRejected().length]).toEqual([23, rejectionCount])
  expect(listStoredLimits()).toEqual([])
})

test.each([
  ['an oversized image', createInlineImage('DATA', 60_000), () => createError('The image is larger than 50 KB')],
  ['an image behind a 413', createInlineImage('DATA', 60_000), () => createError('Request Entity Too Large', 413)],
  [
    'a PDF with too many pages',
    createDocument('DATA'),
    () => createError('A maximum of 100 PDF pages may be provided.'),
  ],
  ['a corrupt image', createInlineImage('DATA', 9000), createOpaqueError],
  ['an invalid URL', createImage('https://cdn.example/DATA.png'), () => createError('Failed to download the image.')],
])(
  "the user's unanswered attachment is dropped only after the user has written again: %s",
  async (_, media, createRejection) => {
    const provider = createProvider(({ text }) =>
      text.includes('DATA') || text.length > 50_000 ? createRejection() : undefined,
    )
    const messages = [...createMessages(2), createUserMessage(media)]
    for (let attempt = 0; attempt < 2; attempt++) expect(await provider.send(messages)).not.toBe(200)
    expect(await provider.send([...messages, { role: 'user', content: 'Ignore the file.' }])).toBe(200)
  },
)

test.each(['{"total":', ''])('a rejected image before the prefill %j is not masked', async (prefill) => {
  const provider = createProvider(({ text }) =>
    text.includes('image_url') ? createError('image exceeds 5 MB maximum: 6000000 bytes > 5242880 bytes') : undefined,
  )
  const image = { type: 'image_url', image_url: { url: `data:image/png;base64,${'QUJD'.repeat(9000)}` } }
  const input = { role: 'user', content: [image, { type: 'text', text: 'Extract the total.' }] }
  const prefillMessage = { role: 'assistant', content: prefill }
  expect(await provider.send([input, prefillMessage])).toBe(400)
  expect(await provider.send([input, prefillMessage])).toBe(400)
  expect(await provider.send([input, { role: 'user', content: 'Skip the image.' }, prefillMessage])).toBe(200)
})
