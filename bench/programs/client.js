// Sends the last requests of a session through one interface. Prints the time of the first, and the median of the rest.
import { readFileSync } from 'node:fs'
import { median } from '../harness/statistics.ts'
import { postRequest } from './post.js'

const options = JSON.parse(process.argv[2])
const { libraryUrl, settings, bodyPath, messagesKey, messageCounts, requestPath } = options
// `plimsoll run` sets this variable.
const { baseUrl = process.env.OPENAI_BASE_URL } = options

/** Each function returns one that sends a request, given both as an object and as JSON. */
const TRANSPORTS = {
  async fit() {
    const compactor = (await import(libraryUrl)).createCompactor(settings)
    return (body) => compactor.fit(body)
  },
  async fetch() {
    // Node loads `Response` on first use, which is not the wrapper's cost.
    await Response.json({}).text()
    const fetch = (await import(libraryUrl)).createFetch({ ...settings, fetch: async () => Response.json({}) })
    return async (_body, json) => {
      const response = await fetch(baseUrl + requestPath, { method: 'POST', body: json })
      const text = await response.text()
      if (!response.ok) throw new Error(`createFetch returned status ${response.status}: ${text}`)
    }
  },
  http: () => (_body, json) => postRequest(baseUrl + requestPath, json),
}

const send = await TRANSPORTS[options.transport]()
const session = JSON.parse(readFileSync(bodyPath, 'utf8'))
const durations = []
for (const messageCount of messageCounts) {
  const body = { ...session, [messagesKey]: session[messagesKey].slice(0, messageCount) }
  const json = JSON.stringify(body)
  const startTime = performance.now()
  await send(body, json)
  durations.push(performance.now() - startTime)
}
console.log(JSON.stringify({ firstMs: durations[0], stepMs: median(durations.slice(1)) }))
