/** Terms of other languages, so that the English patterns match every error. Earlier rows take precedence. */
const TRANSLATIONS: readonly (readonly [english: string, foreign: string])[] = [
  ['per minute', '每分钟|每分鐘|分钟内|毎分|분당|в минуту|por minuto|par minute|pro minute'],
  ['per day', '每[天日月秒]|每小时|[今当本][日天月周]|小时内'],
  ['rate limit', '频率|頻率|频繁|頻繁|限流|速率|并发|レート制限|请求数|请求次数|请求过多|частот'],
  ['quota', '额度|額度|配额|套餐|预算|配額|余额|餘額|欠费|用量|квот|cuota'],
  ['try again later', '稍[后後候]'],
  ['overloaded', '负载|繁忙|饱和'],
  ['policy', '敏感|违规|不安全|审核|合规'],
  ['unauthorized', '鉴权|认证|密钥|无权|权限|无效的?令牌|令牌(?:无效|已过期|验证)'],
  ['timeout', '超时'],
  ['unsupported', '不支持'],
  ['not found', '不存在|未找到|找不到'],
  ['missing', '缺少|缺失'],
  ['matching', '对应|匹配'],
  ['tool call', '工具调用'],
  ['tools', '工具'],
  ['max output', '最大(?:输出|生成)'],
  ['output', '输出|生成'],
  ['context', '上下文|コンテキスト|컨텍스트|контекст[а-я]{0,3}|\\bcontext[oe]\\b|kontext'],
  ['at most', '不[能得可应]?(?:超过|大于)|最多|至多|小于等于'],
  ['too long', '[过太超過][长長]|長すぎ|너무 깁|слишком длин|demasiado larg|trop long|zu lang'],
  ['too large', '[过太過]大|大きすぎ|слишком больш|demasiado grande|zu groß'],
  ['too many', '[过太過]多|多すぎ'],
  ['exceeds', '超[过出限過]了?|大于|超え|초과|превыш[а-я]{0,5}|excede|supera|dépasse|überschr[a-z]{0,6}'],
  ['maximum', '最大|최대|максимальн[а-я]{0,3}|máxim[oa]|maximale'],
  ['limit', '上限|限制|制限|лимит|límite|\\blimite\\b'],
  ['range', '范围'],
  ['current', '当前|當前|实际|本次'],
  ['body', '请求体|請求體|报文'],
  ['request', '请求|請求'],
  ['system prompt', '系统(?:提示词?|消息|指令)'],
  ['audio', '音频|语音'],
  ['video', '视频'],
  ['file', '文件|附件'],
  ['turn count', '轮[数次]'],
  ['turns', '轮'],
  ['message count', '(?:消息|訊息|对话)(?:的)?(?:数量|条数|数)'],
  ['messages', '条消息|消息|訊息|条'],
  ['images', '张?图[片像]|圖片|画像|张'],
  ['input', '输入|輸入|提示词|文本|内容|入力|입력'],
  ['history', '对话|對話|历史|会话'],
  ['length', '长度|長度|länge'],
  ['tokens', '令牌|词元|トークン|토큰|токен[а-я]{0,2}'],
  ['bytes', '字节'],
  ['characters', '字符'],
  ['invalid', '非法|无效|有误|不合法'],
]
const FOREIGN_TERM = new RegExp(TRANSLATIONS.map(([, foreign]) => `(${foreign})`).join('|'), 'g')

const translateTerm = (...match: unknown[]): string => ` ${TRANSLATIONS.find((_, row) => match[row + 1])?.[0]} `

/** Thousands separated by spaces, apostrophes or underscores. A preceding status is not part of the number. */
const SPACED_THOUSANDS =
  /(?<![\w.$]|\d[:,'’-]|[a-z]-)(?!(?<=(?:code|status|error|http)[ :=]{1,3})[45]\d\d |[45]\d\d [45]\d\d\b)[1-9]\d{0,2}([ '’_])\d{3}(?:\1\d{3}){0,2}(?![a-z\d]|[.,]\d)/g
/** Thousands separated by dots. Before a unit such as MB the dot is a decimal point, and four groups are an address. */
const DOTTED_THOUSANDS =
  /(?<![\w.$]|\d[:,-]|[a-z]-)[1-9]\d{0,2}(?:\.\d{3}){1,2}(?![\w%]|[.,]\d| ?(?:[kmg]i?b?|ms|s|sec\w{0,4})\b)/g
const removeSeparators = (number: string): string => number.replace(/\D/g, '')

/** Converts a statement to lower-case English with unseparated numbers, and removes URLs and request ids. */
export function normalizeErrorText(statement: string): string {
  return statement
    .normalize('NFKC')
    .replace(/https?:\/\/\S+/g, ' ')
    .replace(/\b(?:request|trace|correlation)[ _-]?id["']?[ :=]{1,3}["']?[\w-]+/gi, ' ')
    .replace(/([a-z]{2})([A-Z][a-z])/g, '$1 $2')
    .toLowerCase()
    .replace(FOREIGN_TERM, translateTerm)
    .replace(/(?<![\d,[])\d{1,3}(?:,\d{3}){1,4}(?!\d)/g, removeSeparators)
    .replace(SPACED_THOUSANDS, removeSeparators)
    .replace(DOTTED_THOUSANDS, removeSeparators)
    .replace(/(?<=\d)(?=char)/g, ' ')
    .replace(/(?<![\d.])(\d{1,6}) ?万/g, '$10000')
    .replaceAll(' vs. ', ' vs ')
    .replace(/。/g, '. ')
    .replace(/[_`'"*\u0080-\u2263\u2266-\uffff]/g, ' ')
    .replace(/\s+/g, ' ')
    .trim()
}
