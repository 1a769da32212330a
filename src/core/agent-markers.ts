// Everything that is specific to one agent's tools or injected text. The rest of the core uses only these patterns.

/** What a harness injected into a user message. `notice` is anything else, such as a reminder for one step. */
export type InjectedKind =
  | 'projectFile'
  | 'skill'
  | 'environment'
  | 'catalog'
  | 'agentSummary'
  | 'report'
  | 'output'
  | 'notice'

/** Tags whose blocks a harness injects. People write `<instructions>` and `<context>` too, so those are not listed. */
export const INJECTED_TAG =
  /^(?:system[-_](?:reminder|notification|note|notice|message|warning|info)|(?:local[-_])?command[-_](?:caveat|message|stdout|stderr|output)|(?:bash|shell)[-_](?:input|stdout|stderr|output)|user[-_]shell[-_]command|ide[-_]\w+|(?:environment|runtime|workspace|session|untrusted|loaded|hook|\w+_plugin)[-_](?:context|details|info)|goal_(?:complete|blocked)|(?:permissions|apps|skills?|plugins|user|workspace|agents?)[-_ ]instructions|(?:available|loaded)[-_](?:skills|tools|deferred[-_]tools)|skill[-_]content|activated_skill|state_snapshot|collaboration[-_]mode|multi_agent_\w+|personality[-_]spec|turn[-_]aborted|[\w-]+[-_](?:reminder|notification|hook)|(?:tool|function)[-_](?:results?|response|output))$/i

/** Tags around a program's output, which can contain anything, including the closing tag. */
export const OUTPUT_TAG = /(?:stdout|stderr|output|results?|response|notification|untrusted_context)$/i

/** Openings after which the whole text block is injected. */
export const INJECTED_OPENINGS: readonly (readonly [InjectedKind, RegExp])[] = [
  ['skill', /^(?:Base directory for this skill: |<skill>\s{0,4}<name>)/],
  ['environment', /^Current runtime context[.:]/],
  [
    'agentSummary',
    /^(?:This session is being continued from a previous conversation|The conversation history before this point was compacted|Another language model started to solve this problem|Here is a summary of the conversation to date:\n\n|<state_snapshot>)/,
  ],
  ['output', /^(?:OBSERVATION:|EXECUTION RESULT of \[|<returncode>-?\d+<\/returncode>)/],
  [
    'notice',
    /^(?:Time sampled while preparing turn |Caveat: The messages below were generated|\w{1,24} hook (?:feedback|additional context):|(?:\[Request interrupted by user[^\]\n]{0,40}\]|Tool loaded\.|Skill \S{1,80} is already loaded[^\n]{0,80})\s*$)/,
  ],
]

/**
 * Agents without native tool calls: an action in the assistant's text, and the opening of the user message that holds
 * its result. A person could write either, so only the pair identifies tool output.
 */
