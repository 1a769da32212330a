const CHARACTERS_PER_TOKEN = 4
export const TRIM_OPTIONS = {
  strategy: 'last',
  includeSystem: true,
  startOn: ['human', 'ai'],
  endOn: ['human', 'tool'],
}

const getText = ({ content }) =>
  typeof content === 'string' ? content : (content ?? []).map(({ text }) => text ?? '').join('')

/**
 * Each method imports its library, and returns `createFitter(settings)`. A fitter takes the requests of one session in
 * order, and resolves to the fitted body, or to undefined if the request is irreducible.
 */
export const METHODS = {
  identity: async () => () => async (body) => body,

  async plimsoll(libraryUrl) {
    const { createCompactor, IrreducibleError } = await import(libraryUrl)
    return (settings) => {
      const compactor = createCompactor(settings)
      return async (body) => {
        try {
          return (await compactor.fit(body)).body
        } catch (error) {
          if (error instanceof IrreducibleError) return undefined
          throw error
        }
      }
    }
  },

  // Each message is converted and counted once. Its id is its index in the request.
  async trimMessages() {
    const { AIMessage, HumanMessage, SystemMessage, ToolMessage, trimMessages } =
      await import('@langchain/core/messages')
    const classByRole = {
      system: SystemMessage,
      developer: SystemMessage,
      user: HumanMessage,
      assistant: AIMessage,
      tool: ToolMessage,
    }
    return ({ contextWindow }) => {
      const convertedMessages = []
      const tokenCounts = []
      return async (body) => {
        for (const message of body.messages.slice(convertedMessages.length)) {
          const content = getText(message)
          const calls = message.tool_calls ?? []
          const fields = { id: String(convertedMessages.length), content, tool_call_id: message.tool_call_id }
          if (calls.length > 0) fields.tool_calls = calls.map(({ id, function: { name } }) => ({ id, name, args: {} }))
          convertedMessages.push(new classByRole[message.role](fields))
          const length = calls.reduce((total, call) => total + call.function.arguments.length, content.length)
          tokenCounts.push(Math.ceil(length / CHARACTERS_PER_TOKEN))
        }
        const keptMessages = await trimMessages(convertedMessages, {
          ...TRIM_OPTIONS,
          maxTokens: contextWindow,
          tokenCounter: (messages) => messages.reduce((total, { id }) => total + tokenCounts[id], 0),
        })
        return { ...body, messages: keptMessages.filter(Boolean).map(({ id }) => body.messages[id]) }
      }
    }
  },
}
