import { readMessage, type WireRequest } from '../../src/formats/read-body.ts'
import { createSnapshot } from '../../src/formats/snapshot.ts'
import { createSessionBody } from '../http/histories.ts'
import { getSentList, MESSAGES_KEYS, type Api } from '../kit/wire-messages.ts'

export const createUser = (...content: object[]) => ({ role: 'user', content })
export const createAssistant = (...content: object[]) => ({ role: 'assistant', content })

export function readHistory(request: WireRequest) {
  const history = []
  for (const [id, message] of request.messages.entries())
    history.push(readMessage(request, id, createSnapshot(message), history.at(-1)))
  return history
}

/** Returns the messages of tool rounds `start` to `end`, exclusive. Each result is about 300 tokens. */
export const createRounds = (api: Api, start: number, end: number): any[] =>
  getSentList(api, createSessionBody(api, end, { lines: 20 })).slice(1 + 2 * start)

/** Creates a request in which `messages` follow the task. */
export function createBody(api: Api, messages: object[], parameters = {}): any {
  const body = createSessionBody(api, 0, parameters)
  return { ...body, [MESSAGES_KEYS[api]]: [...getSentList(api, body), ...messages] }
}
