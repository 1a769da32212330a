export type { ModelPolicy, Settings } from './config/settings.ts'
export { InputError, IrreducibleError } from './core/errors.ts'
export type { Load, Measure } from './core/load.ts'
export {
  createCompactor,
  type Compactor,
  type CompactorOptions,
  type RecallArguments,
  type Summarize,
} from './compactor/create-compactor.ts'
export { createFetch, type FetchOptions } from './http/create-fetch.ts'
export { classifyRejection, type Rejection } from './rejections/classify.ts'
export type { Classification, RejectionKind } from './rejections/parsed-rejection.ts'
export { recallTool } from './formats/recall-tool.ts'
export type { Report } from './compactor/report.ts'
export { plugin as default } from './dsh/plugin/plugin.ts'
