export interface Random {
  /** Returns an integer from `min` to `max`, both inclusive. */
  nextInteger: (min: number, max: number) => number
  /** Returns true with a probability of 1 / `denominator`. */
  isOneIn: (denominator: number) => boolean
  pickItem: <Item>(items: readonly Item[]) => Item
}

/** Creates a seeded linear congruential generator, so that a soak run can be repeated. */
export function createRandom(seed: number): Random {
  let state = BigInt(seed)
  function nextInteger(min: number, max: number): number {
    state = BigInt.asUintN(64, state * 6_364_136_223_846_793_005n + 1_442_695_040_888_963_407n)
    return min + (Number(state >> 33n) % (max - min + 1))
  }
  return {
    nextInteger,
    isOneIn: (denominator) => nextInteger(1, denominator) === 1,
    pickItem: (items) => items[nextInteger(0, items.length - 1)]!,
  }
}
