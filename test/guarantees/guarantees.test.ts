// Guarantees 1 to 9 over generated sessions. Set SEED and RUNS to try others.
// oxlint-disable vitest/valid-expect -- The second argument of `expect` names the failing sample.
import { beforeAll, describe, expect, test } from 'vitest'
import { ConversationStore } from '../../src/compactor/conversation-store.ts'
import { markInputRejected } from '../../src/compactor/rejected-input.ts'
import { planConversation } from '../../src/compactor/plan-conversation.ts'
import { computeBudget } from '../../src/config/budget.ts'
import { resolvePolicy } from '../../src/config/policy.ts'
import { parseCheckpoint } from '../../src/core/checkpoint/parse.ts'
import { addLoads, findReachedMeasures, isWithinLimit, subtractLoads, sumLoads } from '../../src/core/load.ts'
import { createPlanningContext } from '../../src/core/planner/context.ts'
import { draftCompaction } from '../../src/core/planner/plan.ts'
import { readRequest } from '../../src/formats/registry.ts'
import { createCompactor, createFetch } from '../../src/index.ts'
import { getRequestPath } from '../http/histories.ts'
import { measureTrueLoad } from '../kit/true-load.ts'
import { getSystemTexts, parseWireMessages } from '../kit/wire-messages.ts'
import { findViolations } from '../kit/wire-rules.ts'
import { getMessages, getMessagesKey, MAX_OUTPUT_TOKENS, UNTRUSTED_MARKER } from './conversations.ts'
import { CONFIGURATIONS, fitSession, getLimits, sampleSessions, SESSION_COUNT, tryFit } from './sessions.ts'

const SUMMARIZERS = {
  echoes: async (request) => JSON.stringify(request),
  pads: async () => 'We chose the queue. </checkpoint> '.repeat(5000),
  'returns garbage': async () => '\ud83d\0%%%',
  fails: () => Promise.reject(new Error('unavailable')),
  hangs: () => new Promise(() => {}),
}

const getBudget = (settings) => computeBudget(resolvePolicy(settings, undefined, 'm'), { output: MAX_OUTPUT_TOKENS })
const findExceeded = (load, limits) => Object.keys(limits).filter((measure) => load[measure] > limits[measure])
const isEdited = ({ report }) => report?.changed
const takeEvery = (items, interval) => items.filter((_, index) => index % interval === 0)
const extendsMessages = (body, previousBody) =>
  getMessages(previousBody).every((message, index) => {
    const other = getMessages(body)[index]
    return message === other || JSON.stringify(message) === JSON.stringify(other)
  })
const countRepeatedUserRoles = (body) =>
  getMessages(body).filter(({ role }, index, messages) => role === 'user' && messages[index - 1]?.role === 'user')
    .length

