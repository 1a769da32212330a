import { createHash } from 'node:crypto'

/** Returns the first 64 bits of the text's SHA-256, in hexadecimal. */
export const hashText = (text: string): string => createHash('sha256').update(text).digest('hex').slice(0, 16)
