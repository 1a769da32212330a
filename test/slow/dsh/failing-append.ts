// A DSH plugin that makes the first three compactions of each session fail, as a host with a changed API would.
export const name = 'failing-append'

export function apply(ctx) {
  ctx.on('agent/created', ({ agent: { session } }) => {
    const append = session.append.bind(session)
    let failureCount = 0
    session.append = (type, ...rest) => {
      if (type === 'compaction/start' && failureCount++ < 3) throw new Error('injected fault')
      return append(type, ...rest)
    }
  })
}
