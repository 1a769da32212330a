import { expect, onTestFinished, test, vi } from 'vitest'
import { startManualHost } from './manual-host.ts'

const CHANGES = {
  'cannot read events back': () => ['eventAt', { value: undefined }],
  'replaces nodes in another way': ({ append }) => [
    'append',
    {
      value(type, data, surface) {
        if (surface?.surfaceOp.op) throw new Error('unknown surface operation')
        return append.call(this, type, data, ...(surface ? [surface] : []))
      },
    },
  ],
}

test.each(Object.keys(CHANGES))(
  'on a DSH that %s, stock compacts, and the notice points to the proxy',
  async (change) => {
    const host = await startManualHost('0.1.5-rc.2', { mountsPlugin: false })
    host.beginTurn('Hello.')
    const { prototype } = host.sessions.Session
    const [name, descriptor] = CHANGES[change](prototype)
    const original = Object.getOwnPropertyDescriptor(prototype, name)
    Object.defineProperty(prototype, name, descriptor)
    onTestFinished(() => void Object.defineProperty(prototype, name, original))
    const stderr = vi.spyOn(process.stderr, 'write').mockReturnValue(true)
    const eventCount = host.getEvents().length

    await host.ctx.plugin(host.plimsoll, {
      thresholdRatio: 0.5,
      maxMessages: 10,
      modelPolicies: [
        { provider: 'p', model: 'a', maxTokens: 900, maxBytes: 1e6 },
        { model: 'b', maxTokens: 800 },
      ],
    })
    const notices = stderr.mock.calls.join('')
    stderr.mockRestore()
    expect(notices).toMatch(/not recognized.*plimsoll proxy.*compaction-basic compacts instead/s)
    expect(host.ctx.compaction.constructor.name).toBe('BasicCompactionEngine')
    expect(host.ctx.compaction.config).toMatchObject({
      thresholdRatio: 0.5,
      modelPolicies: [{ model: 'a', maxTokens: 900 }],
    })
    expect(host.getEvents()).toHaveLength(eventCount)
  },
)
