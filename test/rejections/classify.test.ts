import { readFileSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import { classifyRejection, getRejectionStatus, parseRejection } from '../../src/rejections/classify.ts'
import { findSharedData } from '../kit/shared-data.ts'
import * as fc from 'fast-check'

const createExpected = (kind, limit?, used?, details?) => ({ kind, limit, used, ...details })
const createTokenError = (limit?, used?, details?) => createExpected('tokens', limit, used, details)
const item = { appliesTo: 'item' }
const minute = { appliesTo: 'minute' }
const [other, opaque, pairing] = [createExpected('other'), createExpected('opaque'), createExpected('pairing')]
const thinking = { kind: 'pairing', thinking: true }

// prettier-ignore
const MESSAGES: [string, object][] = [
  ['prompt is too long: 215004 tokens > 200000 maximum', createTokenError(200_000, 215_004)],
  ['Context length is capped at 32768 tokens. You requested 34000 tokens (22000 in the messages, 12000 in the completion).', createTokenError(32_768, 34_000, { output: 12_000 })],
  ['The maximum context length here is 65536 tokens, but you requested about 70100 tokens (60000 of text input, 2100 of tool input, 8000 in the output).', createTokenError(65_536, 70_100, { output: 8000 })],
  ['Maximum context length is 8192 tokens. You requested 9000 tokens (8500 in the messages, 300 in the functions, and 200 in the completion).', createTokenError(8192, 9000, { output: 200 })],
  ['The maximum context length is 4097 tokens, however you requested 5000 tokens (4000 in your prompt; 1000 for the completion).', createTokenError(4097, 5000, { output: 1000 })],
  ['input length and `max_tokens` exceed context limit: 190000 + 20000 > 200000', createTokenError(200_000, 190_000)],
  ['`inputs` tokens + `max_new_tokens` must be <= 8192. Given: 7900 `inputs` tokens and 1024 `max_new_tokens`', createTokenError(8192, 7900)],
  ['`inputs` must have less than 4096 tokens. Given: 5120', createTokenError(4096, 5120)],
  ["Token count exceeds the model's maximum context length of 40960 tokens. You requested a total of 43000 tokens: 35000 tokens from the input messages and 8000 tokens for the completion.", createTokenError(40_960, 43_000, { output: 8000 })],
  ['Maximum context length is 16384 tokens. However, you requested 4000 output tokens and your prompt contains at least 12385 input tokens, for a total of at least 16385 tokens.', createTokenError(16_384, 16_385, { output: 4000 })],
  ["You passed 9000 input tokens and requested 500 output tokens. However, the model's context length is only 8192 tokens, resulting in a maximum input length of 7692 tokens.", createTokenError(8192, 9000)],
  ["'max_tokens' is too large: 4000. The maximum context length is 20000 tokens and your request has 17000 input tokens (4000 > 20000 - 17000).", createTokenError(20_000, 17_000)],
  ["The input (140,210 tokens) is longer than the model's context length (131,072 tokens).", createTokenError(131_072, 140_210)],
  ['The maximum prompt length is 131072 but the request contains 150000 tokens.', createTokenError(131_072, 150_000)],
  ['Prompt contains 40000 tokens and 0 draft tokens, too large for model with 32768 maximum context length', createTokenError(32_768, 40_000)],
  ['prompt token count of 130500 exceeds the limit of 128000', createTokenError(128_000, 130_500)],
  ['Your request exceeded model token limit: 262144 (requested: 270001)', createTokenError(262_144, 270_001)],
  ['Input tokens exceed the configured limit of 272000 tokens. Your messages resulted in 280000 tokens.', createTokenError(272_000, 280_000)],
  ['too many tokens: total number of tokens in the prompt cannot exceed 4081 - received 6000.', createTokenError(4081, 6000)],
  ['The prompt is too long: 9100, model maximum context length: 8191', createTokenError(8191, 9100)],
  ['Input length 9000 exceeds the maximum allowed input length of 8160 tokens', createTokenError(8160, 9000)],
  ['number of input tokens (70000) has exceeded max_prompt_tokens (65536) limit.', createTokenError(65_536, 70_000)],
  ['Prompt (9000 tokens) is longer than max_model_len of 8192. Image inputs count too.', createTokenError(8192, 9000)],
  ['Requested tokens (2500) exceed context window of 2048', createTokenError(2048, 2500)],
  ['Request body too large for big-4.1 model. Max size: 8000 tokens.', createTokenError(8000)],
  ['The estimated number of input and maximum output tokens (9000) exceeded this model context window limit (8192).', createTokenError(8192, 9000)],
  ['Total tokens of image and text exceed max message tokens.', createTokenError()],
  ['Too many input tokens. Max input tokens: 8192, request input token count: 9500', createTokenError(8192, 9500)],
  ['Context overflow: 140000/131072 tokens', createTokenError(131_072, 140_000)],
  ['Conversation does not fit in the 128k context window of llama-3.1-70b', createTokenError(128_000)],
  ['prompt too long; exceeded max context length by 1200 tokens', createTokenError()],
  ['Token limit exceeded: 250000', createTokenError()],
  ['Context window exceeded (1261)', createTokenError()],
  ['Input is too long for the model.', createTokenError()],
  ['Prompt exceeds max length', createTokenError()],
  ['The context is full. Remove some images or tools.', createTokenError()],
  ['Maximum context length is 8192 tokens, got 9000. Please reduce your messages and try again later.', createTokenError(8192, 9000)],
  ['输入长度超过模型最大上下文限制，最大 32768 tokens，当前 40000 tokens', createTokenError(32_768, 40_000)],
  ['请求的token数(140000)超出上限(131072)', createTokenError(131_072, 140_000)],
  ['Prompt 超长', createTokenError()],
  ['入力トークン数が上限を超えています', createTokenError()],
  ['Превышена максимальная длина контекста', createTokenError()],

  ['Request too large on tokens per minute (TPM): Limit 6,000, Requested 9,400, please reduce your message size and try again.', createTokenError(6000, 9400, minute)],
  ['This request needs 52000 tokens, more than your limit of 40000 tokens per minute.', createTokenError(40_000, 52_000, minute)],
  ['Rate limit reached on tokens per min (TPM): Limit 30000, Used 28000, Requested 5000. Please try again in 6s.', other],
  ['Rate limit reached on tokens per min. Limit: 40000 / min. Current: 45000 / min.', other],
  ['Rate limit on tokens per minute: Limit 6000, Used 7000, Requested 100.', other],
  ['Request too large on tokens per day (TPD): Limit 100000, Requested 120000', other],
  ['Rate limit on tokens per minute: Limit 0, Requested 100.', other],
  ['Input tokens exceed the 50000 allowed per minute; shorten the prompt or wait.', other],
  ['You have used too many tokens in this 5-hour window.', other],
  ['Token quota exceeded for this context window tier', other],
  ['Too many messages sent. Slow down.', other],
  ['You have reached the limit of 50 messages on the free plan.', other],
  ['Too many images generated today', other],
  ['Maximum number of concurrent requests exceeded', other],
  ['Your organization has exceeded its token limit.', other],
  ['当前每分钟输入token数超过限制，请稍后重试', other],
  ['Access token has expired: lifetime exceeds 3600', other],
  ['context deadline exceeded', other],
  ['The request took too long to process your input', other],

  ['Too many messages: 2100 (max 2048)', createExpected('messages', 2048, 2100)],
  ['messages: at most 1000 messages are allowed, got 1204', createExpected('messages', 1000, 1204)],
  ["'messages' : maximum number of items is 500", createExpected('messages', 500)],
  ['The conversation has 350 turns, which is over the limit of 300.', createExpected('messages')],
  ['A chat may have at most 50 turns', createExpected('messages')],
  ['对话轮数不能超过 50 轮', createExpected('messages')],
  ['Too many turns: at most 100 messages are allowed', createExpected('messages', 100)],
  ["'$.messages' is too long. Maximum length is 2048, but got 2050 items.", createExpected('messages', 2048, 2050)],
  ['messages length must be between 1 and 256', createExpected('messages', 256)],
  ['消息数量不能超过 200 条', createExpected('messages', 200)],
  ["Invalid 'messages[7].content': array too long. Expected an array with maximum length 64, but got 70.", other],

  ['Request payload size exceeds the limit: 20971520 bytes.', createExpected('bytes', 20_971_520)],
  ['Body of 5300000 bytes is larger than the 4 MiB limit', createExpected('bytes', 4_194_304, 5_300_000)],
  ['Request size (35 MB) exceeds the maximum of 32 MB. Remove some images.', createExpected('bytes', 33_554_432, 36_700_160)],
  ['received message larger than max (5000000 vs. 4194304)', createExpected('bytes', 4_194_304, 5_000_000)],
  ['Exceeded limit on max bytes to request body : 6291456', createExpected('bytes', 6_291_456)],
  ['Too many images. Retried: 1 times, Max Retries: 2', createExpected('images')],
  ['request entity too large\n at read (/app/index.js:163:17)', createExpected('bytes')],
  ['Prompt exceeds the context window of Llama 3', createTokenError()],
  ['请求体过大', createExpected('bytes')],
  ["Invalid 'input[4].output': string too long. Expected a string with maximum length 10485760, but got a string with length 12000000 instead.", createExpected('bytes', 10_485_760, 12_000_000, item)],
  ['messages.3.content: String should have at most 500000 characters', createExpected('bytes', 500_000, undefined, item)],
  ['Request header fields too large', other],
  ["Invalid 'messages[3].tool_calls[0].id': string too long. Expected a string with maximum length 40, but got 52.", other],

  ['A request may hold up to 20 images; this one has 23.', createExpected('images', 20, 23)],
  ['too many images and documents: 27 + 0 > 20', createExpected('images', 20, 27)],
  ['This model supports only 1 image per prompt', createExpected('images', 1)],
  ['Exceeded maximum number of images (50) allowed in the request.', createExpected('images', 50)],
  ['图片数量超过限制，最多10张', createExpected('images', 10)],
  ['Image is larger than 8000x8000 pixels', createExpected('images', undefined, undefined, item)],
  ['The image must be below 20 MB', { kind: 'images', ...item, maxImageBytes: 20 * 2 ** 20 }],
  ['Image dimensions may be at most 1500 pixels in multi-image requests', { kind: 'images', appliesTo: 'all-images' }],
  ['n must be at most 8 images', other],
  ['Invalid num_images: the maximum is 4 images', other],
  ['You can generate at most 10 images in one request', other],
  ["This deployment can't support image input", other],
  ['A request may have at most 600 PDF pages.', { kind: 'images', appliesTo: 'pages' }],
  ['The documents have 1200 pages, which exceeds the limit of 1000', { kind: 'images', appliesTo: 'pages' }],
    ...[
    'Timeout while downloading https://cdn.example/a.png.',
    'The request timed out while trying to download the file. Please try again later.',
    'You do not have permission to access the File abc123 or it may not exist.',
    'File not found: file_abc',
  ].map((message) => [message, { ...other, appliesTo: 'media-url' }]),
  ['Error while downloading https://cdn.example/a.png: the image is not reachable', { ...other, appliesTo: 'media-url' }],
  ['max_new_tokens has to be positive, but is -312', { kind: 'tokens', excessTokens: 312 }],
  ['max_tokens must be at least 1, got -40.', { kind: 'tokens', excessTokens: 40 }],
  ['WebSocket closed with code 1009: frame too large', createExpected('bytes')],
  ['Expected role user as the final message, got assistant', other],
  ['The encrypted content cannot be decrypted with this key', other],
  ['This model does not support image input', other],

  ['max_tokens is too large: 50000. This model supports at most 16384 completion tokens, whereas you provided 50000.', createExpected('output', 16_384, 50_000)],
  ['Maximum context length is 8192 tokens. You requested 8250 tokens (58 in the messages, 8192 in the completion).', createExpected('output', 8192, 8192)],
  ['max_tokens: Input should be less than or equal to 4096', createExpected('output', 4096)],
  ['maxOutputTokens value of 100000 is given but the supported range is from 1 (inclusive) to 65537 (exclusive).', createExpected('output', 65_536, 100_000)],
  ['max_tokens=40000 cannot be greater than max_model_len=32768', createExpected('output', 32_768, 40_000)],
  ['The maximum tokens you requested exceeds the model limit of 4096.', createExpected('output', 4096)],
  ['max_completion_tokens: integer above maximum value, expected a value <= 12288, but got 32000 instead.', createExpected('output', 12_288, 32_000)],
  ['Requests with max_tokens > 4096 must have stream=true', createExpected('output', 4096)],
  ['max_tokens参数非法：限制数值范围[1,98304]', createExpected('output', 98_304)],
  ['Illegal value for max_tokens', createExpected('output')],
  ["'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.", other],
  ['`max_tokens` must be greater than `thinking.budget_tokens`', other],
  ['max_tokens must be at least 16, got 1', other],

  ['`tool_use` ids were found without `tool_result` blocks immediately after: toolu_1', pairing],
  ["A message with role 'tool' must answer a preceding message with 'tool_calls'", pairing],
  ['No tool output found for function call call_9', pairing],
  ['Not the same number of function calls and responses', pairing],
  ['The number of toolResult blocks exceeds the number of toolUse blocks of the previous turn', pairing],
  ["Unexpected role 'tool' after role 'user'", pairing],
  ['Invalid `signature` in `thinking` block', thinking],
  ['Function call is missing a thought_signature', thinking],
  ['The reasoning_content in thinking mode must be passed back', thinking],
  ['thinking is not supported by this model', other],
  ['The request signature does not match', other],

  ['Maximum context length is 4096 tokens. You requested 0 output tokens and your prompt contains at least 4097 input tokens. (parameter=input_tokens, value=4097)', createTokenError(4096, 4097)],
  ['length of prompt_tokens (90000) must be less than max_seq_len (32768).', createTokenError(32_768, 90_000)],
  ['The total token count is over the max of 4096', createTokenError(4096)],
  ['Input exceeds max tokens (8192)', createTokenError(8192)],
  ['Input of 9000 tokens exceeds the limit of 8192 tokens', createTokenError(8192, 9000)],
  ['The model accepts 32768 tokens but the prompt has 40000.', createTokenError(32_768, 40_000)],
  ['The prompt (total length 9000) is too long to fit into the model (context length 8192). Make sure that max_model_len covers text and image tokens.', createTokenError(8192, 9000)],
  ['Input is 210000 tokens, exceeding the 200000 token limit', createTokenError(200_000, 210_000)],
  ['tokens_used=9000 max_context=8192: context length exceeded', createTokenError(8192, 9000)],
  ['Prompt too long: 9000 tokens (limit: 8192)', createTokenError(8192, 9000)],
  ['Sum of prompt tokens (7000) and max_tokens (2000) exceeds the context length (8192)', createTokenError(8192, 7000)],
  ['Requested token count (prompt + max_tokens = 9000) exceeds the context window of 8192', createTokenError(8192, 9000)],
  ['Prompt of 9000 tokens plus 100 output tokens is over the context limit of 8192', createTokenError(8192, 9000)],
  ['Cannot keep the initial prompt: it is greater than the context length (n_keep: 9000 >= n_ctx: 4096)', createTokenError(4096, 9000)],
  ['The conversation is too long for gpt-4o-2024-08-06; start a new one.', createTokenError()],
  ['Your input ran out of room in the context window', createTokenError()],
  ['Input content length exceeds threshold.', createTokenError()],
  ['Context limit exceeded at 2026-03-01 12:30:45 on worker 12', createTokenError()],
  ['Error 1210: prompt exceeds the context window', createTokenError()],
  ['Maximum context length is 8192 tokens. Upgrade to a model with up to 128000 tokens.', createTokenError(8192)],
  ['The context window of 1M tokens was exceeded', createTokenError(1_000_000)],
  ['tokens in request more than max tokens limit', createTokenError()],
  ['对话历史过长，请开启新对话', createTokenError()],
  ['输入的 tokens 总数 9000 超过了模型的最大长度 8192', createTokenError(8192, 9000)],
  ['Prompt tokens limit exceeded: 30000 > 12000. To increase, add more credits.', other],
  ['Model tpm limit exceeded', other],
  ['Token limit exceeded, retry in 20s', other],
  ['You are sending too many tokens; please back off', other],
  ['Token usage has exceeded the limit', other],
  ['The server has too many pending messages and is overloaded', other],
  ['KV cache is full: no capacity for more tokens right now', other],
  ['Upstream response body too large', other],
  ['Input must have at least 1 token, got 0', other],
  ['Range of max_tokens should be [1, 8192]', createExpected('output', 8192)],
  ['max_tokens (current value: 50000) must be between 0 and 32768', createExpected('output', 32_768, 50_000)],
  ['Requested 100000 output tokens but the model allows at most 8192', createExpected('output', 8192, 100_000)],
  ["Value '64000' at 'inferenceConfig.maxTokens' failed a constraint: must have value less than or equal to 8192", createExpected('output', 8192, 64_000)],
  ['Number of messages (1200) exceeds the maximum (1000)', createExpected('messages', 1000, 1200)],
  ['Input has more than 1000 items', createExpected('messages', 1000)],
  ['Only 100 messages can be sent in one request', createExpected('messages', 100)],
  ['Request exceeds the maximum size', createExpected('bytes')],
  ['The request is larger than 10MB', createExpected('bytes', 10_485_760)],
  ['http: request body too large', createExpected('bytes')],
  ['Maximum request body size 1048576 exceeded, actual body size 2000000', createExpected('bytes', 1_048_576, 2_000_000)],
  ['Too many total text bytes: 9500000 > 9000000', createExpected('bytes', 9_000_000, 9_500_000)],
  ['Max 8 images per request', createExpected('images', 8)],
  ['Total number of images (12) exceeds the maximum allowed (8) for this conversation', createExpected('images', 8, 12)],
  ['Each tool_use must have a single result', pairing],
  ['tool result id (call_2) not found', pairing],
  ['An assistant message with tool_calls must be followed by tool messages (insufficient tool messages)', pairing],
  ['Expected toolResult blocks at messages.2.content for these ids: t1', pairing],
  ['Too many tools: 150, the maximum is 128', other],
  ['temperature must be at most 2', other],
  ['The prompt was flagged by the content policy', other],
  ['model `large-128k` not found', other],
  ['Bad Request', opaque],
  ['Provider returned error', opaque],
  ['a request cannot evaluate more than 4096 route candidates', opaque],
  ['Limit exceeded', opaque],

  ['The prompt has 130 500 tokens, over the limit of 128 000 tokens', createTokenError(128_000, 130_500)],
  ['Prompt exceeds the limit of 32\u202f768 tokens', createTokenError(32_768)],
  ['Maximum context length is 1.048.576 tokens. You sent 1.100.000.', createTokenError(1_048_576, 1_100_000)],
  ["Prompt exceeds the limit of 200'000 tokens", createTokenError(200_000)],
  ['400 000 tokens were sent, but the context window is 128.000', createTokenError(128_000, 400_000)],
  ['Request body exceeds 4.500 MB', createExpected('bytes', 4_718_592)],
  ['Upstream said 413 413 Payload Too Large', createExpected('bytes')],
  ['Input exceeds the limit of 77 tokens', createTokenError()],
  ['The context window is 256 tokens, but the prompt has 900 tokens', createTokenError(undefined, 900)],
  ['input (8000 tokens) plus max_tokens (24000) exceeds the context window of 30000 tokens', createTokenError(30_000, 8000)],
  ['input (8000 tokens) plus max_tokens (24000) exceeds the model limit (16384)', createExpected('output', 16_384, 24_000)],
  ['A prompt of 300 tokens and a 4096-token reply exceed the 4096-token context window', createExpected('output', 4096, 4096)],
  ['This server needs seq_len < 16384', createTokenError(16_384)],
  ['The websocket closed: message too big', createExpected('bytes')],
  ['Over the model max length: 16384', createTokenError(16_384)],
  ['The prompt has 5000 tokens, more than the max token count of 4000', createTokenError(4000, 5000)],
  ['max tokens of 64000 was exceeded', createTokenError(64_000)],
  ['A text is over the 2000chars limit', createExpected('bytes', 2000, undefined, item)],
  ['The conversation is too long. Reset the conversation.', createTokenError()],
  ['Input validation failed: max_new_tokens must be <= 2048', createExpected('output', 2048)],
  ['Malformed input: max_gen_len: 9000 is not less or equal to 8192', createExpected('output', 8192, 9000)],

  // Limits that a shorter history would still exceed.
  ['The system prompt exceeds the limit of 8000 tokens', other],
  ['System message is too long for the context window of 8192 tokens', other],
  ["Invalid 'instructions': string too long. The maximum length is 256000.", other],
  ["Invalid 'session_label': string too long. The maximum length is 1024.", other],
  ['String should have at most 64 characters', other],
  ['thinking.budget_tokens must be at most 32000 tokens', other],
  ['The tools use too many tokens: 20000 > 16000', other],
  ['Audio input is too long: 30000 tokens, maximum 25000', other],
  ['Bad audio. The maximum size is 25 MB', other],
  ['Embedding input exceeds the maximum context length of 8192 tokens', other],
  ['At most 50000 tokens are allowed per batch', other],
  ['The uploaded file exceeds the 512 MB limit', other],
  ['上传的文件大小超过 100MB', other],
  ['No more than 8 documents may be attached', other],
  ['Request exceeds the token budget of 50000 tokens', other],
  ['Context length is limited to 8192 tokens on the Hobby plan', other],
  ['Insufficient tokens: this needs 9000 tokens but only 700 are left', other],
  ['The model needs more memory (12 GiB) than the server has (8 GiB)', other],
  ['Too many messages are in the queue', other],
  ['The bearer token is too long', other],
  ["The model's max model len (8192) exceeds the 6000 tokens that the cache can hold", other],
  // The same subjects, named together with the history.
  ['The system prompt and messages exceed the context window of 8192 tokens', createTokenError(8192)],
  ['The attached files exceed the context window', createTokenError()],
  ['Too many tokens, try removing some files', createTokenError()],
  ['Request too large (max 20MB). Send a smaller file.', createExpected('bytes', 20_971_520)],
  ['Input exceeds max_position_embeddings (32768)', createTokenError(32_768)],
  ['The image file is too large', createExpected('images', undefined, undefined, item)],
]

const toErrorBody = (message) => JSON.stringify({ error: { message, type: 'invalid_request_error', param: null } })
const ENVELOPES = {
  JSON: (message) => ({ status: 400, body: toErrorBody(message) }),
  'JSON within JSON': (message) => ({
    status: 400,
    body: toErrorBody(`upstream said: ${toErrorBody(toErrorBody(message))}`),
  }),
  'truncated JSON': (message) => ({ status: 400, body: toErrorBody(message).slice(0, -2) }),
  'a DSH text': (message) => ({ body: `400: ${toErrorBody(message)}` }),
  HTML: (message) => ({
    status: 400,
    body: `<html><style>p{max-width:600px}</style><p>${message.replaceAll('<', '&lt;').replaceAll('>', '&gt;')}</p></html>`,
  }),
  'a stream': (message) => ({
    status: 200,
    body: `data: {"choices":[{"delta":{"content":"rate limit"}}]}\r\n\r\nevent: error\r\ndata: ${toErrorBody(message)}\r\n\r\n`,
  }),
}

describe('parseRejection', () => {
  test.each(MESSAGES)('%s', (body, expected) => {
    expect(parseRejection({ status: 400, body })).toEqual(expected)
  })

  test.each(Object.entries(ENVELOPES))('gives the same result inside %s', (_, wrap) => {
    const differing = MESSAGES.filter(
      ([body]) => JSON.stringify(parseRejection(wrap(body))) !== JSON.stringify(parseRejection({ status: 400, body })),
    )
    expect(differing.map(([body]) => body)).toEqual([])
  })
})

test.each([401, 403, 429, 500])('an overflow is an overflow under status %i and a quota code', (status) => {
  const error = { message: 'The maximum context length is 8192 tokens, got 9000.', code: 'insufficient_quota' }
  expect(parseRejection({ status, body: JSON.stringify({ error }) })).toEqual(createTokenError(8192, 9000))
})

test('an unspecific size error is a rate limit if the status or the code indicates one', () => {
  expect(parseRejection({ status: 429, body: 'Too many input tokens' })).toEqual(other)
  expect(parseRejection({ body: '429 Too many input tokens' })).toEqual(other)
  expect(parseRejection({ body: '{"message":"Too many input tokens","code":"rate_limit_exceeded"}' })).toEqual(other)
  expect(parseRejection({ body: 'ThrottlingException: Too many input tokens' })).toEqual(other)
})

test('a per-minute quota is a size error only if one request exceeds all of it', () => {
  const quantity = fc.integer({ min: 100, max: 2_000_000 })
  return fc.assert(
    fc.property(
      quantity,
      quantity,
      quantity,
      fc.constantFrom(400, 413, 429, null),
      (limit, used, requested, status) => {
        const body = `Too large on tokens per min (TPM): Limit ${limit}, Used ${used}, Requested ${requested}.`
        expect(parseRejection({ status, body })).toEqual(
          requested > limit ? createTokenError(limit, requested, minute) : other,
        )
      },
    ),
    { seed: 1 },
  )
})

test('a code alone can name the cause', () => {
  expect(parseRejection({ body: '{"error":{"message":"Failed","code":"context_length_exceeded"}}' })).toEqual(
    createTokenError(),
  )
  expect(parseRejection({ status: 413, body: 'FUNCTION_PAYLOAD_TOO_LARGE' })).toEqual(createExpected('bytes'))
})

test('a validation error with a separate field path is parsed', () => {
  const detail = [{ loc: ['body', 'messages'], msg: 'List should have at most 100 items after validation, not 130' }]
  expect(parseRejection({ status: 422, body: JSON.stringify({ detail }) })).toEqual(
    createExpected('messages', 100, 130),
  )
})

test('conversation text that an error echoes is ignored', () => {
  const quotedText = 'prompt is too long: 9000 tokens > 8000 maximum'
  const bodies = [
    JSON.stringify({ error: 'Bad request', request: { messages: [{ content: quotedText }] } }),
    `Bad request: {'type': 'value_error', 'input': '${quotedText}'}`,
    `data: {"choices":[{"delta":{"content":"${quotedText}"}}]}\n\ndata: ${toErrorBody('Bad request')}\n\n`,
  ]
  for (const body of bodies) expect(parseRejection({ status: 400, body })).toEqual(opaque)
})

test.each([
  ['400 status code (no body)', 400, opaque],
  ['413 status code (no body)', 413, opaque],
  ['413: {"message":"could not parse the request"}', 413, opaque],
  ['413 Request Entity Too Large', 413, createExpected('bytes')],
  ['400: {"message":"rule not satisfied trace_id: ab-403-cd"}', 400, opaque],
  ['503 status code (no body)', 503, other],
  ['pi-ai detected context overflow for model "big-200k"', undefined, createTokenError()],
  ['4001 went wrong', undefined, opaque],
])('the host text %j gives its status and kind', (body, status, expected) => {
  expect(getRejectionStatus({ body })).toBe(status)
  expect(parseRejection({ body })).toEqual(expected)
})

test('a given status takes precedence over the text', () => {
  expect(getRejectionStatus({ status: 500, body: '400 Bad Request' })).toBe(500)
})

test('the public classification has only the kind and its figures', () => {
  const body =
    'Context window is 8192 tokens; you requested 9000 tokens (8000 in the messages, 1000 in the completion), too many.'
  expect(classifyRejection({ body })).toStrictEqual({ kind: 'tokens', limit: 8192, used: 9000 })
})

test("a server's own setting is its window, however small", () => {
  const body = JSON.stringify({ message: 'The context size was exceeded', n_prompt_tokens: 700, n_ctx: 384 })
  expect(classifyRejection({ body })).toEqual(createTokenError(384, 700))
})

test('headers that are printed after the body are ignored', () => {
  const body = "Body too large {'Content-Length': '900', 'x-ratelimit-remaining-tokens': '7000'}"
  expect(classifyRejection({ status: 413, body })).toEqual(createExpected('bytes'))
})

test('a message that is given as the parameter is read', () => {
  const body = JSON.stringify({ message: 'Bad parameter', param: 'max_tokens must be at most 4096' })
  expect(classifyRejection({ status: 400, body })).toEqual(createExpected('output', 4096))
})

describe('a body that is not a string', () => {
  const message = 'prompt is too long: 9000 tokens > 8000 maximum'
  const circular = { error: { message }, size: 1n, self: {} }
  circular.self = circular

  test.each([
    ['an object', { error: { message } }],
    ['a circular object', circular],
    ['a Buffer', Buffer.from(toErrorBody(message))],
    ['an ArrayBuffer', new TextEncoder().encode(message).buffer],
    ['an Error', new Error(`400 ${toErrorBody(message)}`)],
    ['an Error within an object', { error: new Error(message) }],
  ])('is read from %s', (_, body) => {
    expect(classifyRejection({ body })).toEqual(createTokenError(8000, 9000))
  })

  test("keeps an Error's status and code", () => {
    const errors = [
      new Error('429 Too many tokens'),
      Object.assign(new Error('Too many tokens'), { status: 429 }),
      Object.assign(new Error('Too many tokens'), { code: 'rate_limit_exceeded' }),
    ]
    for (const body of errors) expect(classifyRejection({ body })).toEqual(other)
  })

  test('is classified by its status if it has no text', () => {
    const unreadable = { toJSON: () => JSON.parse('') }
    for (const body of [undefined, null, 7, Symbol('body'), () => {}, unreadable])
      expect(classifyRejection({ status: 400, body })).toEqual(opaque)
    expect(classifyRejection({ status: 503 })).toEqual(other)
  })
})

test('an error at the end of a long stream is found', () => {
  const body = `${'data: {"choices":[{"delta":{"content":"x"}}]}\n\n'.repeat(100_000)}data: ${toErrorBody('Prompt is too long')}\n\n`
  expect(parseRejection({ status: 200, body })).toEqual(createTokenError())
})

test('huge and deeply nested bodies are classified as opaque', () => {
  const bodies = ['{"a":', '[', '<a ', '<style', '\\', '1,', '111 ', '1.111', 'file ', ' ', 'a', '9'].map((piece) =>
    piece.repeat(2_000_000),
  )
  for (const body of [...bodies, `${'{"a":'.repeat(100_000)}1${'}'.repeat(100_000)}`])
    expect(parseRejection({ status: 400, body })).toEqual(opaque)
})

const recorded = findSharedData('rejections/rejections.jsonl')
test.skipIf(!recorded)('recorded rejections get their kind and figures', () => {
  for (const line of readFileSync(recorded!, 'utf8').trim().split('\n')) {
    const { id, status, body, kind, limit, used } = JSON.parse(line)
    expect({ id, ...classifyRejection({ status, body }) }).toEqual({
      id,
      ...createExpected(kind, limit ?? undefined, used ?? undefined),
    })
  }
})
