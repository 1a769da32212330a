export const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0)

export const mean = (values: readonly number[]): number => sum(values) / values.length

export const quantile = (values: readonly number[], fraction: number): number =>
  values.toSorted((left, right) => left - right)[Math.round(fraction * (values.length - 1))]!

export const median = (values: readonly number[]): number => quantile(values, 0.5)
