// The model behind the judged score: an OpenAI-compatible endpoint, or answer files that any model can be asked to write.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import OpenAI from 'openai'

/** Answers `prompt` in a fresh context. Resolves to undefined if the answer is not available yet. */
export type AskModel = (name: string, prompt: string) => Promise<string | undefined>

export function createEndpointModel(baseURL: string, model: string, apiKey: string): AskModel {
  const client = new OpenAI({ baseURL, apiKey })
  return async (_name, content) => {
    const { choices } = await client.chat.completions.create({ model, messages: [{ role: 'user', content }] })
    return choices[0]?.message.content ?? ''
  }
}

/** Writes each prompt to `NAME.prompt.txt`, and reads its answer from `NAME.answer.txt`. Adds missing answers to `pendingPaths`. */
export function createFileModel(directory: string, pendingPaths: string[]): AskModel {
  mkdirSync(directory, { recursive: true })
  return async (name, prompt) => {
    const [promptPath, answerPath] = [join(directory, `${name}.prompt.txt`), join(directory, `${name}.answer.txt`)]
    if (existsSync(answerPath)) {
      if (existsSync(promptPath) && readFileSync(promptPath, 'utf8') !== prompt)
        throw new Error(`${answerPath} answers a prompt that has changed; delete it and run again`)
      return new TextDecoder().decode(readFileSync(answerPath))
    }
    writeFileSync(promptPath, prompt)
    pendingPaths.push(answerPath)
    return undefined
  }
}
