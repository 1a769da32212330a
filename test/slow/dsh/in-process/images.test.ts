import { createCipheriv } from 'node:crypto'
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { getHostDirectory } from '../../../kit/dsh-host.ts'
import { filterEvents } from '../../../kit/dsh-log.ts'
import { OPAQUE_400 } from '../../../kit/gateway-caps.ts'
import { COMPLETED, startFixture, createTextStep } from '../../../dsh/fixture.ts'

const sharp = createRequire(join(getHostDirectory(), 'package.json'))('sharp')
const createScreenshotCall = () => ({ calls: [{ name: 'screenshot', arguments: {} }] })

/** A session whose `screenshot` tool returns a new square of noise, which PNG cannot shrink: 3 bytes a pixel. */
async function startWithScreenshots(side, options) {
  const fixture = await startFixture(options)
  const screenshots = []
  fixture.host.addTool('screenshot', async () => {
    const noise = createCipheriv('aes-128-ctr', Buffer.alloc(16, screenshots.length), Buffer.alloc(16)).update(
      Buffer.alloc(3 * side * side),
    )
    const data = await sharp(noise, { raw: { width: side, height: side, channels: 3 } })
      .png()
      .toBuffer()
    screenshots.push(data.toString('base64'))
    return [
      { type: 'image', attachment: await fixture.host.ctx.attachments.saveImage({ data, mediaType: 'image/png' }) },
    ]
  })
  const takeScreenshot = () => fixture.host.ctx.tools.get('screenshot').execute({})
  return {
    ...fixture,
    takeScreenshot,
    isImageSent: (index) => fixture.getLastRequestText().includes(screenshots.at(index)),
  }
}

test.each([
  ['declared', { maxBytes: 1_000_000 }, 0],
  ['undeclared, with an HTML 413', {}, 4],
])('under a byte cap that is %s, the oldest screenshots are masked first', async (_, config, rejectionCount) => {
  const fixture = await startWithScreenshots(260, {
    config,
    caps: [{ measure: 'bytes', limit: 1_000_000, reply: 'html-413' }],
  })
  expect(await fixture.runSteps(8, createScreenshotCall)).toEqual(COMPLETED)
  expect([fixture.isImageSent(0), fixture.isImageSent(-1)]).toEqual([false, true])
  expect(fixture.gateway.listRejected().length).toBeLessThanOrEqual(rejectionCount)
})

test.each([
  ['declared', { maxImages: 5 }, 'opaque', 0],
  ['stated in a rejection', {}, 'stated', 1],
])(
  'under an image cap that is %s, the newest images stay and the rest leave a stub',
  async (_, config, reply, rejectionCount) => {
    const fixture = await startWithScreenshots(16, { config, caps: [{ measure: 'images', limit: 5, reply }] })
    expect(await fixture.runSteps(7, createScreenshotCall)).toEqual(COMPLETED)
    expect([fixture.isImageSent(0), fixture.isImageSent(-2), fixture.isImageSent(-1)]).toEqual([false, true, true])
    expect(fixture.getLastRequestText()).toMatch(/image masked/)
    expect(fixture.gateway.listRejected()).toHaveLength(rejectionCount)
  },
)

test('the messages that carry images from tools count toward maxMessages', async () => {
  const fixture = await startWithScreenshots(16, {
    config: { maxMessages: 30 },
    caps: [{ measure: 'messages', limit: 30 }],
  })
  expect(await fixture.runSteps(30, createScreenshotCall)).toEqual(COMPLETED)
  expect(fixture.gateway.listRejected()).toEqual([])
})

test('/compact sends no request over the byte cap, however many images the history holds', async () => {
  const fixture = await startWithScreenshots(260, { config: { auto: false, maxBytes: 1_000_000 } })
  await fixture.runSteps(8, createScreenshotCall)
  await fixture.runSteps(3, createTextStep(100))
  fixture.gateway.options.caps = [{ measure: 'bytes', limit: 1_000_000, reply: 'html-413' }]
  expect((await fixture.session.runCommand('/compact')).kind).toBe('success')
  expect(await fixture.runSteps(0, 0)).toEqual(COMPLETED)
  expect(fixture.gateway.listRejected()).toEqual([])
})

