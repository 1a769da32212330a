// Writes synthetic version 0 logs, for scenarios that are too slow on real DSH. real-dsh.test.ts covers the others.
import { mkdirSync, writeFileSync } from 'node:fs'
import { dirname } from 'node:path'
import { encodeFrame } from '../../src/dsh/log/zstd.ts'

export interface Failure {
  code: string
  message: string
}

const WORDS = 'read the parser then change one branch and run its tests before the next file is opened'.split(' ')

export class LogWriter {
  /** Each batch is what DSH writes in one call: a frame of the compressed log. */
  readonly batches: string[][]
  seq = 0
  turn = 0
  /** The provider's count of the next request. */
  tokens = 1000
  readonly surface: number[] = []
  #step = 0
  #randomState = 1

  constructor({
    window = 100_000,
    model = 'model-1',
    header = {},
  }: { window?: number | null; model?: string; header?: object } = {}) {
    const defaultHeader = {
      type: 'session',
      version: 0,
      id: 'session-1',
      createdAt: 1_790_000_000_000,
      delegationDepth: 0,
    }
    this.batches = [[JSON.stringify({ ...defaultHeader, ...header })], []]
    this.appendEvent('request/header', {
      header: { config: { provider: 'acme', model }, system: 'Be brief.' },
      reason: 'initial',
    })
    this.appendEvent('request/context', { provider: 'acme', model, contextWindow: window ?? undefined })
  }

  appendEvent(type: string, data: object, surfaceOp?: unknown): number {
    this.batches
      .at(-1)!
      .push(JSON.stringify({ type, seq: this.seq, time: 1_790_000_000_000 + this.seq, data, surfaceOp }))
    if (surfaceOp === 'append') this.surface.push(this.seq)
    return this.seq++
  }

  flush(): void {
    if (this.batches.at(-1)!.length > 0) this.batches.push([])
  }

  generateText(characters: number): string {
    let text = ''
    while (text.length < characters)
      text += `${WORDS[(this.#randomState = (this.#randomState * 48_271) % 2_147_483_647) % WORDS.length]} `
    return text.slice(0, characters)
  }

  startTurn(text = 'Carry on.'): this {
    this.appendEvent('turn/start', { turn: ++this.turn })
    this.#step = 0
    this.appendEvent(
      'user/message',
      { role: 'user', content: [{ type: 'text', text }], source: { kind: 'user' } },
      'append',
    )
    return this
  }

  endTurn(error?: Failure): this {
    this.appendEvent('turn/end', { turn: this.turn, reason: error ? { kind: 'error', error } : { kind: 'completed' } })
    this.flush()
    return this
  }

  /** A packed row that represents `count` stream events. */
  appendChunks(count: number): void {
    const texts = Array.from({ length: count }, () => this.generateText(5))
    const data = { turn: this.turn, step: this.#step, index: 0, dt: texts.slice(1).map(() => 20), texts }
    this.batches
      .at(-1)!
      .push(JSON.stringify({ type: 'reasoning-chunks', seq0: this.seq, time0: 1_790_000_000_000, data }))
    this.seq += count
  }

  /** One accepted request, and the results of its calls. */
  completeStep({
    calls = 1,
    results = calls,
    resultSize = 40,
    stream,
  }: { calls?: number; results?: number; resultSize?: number; stream?: () => void } = {}): this {
    const position = { turn: this.turn, step: ++this.#step }
    this.appendEvent('step/start', position)
    stream?.()
    const ids = Array.from({ length: calls }, (_, index) => `call_${this.seq}_${index}`)
    const content = [
      { type: 'text', text: 'Looking.' },
      ...ids.map((id) => ({ type: 'tool-call', id, name: 'read', arguments: '{}' })),
    ]
    this.appendEvent(
      'assistant/message',
      { ...position, message: { role: 'assistant', content, source: { kind: 'model' } }, usage: this.#createUsage() },
      'append',
    )
    for (const callId of ids.slice(0, results)) {
      const result = {
        type: 'tool-result',
        toolCallId: callId,
        content: [{ type: 'text', text: this.generateText(resultSize) }],
      }
      this.appendEvent(
        'tool/result',
        { ...position, message: { role: 'user', source: { kind: 'tool', callId }, content: [result] } },
        'append',
      )
    }
    this.appendEvent('step/end', position)
    this.flush()
    return this
  }

  /** One failed request; `hasUsage` if the provider still reported usage. */
  failRequest(failure: Failure, { hasUsage = false } = {}): this {
    const position = { turn: this.turn, step: ++this.#step }
    const usage = hasUsage ? this.#createUsage() : { inputTokens: 0, outputTokens: 0 }
    this.appendEvent('assistant/chunk', { ...position, chunk: { type: 'usage', usage } })
    this.appendEvent('assistant/chunk', { ...position, chunk: { type: 'finish', reason: { kind: 'error', failure } } })
    return this
  }

  /** Completed turns of three messages each. */
  completeTurns(turns: number): this {
    for (let count = 0; count < turns; count++) this.startTurn().completeStep().endTurn()
    return this
  }

  failTurns(turns: number, failure: Failure): this {
    for (let count = 0; count < turns; count++) this.startTurn().failRequest(failure).endTurn(failure)
    return this
  }

  startCompaction(): object {
    const ids = { compactionId: `c${this.seq}`, turn: this.turn }
    this.appendEvent('compaction/start', ids)
    this.flush()
    return ids
  }

  failCompaction(error: string): this {
    this.appendEvent('compaction/end', { ...this.startCompaction(), error })
    return this
  }

  failCompactionAsNotSmaller(range: number, checkpoint = range): this {
    return this.failCompaction(
      `summary is not smaller than the shadowed content (${checkpoint} estimated framed tokens >= ${range})`,
    )
  }

  /** Replaces the first `nodes` with a checkpoint of `tokens`. */
  compact(nodes: number, tokens: number, summaryFields: object = {}): this {
    const ids = this.startCompaction()
    const shadowedSeqs = this.surface.splice(0, nodes, this.seq + 1)
    const range = { start: shadowedSeqs[0], end: shadowedSeqs.at(-1) }
    const content = [{ type: 'text', text: this.generateText(4 * (tokens - 8)) }]
    this.appendEvent('compaction/summary', {
      ...ids,
      summary: content,
      shadowedRange: range,
      shadowedSeqs,
      ...summaryFields,
    })
    this.appendEvent(
      'user/message',
      { role: 'user', content, source: { kind: 'plugin', plugin: 'compact' } },
      { op: 'replace', ...range },
    )
    this.appendEvent('compaction/end', ids)
    return this
  }

  serializeBatches(): string[] {
    return this.batches.filter((batch) => batch.length > 0).map((batch) => `${batch.join('\n')}\n`)
  }

  save(path: string): string {
    mkdirSync(dirname(path), { recursive: true })
    writeFileSync(
      path,
      path.endsWith('.zstd')
        ? Buffer.concat(this.serializeBatches().map(encodeFrame))
        : this.serializeBatches().join(''),
    )
    return path
  }

  #createUsage(): object {
    const cacheReadTokens = Math.floor(0.9 * this.tokens)
    return { inputTokens: this.tokens - cacheReadTokens, cacheReadTokens, outputTokens: 30 }
  }
}
