// Generates a Llama model of under 1 MB in GGUF format. The servers' tokenizer, chat template, usage counts and overflow
// handling are real with it. Its weights are constructed so that it always answers MODEL_REPLY.

export const MODEL_REPLY = 'All steps done'
/** Larger than any window in the tests, so that a test fails if this value is taken for the window. */
const TRAINING_CONTEXT_LENGTH = 131_072
const EMBEDDING_LENGTH = 32
const ALIGNMENT = 32
const VALUE_TYPES = { uint32: 4, int32: 5, float32: 6, string: 8, array: 9 }
const TOKEN_TYPES = { normal: 1, unknown: 2, control: 3, byte: 6 }
const SPECIAL_TOKENS = ['<unk>', '<s>', '</s>']
const CHAT_TEMPLATE =
  '{% for message in messages %}{{ message.role }}: {{ message.content }}\n{% endfor %}' +
  '{% if add_generation_prompt %}assistant:{% endif %}'

const encoders = {
  uint32: (value: number) => Buffer.from(Uint32Array.of(value).buffer),
  int32: (value: number) => Buffer.from(Int32Array.of(value).buffer),
  uint64: (value: number) => Buffer.from(BigUint64Array.of(BigInt(value)).buffer),
  float32: (value: number) => Buffer.from(Float32Array.of(value).buffer),
  string: (value: string) => Buffer.concat([encoders.uint64(Buffer.byteLength(value)), Buffer.from(value)]),
}

/** Returns a model whose tokenizer has one token for each of `words`, and for other text one for about two letters. */
export function generateModel(words: readonly string[]): Buffer {
  const replyTokens = MODEL_REPLY.split(' ').map((word) => `▁${word}`)
  const byteTokens = Array.from({ length: 256 }, (_, byte) => `<0x${Uint8Array.of(byte).toHex().toUpperCase()}>`)
  // SentencePiece builds a token by merging pairs, so the vocabulary needs its characters and prefixes too.
  const pieces = [...replyTokens, ...words.map((word) => `▁${word}`)].flatMap((token) =>
    Array.from(token).flatMap((character, index) => [character, token.slice(0, index + 1)]),
  )
  const letters = Array.from('abcdefghijklmnopqrstuvwxyz')
  const letterPairs = letters.flatMap((first) => ['', ...letters].map((second) => first + second))
  const normalTokens = [...new Set([...pieces, ...letterPairs, ...letterPairs.map((pair) => `▁${pair}`)])]
  const tokens = [...SPECIAL_TOKENS, ...byteTokens, ...normalTokens]
  const tokenTypes = [
    TOKEN_TYPES.unknown,
    TOKEN_TYPES.control,
    TOKEN_TYPES.control,
    ...byteTokens.map(() => TOKEN_TYPES.byte),
    ...normalTokens.map(() => TOKEN_TYPES.normal),
  ]
  const metadata = [
    encodeMetadata('general.architecture', 'string', 'llama'),
    encodeMetadata('general.file_type', 'uint32', 0),
    encodeMetadata('llama.context_length', 'uint32', TRAINING_CONTEXT_LENGTH),
    encodeMetadata('llama.embedding_length', 'uint32', EMBEDDING_LENGTH),
    encodeMetadata('llama.feed_forward_length', 'uint32', EMBEDDING_LENGTH),
    encodeMetadata('llama.block_count', 'uint32', 1),
    encodeMetadata('llama.attention.head_count', 'uint32', 1),
    encodeMetadata('llama.attention.head_count_kv', 'uint32', 1),
    encodeMetadata('llama.attention.layer_norm_rms_epsilon', 'float32', 1e-5),
    encodeMetadata('tokenizer.chat_template', 'string', CHAT_TEMPLATE),
    encodeMetadata('tokenizer.ggml.model', 'string', 'llama'),
    encodeMetadata('tokenizer.ggml.bos_token_id', 'uint32', 1),
    encodeMetadata('tokenizer.ggml.eos_token_id', 'uint32', 2),
    encodeMetadata('tokenizer.ggml.tokens', 'string', tokens),
    encodeMetadata(
      'tokenizer.ggml.scores',
      'float32',
      tokens.map((token) => (pieces.includes(token) ? 0 : -1)),
    ),
    encodeMetadata('tokenizer.ggml.token_type', 'int32', tokenTypes),
  ]
  return encodeFile(metadata, createTensors(tokens, replyTokens))
}

/** The attention and feed-forward weights are zero, so the next token depends only on the current one. */
function createTensors(tokens: readonly string[], replyTokens: readonly string[]) {
  const createTensor = (name: string, ...shape: number[]) => ({
    name: `${name}.weight`,
    shape,
    values: new Float32Array(shape.reduce((product, length) => product * length)),
  })
  const embedding = createTensor('token_embd', EMBEDDING_LENGTH, tokens.length)
  const output = createTensor('output', EMBEDDING_LENGTH, tokens.length)
  for (const [tokenId, token] of tokens.entries()) {
    embedding.values[tokenId * EMBEDDING_LENGTH + replyTokens.indexOf(token) + 1] = 1
    const replyIndex = [...replyTokens, '</s>'].indexOf(token)
    if (replyIndex >= 0) output.values[tokenId * EMBEDDING_LENGTH + replyIndex] = 20
  }
  const norms = ['output_norm', 'blk.0.attn_norm', 'blk.0.ffn_norm'].map((name) => createTensor(name, EMBEDDING_LENGTH))
  for (const { values } of norms) values.fill(1)
  const projections = ['attn_q', 'attn_k', 'attn_v', 'attn_output', 'ffn_gate', 'ffn_up', 'ffn_down'].map((name) =>
    createTensor(`blk.0.${name}`, EMBEDDING_LENGTH, EMBEDDING_LENGTH),
  )
  return [embedding, output, ...norms, ...projections]
}

function encodeMetadata(key: string, type: 'uint32' | 'int32' | 'float32' | 'string', value: unknown): Buffer {
  const encode = encoders[type] as (value: unknown) => Buffer
  const typeId = encoders.uint32(VALUE_TYPES[type])
  const fields = Array.isArray(value)
    ? [encoders.uint32(VALUE_TYPES.array), typeId, encoders.uint64(value.length), ...value.map(encode)]
    : [typeId, encode(value)]
  return Buffer.concat([encoders.string(key), ...fields])
}

/** The size of every tensor is a multiple of ALIGNMENT, so only the header needs padding. */
function encodeFile(metadata: readonly Buffer[], tensors: ReturnType<typeof createTensors>): Buffer {
  const [version, float32TensorType] = [3, 0]
  let offset = 0
  const tensorHeaders = tensors.flatMap(({ name, shape, values }) => {
    const fields = [encoders.string(name), encoders.uint32(shape.length), ...shape.map(encoders.uint64)]
    fields.push(encoders.uint32(float32TensorType), encoders.uint64(offset))
    offset += values.byteLength
    return fields
  })
  const counts = [encoders.uint32(version), encoders.uint64(tensors.length), encoders.uint64(metadata.length)]
  const header = Buffer.concat([Buffer.from('GGUF'), ...counts, ...metadata, ...tensorHeaders])
  const padding = Buffer.alloc((ALIGNMENT - (header.length % ALIGNMENT)) % ALIGNMENT)
  return Buffer.concat([header, padding, ...tensors.map(({ values }) => Buffer.from(values.buffer))])
}
