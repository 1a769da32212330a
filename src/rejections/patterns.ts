/** Returns a pattern for any of `phrases` at the start of a word. All patterns match the output of `normalizeErrorText`. */
const compileAlternatives = (...phrases: string[]): RegExp => new RegExp(`\\b(?:${phrases.join('|')})`)

/** A quantity exceeds a limit. */
export const EXCESS = compileAlternatives(
  'exceed|overflow|oversize|surpass|(?<!(?:took|taking|takes|idle for) )too (?:long|large|big|many|much|high)|(?:longer|larger|bigger|more|less|fewer|smaller) than',
  '(?<!must be |should be )greater than|less or equal|at most|up to \\d|(?:over|above|beyond|past|outside|out of) (?:\\S+ ){0,4}(?:limit|max|range|context|window|cap)',
  '(?:not|t|cannot|longer) fit|(?:is|are) full|(?:limit|length|window|maximum) (?:\\w+ ){0,2}(?:reached|hit|breached)|(?:reached|hit) (?:\\S+ ){0,4}(?:limit|max)',
  'max(?:imum)?\\b(?! (?:new |output |completion )?tokens)[^.]{0,50}\\d|limit(?:ed)?(?: is| of| to|:) ?\\d|range\\b[^.]{0,50}\\d|between [01] and',
  '(?:reduce|shorten) (?:\\w+ ){0,3}(?:length|size|number|prompt|input|messages)|only (?:\\w+ )?\\d|len(?:gth)? ?< ?\\d|no (?:room|space)|\\w+\\)? ?(?:>|<=|≤) ?\\d|be (?:<|under|below|within)',
  'max(?:imum)? context length (?:failed|error|violat)',
)

// Subjects that can exceed a limit.
export const WINDOW = compileAlternatives(
  'context[ -](?:length|window|size|limit|overflow|budget|capacity|tokens?|is|too|exceed)|n ctx|max model len|seq len|sequence length|model max(?:imum)? len|maximum model len|max position embeddings',
  '(?:model(?: s)?|max(?:imum)?|of|available) context|(?:prompt|input) (?:is |was )?too long|maximum (?:prompt|input) length',
)
export const TOKENS = /(?<!(?:access|auth|api|bearer|refresh|session|unexpected) )tokens?\b/
export const INPUT = compileAlternatives(
  'inputs?\\b|prompt|messages?\\b|conversation|history|context(?! deadline| cancel)|transcript',
)
export const OUTPUT = compileAlternatives(
  'max (?:new |output |completion |gen |response )?tokens?|max (?:output|gen len)|num predict|maximum tokens (?:you )?requested|(?:output|completion|generation) (?:tokens?|limit|length)',
)
export const IMAGES = compileAlternatives('images?\\b|pictures?\\b|photos?\\b|screenshots?\\b|media\\b|pixels')
export const IMAGE_SIZE = compileAlternatives(
  'pixel|\\d+ ?px|dimension|resolution|width|height|bytes|[\\d.]* ?[km]i?b\\b|size|too (?:large|big)',
)
/** The limit on each image's size applies because the request has many images. */
export const MANY_IMAGES = compileAlternatives('(?:many|multi|multiple)[ -]images?')
/** The count is that of the images to generate, such as the parameter `n`. */
export const IMAGE_GENERATION =
  /(?:^|: |\b(?:param(?:eter)?|field|invalid|for|of) )(?:n|num (?:images|outputs)|sample count)\b|\bgenerat|\boutput images/
export const PDF_PAGES = compileAlternatives(
  '(?:pdf|document)s?\\b[^.]{0,60}\\bpages?\\b|pages?\\b[^.]{0,60}\\b(?:pdf|document)',
)
/** Captures the magnitude of a negative `max_tokens`. */
export const NEGATIVE_OUTPUT =
  /\bmax (?:new |output |completion )?tokens\b[^.]{0,60}?\b(?:got|is|was|of|value|received)[ :=]{1,3}-([1-9]\d{0,8})\b/