test("a masked image's handle recalls the image", async () => {
  const fixture = await startWithScreenshots(16, { config: { maxImages: 5 } })
  await fixture.runSteps(7, createScreenshotCall)
  const [, query] = /image masked; recall (m\d+)/.exec(fixture.getLastRequestText())
  expect(fixture.isImageSent(0)).toBe(false)
  await fixture.runSteps(1, () => ({ calls: [{ name: 'recall', arguments: { query } }] }))
  expect(fixture.isImageSent(0)).toBe(true)
})

test('images that DSH has offloaded count toward no limit', async () => {
  const fixture = await startWithScreenshots(16, { config: { maxImages: 5 } })
  await fixture.runSteps(4, createScreenshotCall)
  const targets = filterEvents(fixture.getEvents(), 'tool/result').map(({ seq }) => ({ seq, imageIndexes: [0] }))
  fixture.session.agent.session.append('image/offload', { targets })
  expect((await fixture.session.runCommand('/plimsoll')).text).toContain('images: 0 of 5')
  await fixture.runSteps(4, createScreenshotCall)
  expect(fixture.gateway.last.step.load.images).toBe(4)
  expect(filterEvents(fixture.getEvents(), 'compaction/prune')).toEqual([])
})

const rejectImagesOpaquely = ({ load }) => (load.images > 0 ? OPAQUE_400 : undefined)

const rejectImages = ({ load }) =>
  load.images > 0
    ? { status: 400, body: { error: { message: 'image dimensions exceed max allowed size: 8000 pixels' } } }
    : undefined

test("a tool's image that the provider refuses costs one rejection", async () => {
  const fixture = await startWithScreenshots(16, { interceptRequest: rejectImages })
  expect(await fixture.runSteps(1, createScreenshotCall)).toEqual(COMPLETED)
  expect(await fixture.runSteps(3, 1)).toEqual(COMPLETED)
  expect(fixture.gateway.listRejected()).toHaveLength(1)
})

test.each([
  ['for its dimensions', rejectImages, /image dimensions/],
  ['with no reason', rejectImagesOpaquely, /rewrite value/],
])(
  "a user's image that is rejected %s fails its own turn, and no later one",
  async (_, interceptRequest, expectedMessage) => {
    const fixture = await startWithScreenshots(16, { interceptRequest })
    const prompt = [{ type: 'text', text: 'Extract the invoice total.' }, ...(await fixture.takeScreenshot())]
    expect((await fixture.runSteps(0, 0, prompt)).error.message).toMatch(expectedMessage)
    expect(filterEvents(fixture.getEvents(), 'image/offload')).toEqual([])
    const rejectionCount = fixture.gateway.listRejected().length
    expect(await fixture.runSteps(2, 1, 'Skip that invoice.')).toEqual(COMPLETED)
    expect(fixture.gateway.listRejected()).toHaveLength(rejectionCount)
  },
)

test("a user's image that is rejected with no reason fails no later turn, also after a restart", async () => {
  const fixture = await startWithScreenshots(16, { interceptRequest: rejectImagesOpaquely })
  const prompt = [{ type: 'text', text: 'Read this.' }, ...(await fixture.takeScreenshot())]
  expect((await fixture.runSteps(0, 0, prompt)).kind).toBe('error')
  await fixture.restart()
  expect(await fixture.runSteps(0, 0, 'Skip that image.')).toEqual(COMPLETED)
})

test("a tool's image that is rejected with no reason is masked within its turn", async () => {
  const replies = [createScreenshotCall()]
  const fixture = await startWithScreenshots(16, {
    interceptRequest: rejectImagesOpaquely,
    script: () => replies.pop() ?? 'Done.',
  })
  expect(await fixture.session.runTurn('Take a screenshot.')).toEqual(COMPLETED)
  expect(filterEvents(fixture.getEvents(), 'compaction/prune')).toHaveLength(1)
})

test("DSH's own image budget is left to DSH, and no limit is learned", async () => {
  const fixture = await startWithScreenshots(260, { provider: { maxRequestImageBytes: 700_000 } })
  expect(await fixture.runSteps(6, createScreenshotCall)).toEqual(COMPLETED)
  expect(filterEvents(fixture.getEvents(), 'image/offload')).not.toEqual([])
  expect(filterEvents(fixture.getEvents(), 'compaction/prune')).toEqual([])
  expect(fixture.gateway.requests.filter(({ kind }) => kind === 'probe')).toEqual([])
  expect((await fixture.session.runCommand('/plimsoll')).text).toMatch(/bytes: .*no limit\nimages: .*no limit/)
})