export const TEXT_PROTOCOLS: readonly { action: RegExp; result: RegExp }[] = [
  // ReAct and smolagents
  {
    action: /^(?:(?:Action(?: Input)?(?: \d+)?|Calling tools|Code|行动|动作) ?[:：]|<(?:code>|tool_call>|function=))/m,
    result:
      /^(?:Call id: \S+\r?\n(?:Observation|Error)|Observation(?: \d+)?|(?:Tool|Function) (?:[Rr]esult|[Oo]utput|[Rr]esponse)|观察(?:结果)?) ?[:：]/,
  },
  // SWE-agent and AutoGen
  {
    action: /^```/m,
    result: /^(?:Observation:\r?\n|exitcode: -?\d+ \(execution (?:succeeded|failed)\)\r?\nCode output:)/,
  },
  // Terminus
  {
    action: /["<](?:keystrokes|commands)[">]/,
    result: /^(?:New Terminal Output|Current Terminal Screen|Current terminal state|Previous response had warnings):/,
  },
]

/** Whole blocks that report a command which the user ran: Aider's and pi's. Any text after the output prevents a match. */
export const OUTPUT_TEMPLATES: readonly RegExp[] = [
  /^I ran this command:\n\n.+\n\nAnd got this output:\n\n[^]*\n\n$/,
  /^Ran `.+`\n(?:```\n(?![^]*?\n```[^]*\n```)[^]*\n```|\(no output\))(?:\n\n(?:\(command cancelled\)|Command exited with code -?\d+|\[Output truncated.*\]))*$/,
]

/** Cline's, Roo Code's and opencode's header of a result, whose content is the rest of the block or else the next block. */
export const RESULT_HEADER =
  /^(?:\[(?<tool>\w{1,40})(?: (?:for|to|in) [^]{0,20000}?)?\] Result:|Called the Read tool with the following input: \{.*\}$)/
/** Openings of such a result that can also relay the user's feedback on the call. */
export const RESULT_WITH_FEEDBACK =
  /^\s{0,4}(?:The user (?:denied|approved|provided|has provided)\b|Command is still running in the user's terminal|\{"status":"\w+",(?:"message":"[^"]*",)?"feedback":")/
export const FEEDBACK_BLOCK = /\b(?:feedback|context)\b[^\n]{0,120}\n<(feedback|user_message)>/
export const USER_REPLY_BLOCK = /<(feedback|answer|user_message)>/

/** The blocks around the files that Gemini CLI and Qwen Code attach for `@path`. */
export const FILE_SECTION_START = '--- Content from referenced files ---'
export const FILE_SECTION_END = '--- End of content ---'

/** Classifies any other injected block by its first few hundred characters. The first match counts. */
export const INJECTED_CONTENT: readonly (readonly [InjectedKind, RegExp])[] = [
  ['notice', /^<(?:(?:local[-_])?command[-_](?:caveat|message|name|args)|turn[-_]aborted|ide[-_])/],
  ['report', /^<(?:task|agent|subagent)[-_]notification/],
  [
    'output',
    /^<(?:[\w-]*(?:stdout|stderr|output|results?|response)|(?:bash|shell)[-_]input|user[-_]shell[-_]command|untrusted_context)>/,
  ],
  ['skill', /^(?:<system-reminder>\s*)?<(?:skill[-_]content|activated_skill)\b/],
  [
    'projectFile',
    /^<(?:user|workspace|agents?)[-_ ]instructions|\.md instructions\b|\bContents of \S+\.md\b|\b(?:Codebase and user|workspace|project) instructions\b|\binstructions from: /i,
  ],
  [
    'catalog',
    /^<(?:(?:skills|apps|plugins)_instructions|available[-_]|tools>)|\b(?:skills|tools|agent types)\b[^\n]{0,30}\bavailable\b/i,
  ],
  [
    'environment',
    /^(?:<(?:(?:environment|runtime|workspace|session|loaded)[-_]|permissions instructions|collaboration[-_]mode|personality[-_]spec|multi_agent_)|# Environment\b)/,
  ],
]

/** Wraps text that the user typed during a turn, although it arrives as an injected block. */
export const MID_TURN_USER_TEXT = /^<system-reminder>\s*The user sent (?:a new|the following) message/

/** Tools whose result is the user's reply. */
export const USER_INPUT_TOOL =
  /(?<!t)ask[_-]?(?:user|human|follow_?up|question)|(?:user|human)[_-]?input|(?:^|[_.-])(?:ask|questions?)$|attempt_completion|plan_mode_respond/i

/** Openings of a result in which the harness relays what the user said about a call. */
export const USER_FEEDBACK_RESULT =
  /^(?:The user (?:doesn't want to|denied|rejected|has provided feedback)|<user_message>)/

export const SKILL_TOOL =
  /^(?:(?:activate|load|use|invoke|view|read|get)[_-]?)?skill$|^skill[_-]?(?:load|view|read|get)$|^fetch_rules$/i
export const SUBAGENT_TOOL = /^task(?:_?output)?$|agent|delegate/i
export const PLAN_TOOL = /todo|plan(?![a-z])|planmode/i

/** Files that hold instructions for the agent when it reads them with a tool. */
export const INSTRUCTION_FILE_NAME = /(?:SKILL|AGENTS|CLAUDE|GEMINI|QWEN)(?:\.\w+)?\.md/
export const SKILL_FILE = /(?:^|[/\\])SKILL\.md$/
export const PROJECT_FILE = /(?:^|[/\\])(?:AGENTS|CLAUDE|GEMINI|QWEN)(?:\.\w+)?\.md$/

/** A result that refers to an earlier result instead of repeating it. */
export const UNCHANGED_RESULT =
  /\b(?:unchanged|(?:not|n't) (?:been )?(?:changed|modified))\b[^\n]{0,80}\b(?:since|above|earlier|previous)|\balready (?:been )?(?:loaded|read|in (?:the |your )?context)\b|^\W{0,4}(?:same as|identical to) (?:the )?(?:previous|earlier|last|above)\b|(?:文件|内容)[^\n]{0,20}(?:未|没有|无)(?:发生)?(?:更改|改变|修改|变化|变更)/i

/** Lines that a harness adds around a command's output. */
export const RESULT_METADATA_LINE =
  /^(?:(?:Chunk ID|Wall time|Original token count|Total output lines|Directory|Signal|Process Group PGID|Exit code):? .*|(?:Execution )?Error: \(none\)|Process exited with code \d+|Script completed|Output(?: \(stdout and stderr combined\))?:|\[(?:exit code|The command completed|Command finished|Current working directory|Python interpreter).*\]|<\/?untrusted_context>)$\n?/gim

/** A tool call inside the JavaScript of Codex's `exec` tool: the name, then the start of its argument. */
export const SCRIPT_TOOL_CALL = /\btools\.(\w+)\(/g

export const TRANSCRIPT_START = '<conversation>\n'
export const TRANSCRIPT_END = '\n</conversation>'

/** Summary requests that hold a whole transcript: the text before it, and each text that can follow after a blank line. */
export const SUMMARY_REQUESTS: readonly { agent: string; prefix: string; suffixes: readonly string[] }[] = [
  {
    agent: 'pi',
    prefix: '',
    suffixes: [
      'The messages above are a conversation to summarize.',
      '<previous-summary>\n',
      'This is the PREFIX of a turn that was too large to keep.',
      'Create a structured summary of this conversation branch',
    ],
  },
  {
    agent: 'opencode',
    prefix: 'Here is the conversation so far:\n\n',
    suffixes: [
      'Create a new anchored summary from the conversation history',
      'Here is the summary of the conversation before the <conversation> above:',
    ],
  },
]

/** Both agents start each record of a transcript with a label, such as `[User]: ` or `[Tool result]: `. */
export const TRANSCRIPT_RECORD_START = /^(?=\[(?:User|Assistant|Tool|System|Shell)[\w ]{0,20}\]: )/m
