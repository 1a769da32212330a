// Reads the item types of the official SDKs from their declaration files.
import { readFileSync } from 'node:fs'

export function readDeclarations(path: string) {
  const source = readFileSync(new URL(`../../node_modules/${path}`, import.meta.url), 'utf8').replaceAll(
    /\/\*\*[^]*?\*\//g,
    '',
  )

  /** Returns each field's type, for an interface such as `Part` or `ResponseInputItem.Message`. */
  function getFields(qualifiedName: string): Map<string, string> {
    const [name, namespace] = qualifiedName
      .replace(/^\w+API\./, '')
      .split('.')
      .toReversed()
    const indent = namespace ? '    ' : ''
    const scope = source.slice(namespace ? source.indexOf(`namespace ${namespace} {`) : 0)
    const body = new RegExp(`^${indent}(?:export )?(?:declare )?interface ${name} [^]*?^${indent}}`, 'm').exec(
      scope,
    )?.[0]
    if (!body) throw new Error(`${path} declares no interface ${qualifiedName}`)
    return new Map(
      body.matchAll(new RegExp(`^${indent}    (\\w+)\\??: (.*);`, 'gm')).map(([, key, type]) => [key!, type!]),
    )
  }

  /** Returns the values of `field` in the members of a type expression. */
  function getTags(typeExpression: string, field = 'type'): string[] {
    const names = typeExpression.match(/\b(?!Array\b)[A-Z][\w.]*/g) ?? []
    return names.flatMap((name) => {
      const alias = new RegExp(`^export type ${name.replace(/^\w+API\./, '')} = (.*);`, 'm').exec(source)?.[1]
      return alias
        ? getTags(alias, field)
        : getFields(name)
            .get(field)!
            .match(/(?<=')\w+(?=')/g)!
    })
  }

  return { getFields, getTags }
}
