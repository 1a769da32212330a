/** Keeps the analysis of each record from one checkpoint to the next. It drops what the last checkpoint did not use. */
export class RenderCache {
  #current = new Map<object, unknown>()
  #previous = new Map<object, unknown>()

  /** Call before each checkpoint. */
  rotate(): void {
    this.#previous = this.#current
    this.#current = new Map()
  }

  /** Each `key` must always be used with the same kind of value. */
  getOrCreate<Value>(key: object, create: () => Value): Value {
    const value = (this.#current.get(key) ?? this.#previous.get(key) ?? create()) as Value
    this.#current.set(key, value)
    return value
  }
}
