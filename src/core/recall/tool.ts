/** The definition of the recall tool in every adapter. Stored sessions are recognized by `description`: do not change it. */
export const RECALL_TOOL = {
  name: 'recall',
  description:
    'Returns text that Plimsoll took out of this conversation to save space: anything masked, clipped or behind a checkpoint. ' +
    'Give a handle such as m123 for that whole message, or a name, path or a few words to search for.',
  parameters: {
    type: 'object' as const,
    properties: {
      query: {
        type: 'string' as const,
        description: 'A handle such as m123, a range such as m120-m130, or words to search for.',
      },
      page: { type: 'integer' as const, description: 'Which page of the result to return, from 1.' },
    },
    required: ['query'],
  },
}
