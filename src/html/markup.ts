/** HTML in which every interpolated value is escaped. Create it only with the `markup` tag. */
export interface Markup {
  readonly html: string
}

type Interpolation = Markup | string | number | false | null | undefined | readonly Interpolation[]

/** Template tag. Escapes strings, inserts `Markup` unchanged, concatenates arrays, and omits false, null and undefined. */
export const markup = (literals: TemplateStringsArray, ...values: Interpolation[]): Markup => ({
  html: literals.map((literal, index) => literal + renderValue(values[index])).join(''),
})

function renderValue(value: Interpolation): string {
  if (value === false || value === null || value === undefined) return ''
  if (typeof value === 'object') return 'html' in value ? value.html : value.map(renderValue).join('')
  return String(value).replaceAll(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`)
}