export const MESSAGE_COUNT = compileAlternatives(
  '(?:many|number of|count of|max(?:imum)?) (?:\\w+ )?(?:messages|items|turns|rounds|entries|contents)|(?:messages?|items?|turns?) (?:count|cap\\b|number)|turn limit',
  '(?<![.\\d])\\d+[ -](?:\\w+ )??(?<!the |your |in )(?:messages?|items|elements?|turns?|rounds|entries)\\b(?![.[])|messages too many',
  '(?:messages|input|contents)\\b[ :]{1,3}(?:\\w+ ){0,2}(?:array|list)|messages? limit|messages (?:length|size) must be between|(?<=\\$\\.)messages is too long',
)
export const LIST = compileAlternatives('array|list\\b|items\\b|tool calls|parts\\b|blocks\\b')
export const MESSAGE_FIELD_PATH = /[.[]\d+\]?\.[a-z]/
export const BODY = compileAlternatives(
  '(?<!invalid |invalid request )(?:body|payload)(?![.[])|entity too|(?<!input )content[ -](?:length|too large)|request (?:\\w+ ){1,4}size|request (?:size|(?:is |was )?too (?:large|big))|message larger than max|bytes?\\b|[\\d.]+ ?[kmg]i?b\\b|message size|maximum request length exceeded|(?:websocket|frame|1009)\\b[^.]{0,40}too (?:big|large)',
)
export const WHOLE_BODY = compileAlternatives(
  '(?<!invalid |invalid request )(?:payload|body|entity)\\b(?![.[])|total (?:\\w+ )?(?:size|length|char)|request size|(?:conversation|history) (?:size|length)',
)
export const LENGTH = compileAlternatives('long|length|large|big|fit|limit|context|size')
export const STRING_LENGTH = compileAlternatives('string|characters|chars\\b|expected max length:')
/** Parts of a request that no compaction shrinks. */
export const FIXED_PARAMETERS = compileAlternatives(
  'tools\\b(?![^.]{0,20}tokens)|functions\\b|schema|cache control|function (?:declarations|name|description)|(?:tool|function)[ .](?:count|definitions?|names?|descriptions?)',
  '(?:call|use|\\d\\]?)[ .](?:id|name)\\b|stop\\b|metadata|headers?\\b|uri\\b|temperature|top [pk]\\b|penalty|logprobs|budget tokens|thinking budget|cache key|response (?:body|size|too)|pages\\b|batch\\b|user ?:',
)

/** The system prompt, which every request has, however short its history. */
export const SYSTEM_PROMPT = compileAlternatives(
  '(?:system|developer)[ .](?:prompt|message|instruction|content|field|role|text)s?|(?:field|parameter|invalid) system\\b|instructions ?(?::|(?:is|are|too|exceed|field|must))|^system ?[:.]',
)
export const ATTACHMENT = compileAlternatives(
  '(?:input |prompt )?(?:audio|video|(?:files?\\b(?! (?:[/<]|\\S{1,200}\\.py)))|upload|attachment|documents?\\b|pdfs?\\b)(?: inputs?| prompt| message)?',
)
/** Requests that have no history. A model's position embeddings are its window. */
export const NON_CHAT_REQUEST = compileAlternatives(
  '(?<!position |positional )embed(?:ding)?s?\\b|rerank|(?:per|in|your|submitted) (?:a |the |one )?batch\\b',
)
export const HISTORY = compileAlternatives(
  'inputs?\\b|prompts?\\b|messages?\\b|conversation|history|chat\\b|total\\b|combined|including|together',
)
/** The error names an invalid field that does not hold the history. */
export const NAMED_FIELD = compileAlternatives(
  '(?:(?:invalid|param(?:eter)?|field|property) |body\\.)(?!request|param|argument|value|error|content|text|string|query|question|length|size|data|json|token|is |too |must )[a-z]{1,24}(?: [a-z]{1,24}){0,2}? ?(?::|is too|too |exceeds|must|should)',
)
/** The server's configured window is itself too large. */
export const OVERSIZED_WINDOW = /\bmodel s max (?:seq|model) len \(?\d+\)? (?:is (?:larger|greater)|exceeds)/
/** The server's memory, the tools, a credential, a filter and the model's answer. */
export const UNRELATED_SUBJECT = compileAlternatives(
  'memory|v?ram\\b|disk\\b|tools\\b|(?:access|auth|api|bearer|refresh|session|jwt) token\\b|flagged|(?:response|reply|answer) (?:is |was )?(?:too|exceed)',
)
/** Fixed phrases that mention the input, but not as the cause. */
export const INCIDENTAL_INPUT_MENTION =
  /context|\binput (?:should|validation)\b|\b(?:malformed|invalid) input\b|\b(?:reformat|check) your input|\bmessage ?:|\b(?:finish|complete) the message/g
export const TURNS = compileAlternatives('turns?\\b|rounds?\\b')

