import { once } from 'node:events'
import { request } from 'node:http'
import { text } from 'node:stream/consumers'

const HEADERS = { 'content-type': 'application/json', authorization: 'Bearer none' }

/** Posts `body`, and returns the response with the time until its last byte. Throws unless the status is 200. */
export async function postRequest(url, body, headers = {}) {
  const startTime = performance.now()
  const outgoing = request(url, { method: 'POST', headers: { ...HEADERS, ...headers } }).end(body)
  const [response] = await once(outgoing, 'response')
  const responseText = await text(response)
  if (response.statusCode !== 200) throw new Error(`${url} returned status ${response.statusCode}: ${responseText}`)
  return { elapsedMs: performance.now() - startTime, text: responseText, headers: response.headers }
}
