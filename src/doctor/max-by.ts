/** Returns the item with the highest score, or the last of them on a tie. */
export const maxBy = <Item>(items: readonly Item[], getScore: (item: Item) => number): Item | undefined =>
  items.reduce<Item | undefined>(
    (best, item) => (best === undefined || getScore(item) >= getScore(best) ? item : best),
    undefined,
  )
