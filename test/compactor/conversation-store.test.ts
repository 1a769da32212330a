import { expect, test } from 'vitest'
import { ConversationStore } from '../../src/compactor/conversation-store.ts'
import { readRequest } from '../../src/formats/registry.ts'
import { createChatSession, createReadSteps } from './chat-session.ts'

const read = (store, body, owner = 'owner') => store.read(readRequest(body), owner)

test('a growing conversation keeps its state, and only its new messages are parsed', () => {
  const store = new ConversationStore()
  const first = read(store, createChatSession(5))
  const second = read(store, createChatSession(6))
  expect(second.state).toBe(first.state)
  expect(second.messages.filter((message) => !first.messages.includes(message))).toHaveLength(2)
})

test('a conversation keeps its state when the system message after its first user message is rewritten', () => {
  const store = new ConversationStore()
  const task = { role: 'user', content: 'Fix the parser.' }
  const first = read(store, { messages: [task, { role: 'system', content: [{ type: 'text', text: 'Linux' }] }] })
  const second = read(store, { messages: [task, { role: 'system', content: 'Linux' }, ...createReadSteps(0, 1, 10)] })
  expect(second.state).toBe(first.state)
})

test('the id is the same in a new store, whatever the length of the conversation', () => {
  const { id } = read(new ConversationStore(), createChatSession(1)).state
  expect(id).toMatch(/^[\da-f]{12}$/)
  expect(read(new ConversationStore(), createChatSession(9)).state.id).toBe(id)
})

test('a branch, another task and another owner each get their own state and id', () => {
  const store = new ConversationStore()
  const branch = { messages: [...createChatSession(1).messages, ...createReadSteps(9, 10, 50)] }
  const states = [
    read(store, createChatSession(9)),
    read(store, branch),
    read(store, createChatSession(9, 10, 'Fix the lexer.')),
    read(store, createChatSession(9), 'another owner'),
  ].map(({ state }) => state)
  expect(new Set(states.map(({ id }) => id)).size).toBe(4)
  expect(read(store, createChatSession(10)).state).toBe(states[0])
})

test('the least recently used of more than 256 conversations is evicted', () => {
  const store = new ConversationStore()
  const readTask = (index) => read(store, { messages: [{ role: 'user', content: `Task ${index}` }] }).state
  const states = Array.from({ length: 257 }, (_, index) => readTask(index))
  expect(readTask(1)).toBe(states[1])
  expect(readTask(0)).not.toBe(states[0])
})
