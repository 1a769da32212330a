export type Environment = Readonly<Record<string, string | undefined>>

/** The user's invocation of an agent. */
export interface Invocation {
  readonly args: readonly string[]
  readonly env: Environment
  readonly workingDirectory: string
  readonly homeDirectory: string
  /** The value of `--upstream`, which replaces the base URL in the agent's configuration. */
  readonly upstream: URL | undefined
}

/** What a descriptor can use to connect its agent to the proxy. */
export interface LaunchContext extends Invocation {
  /** The directory that the agent must be able to read, unless its descriptor has `findReadableDirectory`. */
  readonly archiveDirectory: string
  /** Returns the loopback URL that replaces `baseUrl`, starting a proxy for its origin if necessary. */
  getProxiedUrl(baseUrl: URL): Promise<string>
  /** Returns the secret URL that a fetch hook queries for each request. See `fetch-hook.ts`. */
  getResolverUrl(): Promise<string>
  /** Writes a private file that is deleted on exit, and returns its path. */
  writeTemporaryFile(name: string, text: string): string
}

export interface LaunchOverrides {
  /** The complete argument list. Default: the user's. */
  readonly args?: readonly string[]
  /** Variables to add to the user's environment. */
  readonly env?: Environment
}

export interface AgentDescriptor {
  /** @throws InputError if the agent's upstream is ambiguous or its configuration is unreadable. */
  configure(context: LaunchContext): Promise<LaunchOverrides>
  /**
   * For an agent that cannot grant read-only access: returns a directory that it may already read, in which the archive
   * is created. Called at the first model request. Undefined disables recall.
   */
  findReadableDirectory?(invocation: Invocation): string | undefined
}