// Rate limits and quotas.
export const PER_MINUTE = compileAlternatives('per[ -]?min|i?tpm\\b|tokens? ?/ ?min|(?:a|each|every|one|1) minute')
export const TIME_PERIOD = compileAlternatives(
  PER_MINUTE.source,
  'per[ -]?(?:sec|hour|day|week|month)|(?:otpm|rpm|rpd|tp[dhs]|qp[sm])\\b|daily|hourly|weekly|monthly|today|wait\\b|slow down|back off|right now|at the moment|temporar|resets?\\b(?! (?:the |your |this )?(?:chat|conversation|context|history))|cool(?:ing)? ?down',
  '(?:retry|again|back) (?:in|after) (?:\\d|a )|\\d+[ -]?(?:seconds?|minutes?|hours?|days?)\\b|(?:this|last|past|current) (?:minute|hour|day|week|month|period)',
)
export const QUOTA = compileAlternatives(
  'rate[ -]?limit|throttl|quota|too many requests|credits?\\b|balance|billing|budget (?:\\w+ ){0,2}exceeded|spend|afford|usage|allowance|concurren',
  'overload|exhausted|payment|funds|throughput|too (?:fast|quickly|frequent)|(?:again|retry) (?:later|shortly|soon)|token (?:rate|bucket)',
  'queue|in[ -]flight|at (?:full )?capacity|(?:insufficient|out of|not enough) (?:tokens|points)',
  '(?:your|this) (?:organi[sz]ation|account|project|team|workspace|(?:api )?key)|(?:free|paid|current|your) (?:plan|tier|trial)|subscription',
  'plan\\b|tier (?:limit|cap|allow)|(?:for|on|of) (?:the )?\\w+ tier|(?:free|trial) (?:user|account|key)|(?<!(?:context|input|prompt|reply|output|response|completion) (?:token )?)budget',
)

// Media that the provider cannot fetch.
export const MEDIA = compileAlternatives('images?\\b|files?\\b|media\\b|documents?\\b|download')
export const DOWNLOAD_FAILURE = compileAlternatives(
  '(?:error|failed|failure|unable|cannot|could not|timeout|timed out)(?: while| when)?(?: trying)?(?: to)? (?:download|fetch)',
  'file (?:\\S+ ){0,5}(?:not found|not exist|expired|deleted)|no such file object',
  'invalid image url|(?:url|link) (?:has |is )?expired',
)

// Broken structure.
export const TOOL_TURN = compileAlternatives(
  'tool[ -]?(?:use|call|result|response|output|message)|function[ .]?(?:call|response)|role:? tool|tool (?:role|id)|call id',
)
export const THINKING = compileAlternatives('thinking|thought|reasoning|signature')
export const UNPAIRED = compileAlternatives(
  'without|missing|not found|no (?:\\w+ ){0,3}(?:found|tool|function)|correspond|match|mismatch|preced|follow|immediately|orphan|unexpected (?:role|tool)',
  'unique|duplicate|unanswered|expected tool|dangling|same number|equal to the number|response to|previous|not exist|unknown (?:tool )?(?:call|use|id)|must (?:have|come)|exceeds the number',
)
export const INVALID_THINKING = compileAlternatives(
  'signature|modified|passed back|missing|without|must (?:start|begin|contain|precede)|first block|final block|expected thinking|verif|decrypt',
  'thinking[ .:]{1,3}field required|cannot contain thinking',
)

/** A cause that is named, and is not size. */
export const OTHER_CAUSE = compileAlternatives(
  'auth|unauth|signature|api[ -]?key|credential|permission|forbidden|denied|expired|policy|safety|moderat|filter|flagged|inappropriate|sensitive|risk|blocked',
  'overload|memory|unavailable|took too long|timeout|timed out|deadline|internal (?:server )?error|unsupported|(?:not|\\w+n t) (?:\\w+ )?support|unknown (?:\\w+ )?(?:param|field|model|name|variant)|unrecogni',
  'expected (?:\\w+ )?role|not be (?:verified|decrypted)',
  'not (?:found|exist|allowed|permitted|enabled|available|a valid)|deprecated|required|missing|empty|parse|deserializ|json|must|should|cannot be|alternate|duplicate|too (?:small|short|complex)|invalid (?:model|type|value|image|role|base64)',
)

/** In a sentence about tools or thinking, these show that the cause is a setting, a key or a size. */
export const NON_STRUCTURAL_CAUSE = compileAlternatives(
  'support|tool choice|effort|budget|too (?:long|large)|tokens|request signature|access key|auth|parser|schema',
)
export const ADVICE = /^(?:please|try|consider|reduce|remove|shorten|use|start|run)\b/
export const INVALID = compileAlternatives('invalid|illegal|not valid')
/** Faults of `max_tokens` other than being too large. */
export const OTHER_OUTPUT_FAULT = compileAlternatives(
  'support|same time|both|together|at least|greater|positive|integer|type\\b|required|missing|unknown|unrecogni|minimum|below|instead',
)