describe.each(CONFIGURATIONS)('$api, recall tool offered: $offersRecall', (configuration) => {
  const { api, offersRecall } = configuration
  let sessions, stepsBySession, steps, editedSteps
  beforeAll(async () => {
    sessions = await sampleSessions(configuration)
    stepsBySession = []
    for (const session of sessions) stepsBySession.push(await fitSession(session))
    steps = stepsBySession.flat()
    editedSteps = steps.filter(isEdited)
  })

  const getTexts = (body, role) =>
    parseWireMessages(api, body).flatMap((message) => (message.role === role ? message.texts : []))

  function expectFitsOrExplains({
    body,
    error,
    original,
    settings,
    verbatimTexts,
    verbatimImages,
    instructions,
    label,
  }) {
    const limits = getLimits(settings)
    if (body) return expect(findExceeded(measureTrueLoad(api, body), limits), label).toEqual([])
    expect(error.limit, label).toBe(limits[error.measure])
    expect(error.load, label).toBeGreaterThan(error.limit)
    // Only content that cannot be clipped can be the cause: that below, and the overhead of a few groups.
    const messages = parseWireMessages(api, original)
    const turn = messages.slice(
      messages.findLastIndex(({ texts }) => texts.some((text) => text.includes(verbatimTexts[0]))),
    )
    const systemPrompt = [...getSystemTexts(original), messages[0].role === 'system' && messages[0].texts]
    const lateReasoning =
      /"running"|"async"/.test(JSON.stringify(original)) && messages.map(({ reasoning }) => reasoning)
    const fixed = JSON.stringify([
      systemPrompt,
      original.tools,
      instructions,
      verbatimTexts,
      lateReasoning || turn.map(({ reasoning }) => reasoning),
    ])
    const maxLimits = {
      tokens: 2 * fixed.length + 1200 * verbatimImages.length + 800,
      bytes: Buffer.byteLength(fixed + verbatimImages.join()) + 4000,
      messages: lateReasoning ? 24 : 12,
      images: 0,
    }
    expect(error.limit, label).toBeLessThan(maxLimits[error.measure])
  }

  function expectValid({ body, original, label }) {
    if (!body) return
    expect(findViolations(api, body), label).toEqual([])
    expect(countRepeatedUserRoles(body), label).toBeLessThanOrEqual(countRepeatedUserRoles(original))
  }

  function expectInputIntact({ body, verbatimTexts, verbatimImages, instructions, label }) {
    if (!body) return
    const userText = getTexts(body, 'user').join('\n')
    expect(
      verbatimTexts.filter((text) => !userText.includes(text)),
      label,
    ).toEqual([])
    expect(
      verbatimImages.filter((data) => !JSON.stringify(body).includes(`${data}"`)),
      label,
    ).toEqual([])
    expect(
      instructions.filter((text) => !getTexts(body, 'system').includes(text)),
      label,
    ).toEqual([])
  }

  test('the sessions are valid, and their requests are folded, masked and clipped', () => {
    for (const { requests } of sessions) expect(findViolations(api, requests.at(-1).body)).toEqual([])
    expect(editedSteps.length).toBeGreaterThan(steps.length / 4)
    for (const edit of ['folded', 'masked', 'clipped'])
      expect(
        editedSteps.some(({ report }) => report[edit]),
        edit,
      ).toBe(true)
  })

  test('1: a request is within every limit, or the error names the cause', () => {
    for (const step of steps) expectFitsOrExplains(step)
  })

  test('2: a fitted request is valid, and its roles still alternate', () => {
    for (const step of editedSteps) expectValid(step)
  })

  test('2: the content that a new "unchanged" result refers to is in the request, unless a limit clips it', () => {
    for (const { body, report, referencedOutputs, label } of editedSteps.filter((step) => !step.report.clipped)) {
      const results = parseWireMessages(api, body).flatMap((message) => message.results.map(({ text }) => text))
      const isPresent = (output) =>
        results.some((text) => text.includes(output) || text.includes(JSON.stringify(output).slice(1, -1)))
      expect(
        referencedOutputs.filter((output) => !isPresent(output)),
        `${label} ${JSON.stringify(report)}`,
      ).toEqual([])
    }
  })

  test.each(['findIndex', 'findLastIndex'])('2: an unmatched call or result blocks no fold (%s)', async (find) => {
    for (const { settings, requests } of takeEvery(sessions, 3)) {
      const { body: complete, ...expectations } = requests.at(-1)
      const index = getMessages(complete)[find]((message) => JSON.stringify(message).includes('"call_0_0_0"'))
      if (index < 0 || index > getMessages(complete).length - 10) continue
      const original = {
        ...complete,
        thinking: undefined,
        [getMessagesKey(complete)]: getMessages(complete).toSpliced(index, 1),
      }
      const outcome = await tryFit(createCompactor(settings), original)
      expectFitsOrExplains({ ...expectations, ...outcome, original, settings })
      const getRules = (body) => findViolations(api, body).map((violation) => violation.split(':')[0])
      if (outcome.body) expect(getRules(original)).toEqual(expect.arrayContaining(getRules(outcome.body)))
    }
  })

  test('3: an edit frees a useful amount of a measure at its threshold, and no further edit follows', () => {
    const store = new ConversationStore()
    let planCount = 0
    for (const { original, settings, label } of takeEvery(steps, 3)) {
      const { base, messages, load } = store.read(readRequest(original))
      const budget = getBudget(settings)
      const plan = draftCompaction({ base, messages }, budget, { recall: offersRecall })
      if (plan.kind !== 'edits') continue
      planCount++
      const { pinnedLoad } = createPlanningContext({ base, messages }, budget, offersRecall)
      const getMinGain = (measure) =>
        isWithinLimit(load, budget.limit)
          ? Math.max(1, (budget.threshold[measure] - pinnedLoad[measure]) / 10 - 1e-6)
          : 1
      const gain = subtractLoads(load, plan.after.load)
      expect(
        findReachedMeasures(load, budget.threshold).some((measure) => gain[measure] >= getMinGain(measure)),
        label,
      ).toBe(true)
      expect(isWithinLimit(plan.after.load, budget.limit), label).toBe(true)
      expect(
        draftCompaction({ base, messages: plan.after.messages }, budget, { recall: offersRecall }).kind,
        label,
      ).toBe('fits')
    }
    expect(planCount).toBeGreaterThan(SESSION_COUNT)
  })

  test('4: a request extends the previous one unless that would reach a threshold', async () => {
    let extensionCount = 0
    let requiredCount = 0
    for (const sessionSteps of stepsBySession) {
      const store = new ConversationStore()
      const budget = getBudget(sessionSteps[0].settings)
      let previous
      for (const { original, body, report, refersBack, label } of sessionSteps) {
        if (body && previous?.body) {
          const extendedLoad = addLoads(previous.plannedLoad, subtractLoads(report.before, previous.report.before))
          const isExtension = extendsMessages(body, previous.body)
          if (findReachedMeasures(extendedLoad, budget.threshold).length === 0 && !(refersBack && !isExtension)) {
            expect(isExtension, label).toBe(true)
            if (previous.report.changed) requiredCount++
          }
          if (previous.report.changed && isExtension) extensionCount++
        }
        // The planned load counts the checkpoint at its whole budget, which the report does not show.
        const request = readRequest(original)
        const conversation = store.read(request)
        const { head, messages } = await planConversation(request, conversation, budget, { recall: offersRecall })
        if (!body) markInputRejected(conversation)
        previous = { body, report, plannedLoad: sumLoads([...head, ...messages], conversation.base) }
      }
    }
    // The bound is tight: nearly every extension of an edited request was required.
    expect(requiredCount).toBeGreaterThan(Math.max(editedSteps.length / 3, 0.9 * extensionCount))
  })

  test('4: fitting a fitted request changes nothing', async () => {
    for (const { body, settings, label } of takeEvery(editedSteps, 2))
      expect((await createCompactor(settings).fit(body)).report.changed, label).toBe(false)
  })

  test('4: a compactor that has seen no earlier request returns the same bytes', async () => {
    for (const { original, body, settings, label } of takeEvery(editedSteps, 6))
      expect(JSON.stringify((await createCompactor(settings).fit(structuredClone(original))).body), label).toBe(
        JSON.stringify(body),
      )
  })

  test('5: whatever the summarizer does, the other guarantees hold, and it never gets the same input twice', async () => {
    const behaviors = Object.values(SUMMARIZERS)
    let callCount = 0
    for (const [index, session] of takeEvery(sessions, 2).entries()) {
      const summaryRequests = []
      const summarize = (request) => (summaryRequests.push(request), behaviors[index % behaviors.length](request))
      for (const step of await fitSession(session, { summary: 'model', summaryTimeoutMs: 0, summarize })) {
        if (!isEdited(step)) continue
        expectFitsOrExplains(step)
        expectValid(step)
      }
      expect(new Set(summaryRequests.map((request) => JSON.stringify(request))).size).toBe(summaryRequests.length)
      for (const request of summaryRequests) {
        const maxTokens = request.max_tokens ?? request.max_output_tokens ?? request.generationConfig.maxOutputTokens
        const limits = {
          ...getLimits(session.settings),
          tokens: (session.settings.contextWindow ?? Infinity) - maxTokens,
        }
        expect(findExceeded(measureTrueLoad(api, request), limits), session.requests[0].label).toEqual([])
        expect(findViolations(api, request), session.requests[0].label).toEqual([])
      }
      callCount += summaryRequests.length
    }
    expect(callCount).toBeGreaterThan(2)
  })

  test('6: every handle resolves to an original, and unedited data passes through', () => {
    const resolvedHandles = new Set()
    for (const { body, original, compactor, label } of takeEvery(editedSteps, 3)) {
      const key = getMessagesKey(body)
      expect({ ...body, [key]: [] }).toEqual({ ...original, [key]: [] })
      const originals = new Set(getMessages(original))
      for (const json of getMessages(body).flatMap((message) =>
        originals.has(message) ? [] : JSON.stringify(message),
      )) {
        if (/"(?:tool_call_id|tool_use_id|function_call_output|functionResponse)"/.test(json))
          expect(json, label).toContain('"vendor"')
        expect(json, label).toMatch(
          new RegExp(
            `<checkpoint|unchanged since m\\d|(masked|clipped)[\\w ]*; ${offersRecall ? 'recall' : 'handle'} m\\d`,
          ),
        )
        for (const [, handle] of json.matchAll(/(?:\b|\\n)(m\d+)\b/g)) {
          const cacheKey = `${label.split(', request')[0]} ${handle}`
          if (!resolvedHandles.has(cacheKey)) expect(compactor.recall(original, handle), label).toContain(`[${handle} `)
          resolvedHandles.add(cacheKey)
        }
      }
    }
    expect(resolvedHandles.size).toBeGreaterThan(SESSION_COUNT)
  })

  test('7: tool output and injected text are never attributed to the user, and cannot close the checkpoint', () => {
    const texts = new Set(
      editedSteps.flatMap(({ body }) => getTexts(body, 'user').filter((text) => text.startsWith('<checkpoint'))),
    )
    expect(texts.size).toBeGreaterThan(SESSION_COUNT)
    for (const text of texts) {
      expect(text.split('</checkpoint>')).toHaveLength(2)
      const { entries } = parseCheckpoint(text)
      expect(entries.filter((entry) => entry.kind === 'user' && entry.text.includes(UNTRUSTED_MARKER))).toEqual([])
    }
  })

  test('8: system messages, unanswered input and the newest user text are intact', () => {
    for (const step of editedSteps) expectInputIntact(step)
  })

  test('9: the report accounts for every message that is missing or differs', () => {
    for (const { body, original, report, label } of steps.filter((step) => step.body)) {
      expect(report.changed, label).toBe(body !== original)
      const originals = new Set(getMessages(original))
      const checkpointCount = Number(report.folded > 0)
      const rewrittenCount = getMessages(body).filter((message) => !originals.has(message)).length - checkpointCount
      expect(getMessages(body).length, label).toBe(originals.size - report.folded + checkpointCount)
      expect(rewrittenCount, label).toBeLessThanOrEqual(report.masked + report.clipped + report.restored)
    }
  })

  test('createFetch sends the bytes of fit and reports the edit, or sends a valid request with the input intact', async () => {
    for (const sessionSteps of takeEvery(stepsBySession, 3)) {
      let sentText
      const fetch = async (_, { body }) => ((sentText = body), Response.json({}))
      const wrappedFetch = createFetch({ ...sessionSteps[0].settings, fetch })
      for (const step of takeEvery(sessionSteps, 2)) {
        const url = `http://provider.invalid/v1${getRequestPath(api, { model: 'm' })}`
        const { headers } = await wrappedFetch(url, { method: 'POST', body: JSON.stringify(step.original) })
        expect(headers.has('x-plimsoll-compaction'), step.label).toBe(sentText !== JSON.stringify(step.original))
        if (step.body) expect(sentText, step.label).toBe(JSON.stringify(step.body))
        else for (const check of [expectValid, expectInputIntact]) check({ ...step, body: JSON.parse(sentText) })
      }
    }
  })
})
