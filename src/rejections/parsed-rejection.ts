export type RejectionKind = 'tokens' | 'messages' | 'bytes' | 'images' | 'output' | 'pairing' | 'opaque' | 'other'

export interface Classification {
  readonly kind: RejectionKind
  /** The limit, in the unit of `kind`, if the error states it. */
  readonly limit?: number
  /** The quantity that the error compares with the limit. */
  readonly used?: number
}

/** A classification with the details that only recovery uses. */
export interface ParsedRejection extends Classification {
  /**
   * Set if the error is not about the request's load, but about tokens per minute, one image or string, the size of
   * each image in a request with many, the total of PDF pages, or a media URL that cannot be downloaded.
   */
  readonly appliesTo?: 'minute' | 'item' | 'all-images' | 'pages' | 'media-url'
  /** The stated maximum size of one image. */
  readonly maxImageBytes?: number
  /** The output tokens that `used` includes. */
  readonly output?: number
  /** The number of tokens by which the input exceeds a window that the error does not state. */
  readonly excessTokens?: number
  /** Set on a `pairing` error about thinking blocks or their signatures. */
  readonly thinking?: true
}
