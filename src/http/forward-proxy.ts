import { InputError } from '../core/errors.ts'

/**
 * Returns the URL of the forward proxy for `target`, or undefined for a direct connection.
 * It reads the variables as curl does. Node's own reader silently ignores ALL_PROXY, a value without a scheme and
 * an unsupported scheme, and does not apply a NO_PROXY domain to its subdomains.
 */
export function resolveForwardProxy(target: URL, environment: NodeJS.ProcessEnv): string | undefined {
  const scheme = target.protocol.slice(0, -1)
  const variableName = [`${scheme}_proxy`, `${scheme.toUpperCase()}_PROXY`, 'all_proxy', 'ALL_PROXY'].find((name) =>
    environment[name]?.trim(),
  )
  const exclusions = (environment.no_proxy || environment.NO_PROXY || '').toLowerCase().split(/[\s,]+/)
  if (variableName === undefined || exclusions.some((exclusion) => matchesExclusion(target, exclusion)))
    return undefined

  const value = environment[variableName]!.trim()
  const proxyUrl = URL.parse(value.includes('://') ? value : `http://${value}`)
  // The value may contain a password, so the message does not quote it.
  if (proxyUrl?.protocol !== 'http:' && proxyUrl?.protocol !== 'https:')
    throw new InputError(`${variableName} is not the URL of an HTTP or HTTPS proxy`)
  return proxyUrl.href
}

function matchesExclusion({ protocol, hostname, port }: URL, exclusion: string): boolean {
  const domain = exclusion.replace(/^\*?\./, '')
  const hostWithPort = `${hostname}:${port || (protocol === 'https:' ? 443 : 80)}`
  return (
    exclusion === '*' ||
    hostname === `[${domain}]` ||
    [hostname, hostWithPort].some((host) => host === domain || (domain !== '' && host.endsWith(`.${domain}`)))
  )
}
