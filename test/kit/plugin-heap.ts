// DSH holds a session's whole log in memory, so the heap size does not measure the plugin. Nor does the sampling profiler,
// which attributes inlined host code to its caller. A heap snapshot shows what only the plugin's code keeps alive.
import { json } from 'node:stream/consumers'
import { getHeapSnapshot } from 'node:v8'

const PLUGIN_PATH = '/plimsoll/dist/'
const ROOT_NODE = 0
/** Names both edges to the value of a WeakMap entry, from its key and from its table. */
const WEAK_MAP_EDGE = /part of key .*/s

interface Edge {
  readonly type: string
  /** Set for properties and for V8's internal references. */
  readonly name: string | undefined
  readonly target: number
}

/** A heap snapshot, whose nodes are identified by index. */
interface HeapGraph {
  readonly nodeCount: number
  getNode(node: number): { type: string; name: string; size: number }
  getEdges(node: number): Edge[]
}

/** Returns the bytes of data that would be freed without the plugin's functions, scopes and class instances. Code is not counted. */
export async function measurePluginHeap(): Promise<number> {
  const graph = await readHeapGraph()
  const pluginNodes = findPluginNodes(graph)
  if (pluginNodes.size === 0) throw new Error(`the heap has no function from a path with ${PLUGIN_PATH}`)
  return sumReachableBytes(graph, new Set()) - sumReachableBytes(graph, pluginNodes)
}

async function readHeapGraph(): Promise<HeapGraph> {
  const { snapshot, nodes, edges, strings } = (await json(getHeapSnapshot())) as any
  const {
    node_fields: nodeFields,
    node_types: nodeTypes,
    edge_fields: edgeFields,
    edge_types: edgeTypes,
  } = snapshot.meta
  const readField = (node: number, field: string): number => nodes[node * nodeFields.length + nodeFields.indexOf(field)]
  const edgeOffsets = [0]
  for (let node = 0; node < snapshot.node_count; node++)
    edgeOffsets.push(edgeOffsets[node]! + readField(node, 'edge_count') * edgeFields.length)
  return {
    nodeCount: snapshot.node_count,
    getNode: (node) => ({
      type: nodeTypes[0][readField(node, 'type')],
      name: strings[readField(node, 'name')],
      size: readField(node, 'self_size'),
    }),
    getEdges(node) {
      const nodeEdges: Edge[] = []
      for (let offset = edgeOffsets[node]!; offset < edgeOffsets[node + 1]!; offset += edgeFields.length) {
        const type = edgeTypes[0][edges[offset]]
        const name = type === 'internal' || type === 'property' ? strings[edges[offset + 1]] : undefined
        nodeEdges.push({ type, name, target: edges[offset + 2] / nodeFields.length })
      }
      return nodeEdges
    },
  }
}

/** Returns the plugin's closures, their scopes, the module records that hold its exports, and its class instances. */
function findPluginNodes({ nodeCount, getNode, getEdges }: HeapGraph): Set<number> {
  const followEdge = (node: number | undefined, edgeName: string): number | undefined =>
    node === undefined ? undefined : getEdges(node).find(({ name }) => name === edgeName)?.target
  const pluginNodes = new Set<number>()
  for (let node = 0; node < nodeCount; node++) {
    const script = getNode(node).type === 'closure' ? followEdge(followEdge(node, 'shared'), 'script') : undefined
    if (script !== undefined && getNode(script).name.includes(PLUGIN_PATH)) pluginNodes.add(node)
  }
  const prototypes = new Set(Array.from(pluginNodes, (node) => followEdge(node, 'prototype')))
  prototypes.delete(undefined)
  // DSH references some instances directly, such as the receivers in the stack traces that it stores.
  for (let node = 0; node < nodeCount; node++) {
    const prototype = getNode(node).type === 'object' ? followEdge(node, '__proto__') : undefined
    if (prototypes.has(prototype)) pluginNodes.add(node)
  }
  for (const node of pluginNodes)
    for (const edgeName of ['context', 'previous', 'extension']) {
      const target = followEdge(node, edgeName)
      if (target !== undefined && /^system \/ (?:Context|SourceTextModule)\b/.test(getNode(target).name))
        pluginNodes.add(target)
    }
  return pluginNodes
}

function sumReachableBytes({ getNode, getEdges }: HeapGraph, excludedNodes: ReadonlySet<number>): number {
  const reachableNodes = new Set([ROOT_NODE])
  const seenWeakMapEntries = new Set<string>()
  let totalBytes = 0
  for (const node of reachableNodes) {
    const { type: nodeType, size } = getNode(node)
    if (nodeType !== 'code') totalBytes += size
    for (const { type, name, target } of getEdges(node)) {
      if (type === 'weak' || excludedNodes.has(target)) continue
      // A WeakMap's value is alive only if both its key and its table are.
      const entry = name?.match(WEAK_MAP_EDGE)?.[0]
      if (entry === undefined || seenWeakMapEntries.has(entry)) reachableNodes.add(target)
      else seenWeakMapEntries.add(entry)
    }
  }
  return totalBytes
}
